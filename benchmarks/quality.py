"""Does `fast` give up any mAP against `paper`? The whole table under both, on the COCO sample."""

from collections.abc import Iterator

import pandas as pd

from benchmarks.common import Row, add_sample, empty_workspace, print_rows, spml


def rows() -> Iterator[Row]:
    add_sample()
    means = {}
    for protocol in ("fast", "paper"):
        done = spml("train", "sample", "--protocol", protocol)
        means[protocol] = pd.DataFrame(done.result).groupby(["loss", "bias"])["test_map"].mean()
        yield f"{len(done.result)} runs under `{protocol}`", f"{done.seconds:.0f} s"
    gap = means["fast"] - means["paper"]
    yield "`fast` minus `paper`, by cell", f"{gap.min():+.1f} to {gap.max():+.1f} mAP"
    for protocol, cells in means.items():
        print(f"\n{protocol}\n{cells.unstack().round(1)}")


if __name__ == "__main__":
    with empty_workspace():
        print_rows(rows())

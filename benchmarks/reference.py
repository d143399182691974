"""The `paper` protocol against what the authors' code scores on the COCO sample."""

from collections.abc import Iterator
from statistics import mean

from benchmarks.common import Row, add_sample, empty_workspace, print_rows, spml
from tests.support import reference


def rows() -> Iterator[Row]:
    add_sample()
    train = ("train", "sample", "--protocol=paper", "--lr=1e-3", "--batch-size=16")
    runs = (
        spml(*train, "--bias=uniform,size").result + spml(*train, "--loss=an", "--bias=full").result
    )
    for row in reference("coco-sample-map")["rows"]:
        cell = (row["loss"], row["bias"])
        ours = mean(run["test_map"] for run in runs if (run["loss"], run["bias"]) == cell)
        yield " on ".join(cell), f"{ours:.1f}, against their {row['test_map']}"


if __name__ == "__main__":
    with empty_workspace():
        print_rows(rows())

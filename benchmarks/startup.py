"""How soon the commands that are typed most often answer, against Python doing nothing."""

import statistics
import subprocess
import sys
import time
from collections.abc import Iterator

from benchmarks.common import Row, add_sample, empty_workspace, print_rows, spml


def seconds(*arguments: str) -> float:
    times = []
    for _ in range(15):
        start = time.perf_counter()
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def rows() -> Iterator[Row]:
    spml("show", "demo")
    add_sample()
    nothing = seconds("-c", "pass")
    for command in ("--help", "list"):
        taken = seconds("-m", "spml_core", command)
        yield f"`spml {command}`", f"{taken:.2f} s, {taken / nothing:.0f}× Python's own start"


if __name__ == "__main__":
    with empty_workspace():
        print_rows(rows())

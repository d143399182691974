"""Label sets, browsing and the study of annotators at the size of COCO 2014.

train2014 comes without photographs here, so the COCO sample's stand in for them. Browsing is timed
in a real browser, from a click until the frame in which the new photograph is drawn.
"""

import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle, islice

from playwright.sync_api import sync_playwright

from benchmarks.common import COCO, SAMPLE, chromium, empty_workspace, print_rows, require
from spml_core.datasets.reading import read_dataset
from spml_core.studies.labels import evidence, making
from spml_core.studies.labels.biases import BiasOptions
from spml_core.workspace.store import Store
from spml_core.workspace.workspace import Workspace
from tests.support import dashboard

CLICK = """async button => {
  const photo = () => document.querySelector(".st-key-photograph image")?.getAttribute("href");
  const [before, start] = [photo(), performance.now()];
  button.click();
  while (!photo() || photo() === before) await new Promise(requestAnimationFrame);
  return (performance.now() - start) / 1000;
}"""

Row = tuple[str, float, float]


def label_sets(store: Store) -> Iterator[Row]:
    images = len(store.dataset.splits.rows)
    for bias in ("uniform", "size", "location", "semantic"):
        evidence.pairs_of.cache_clear()  # as if each were the first in a new process
        start = time.perf_counter()
        making.label_set(store, bias, 0, BiasOptions())
        yield f"A `{bias}` label set for {images:,} images", time.perf_counter() - start, 0.2


def browsing(store: Store) -> Iterator[Row]:
    with dashboard() as address, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium()).new_page()
        page.goto(f"{address}/images?dataset={store.name}")
        page.locator(".st-key-photograph image").wait_for(timeout=90_000)
        for work, button in (
            ("The next image", page.get_by_role("button", name="Next").last),
            ("The next gallery page", page.locator(".st-key-page-on button:visible")),
        ):
            seconds = []
            for _ in range(9):
                page.locator("[data-test-script-state=notRunning]").wait_for(timeout=90_000)
                page.wait_for_timeout(300)
                seconds.append(button.evaluate(CLICK))
            yield f"{work} (median of 9)", statistics.median(seconds), 0.3


def annotators(workspace: Workspace) -> Row:
    captions = COCO / "captions_val2014.json.gz"
    workspace.add("val2014", read_dataset(COCO / "instances_val2014.json.gz", captions=captions))
    start = time.perf_counter()
    command = [sys.executable, "-m", "spml_core", "annotators", "val2014"]
    subprocess.run(command, check=True, capture_output=True)
    return "`spml annotators` on val2014, first run", time.perf_counter() - start, 20


def main() -> None:
    require(COCO)
    with empty_workspace():
        workspace = Workspace()
        dataset = read_dataset(
            COCO / "instances_train2014.json.gz",
            frequencies=SAMPLE / "annotations" / "frequencies.csv",
        )
        photos = cycle(map(str, sorted((SAMPLE / "images").glob("*.jpg"))))
        store = workspace.add("coco", replace(dataset, photos=tuple(islice(photos, len(dataset)))))
        rows = [*label_sets(store), *browsing(store), annotators(workspace)]
    print_rows((work, f"{seconds:.2f} s", f"{target:g} s") for work, seconds, target in rows)


if __name__ == "__main__":
    main()

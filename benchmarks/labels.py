"""Label sets, browsing and the study of annotators at the size of COCO 2014.

train2014 comes without photographs here, so the COCO sample's stand in for them. Browsing is timed
in a real browser, from a key press until the frame in which the new photograph is drawn.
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
from spml_core.pipeline.labels import evidence, label_sets
from spml_core.pipeline.labels.biases import BiasOptions
from spml_core.readers.reading import read_dataset
from spml_core.workspace.store import Store
from spml_core.workspace.workspace import Workspace
from tests.support import dashboard

STEP = """async () => {
  const [before, start] = [document.body.dataset.shownRow, performance.now()];
  document.body.dispatchEvent(new KeyboardEvent("keydown", {key: "ArrowRight", bubbles: true}));
  while (document.body.dataset.shownRow === before) await new Promise(requestAnimationFrame);
  const viewer = document.querySelector(".st-key-viewer");
  const root = [...viewer.querySelectorAll("*")].find(node => node.shadowRoot).shadowRoot;
  await root.querySelector(".photo").decode();
  await new Promise(requestAnimationFrame);
  return (performance.now() - start) / 1000;
}"""
STEPS = 60  # over two gallery pages

Timing = tuple[str, float]


def drawing(store: Store) -> Iterator[Timing]:
    images = len(store.dataset.splits.rows)
    for bias in ("uniform", "size", "location", "semantic"):
        evidence.pairs_of.cache_clear()  # as if each were the first in a new process
        start = time.perf_counter()
        label_sets.label_set(store, bias, 0, BiasOptions())
        yield f"A `{bias}` label set for {images:,} images", time.perf_counter() - start


def browsing(store: Store) -> Iterator[Timing]:
    with dashboard() as address, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium())
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.goto(f"{address}/images?dataset={store.name}")
        page.locator(".tile").first.wait_for(timeout=90_000)
        page.wait_for_timeout(3000)
        seconds = []
        for _ in range(STEPS):
            seconds.append(page.evaluate(STEP))
            page.wait_for_timeout(200)
        work = f"The next image, {STEPS} key presses 0.2 s apart"
        yield f"{work}: median", statistics.median(seconds)
        yield f"{work}: slowest", max(seconds)


def annotators(workspace: Workspace) -> Timing:
    captions = COCO / "captions_val2014.json.gz"
    workspace.add("val2014", read_dataset(COCO / "instances_val2014.json.gz", captions=captions))
    start = time.perf_counter()
    command = [sys.executable, "-m", "spml_core", "annotators", "val2014"]
    subprocess.run(command, check=True, capture_output=True)
    return "`spml annotators` on val2014, first run", time.perf_counter() - start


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
        rows = [*drawing(store), *browsing(store), annotators(workspace)]
    print_rows((work, f"{seconds:.3f} s") for work, seconds in rows)


if __name__ == "__main__":
    main()

"""The Results page with 5,000 stored runs, in a real browser: idle, and beside a busy job."""

import statistics
import time
from collections.abc import Iterator

from msgspec.structs import replace
from playwright.sync_api import Page, sync_playwright

from benchmarks.common import Row, chromium, empty_workspace, print_rows, spml
from spml_core.jobs.queue import Queue
from spml_core.training.losses import LOSSES
from spml_core.workspace.runs import Run
from spml_core.workspace.workspace import Workspace
from tests.support import dashboard, settle

RUNS = 5000
# The tiles are in a shadow root. This looks at each frame, where a locator would wait longer.
FOUND = """selector => [...document.querySelectorAll(`${selector} *`)]
    .some(node => node.shadowRoot?.querySelector(".cell"))"""
CLICK = """async cell => {
    const start = performance.now();
    cell.querySelector(".main").click();
    await new Promise(requestAnimationFrame);
    return cell.classList.contains("busy") ? performance.now() - start : NaN;
}"""


def fill() -> None:
    """One seed is trained. The other seeds are copies of its records."""
    spml("train", "demo", "--loss", ",".join(LOSSES), "--seeds=0", "--epochs=2")
    store = Workspace().stores()["demo"]
    trained = store.all(Run)
    for seed in range(1, RUNS // len(trained)):
        for run in trained:
            spec = replace(run.spec, seed=seed)
            store.put(replace(run, key=spec.key, spec=spec, test_map=run.test_map + seed / 100))


def opening(page: Page, name: str, drawn: str) -> float:
    """Median seconds from a click in the sidebar until the page's content is there."""
    times = []
    for _ in range(5):
        page.get_by_role("link", name="Datasets").first.click()
        page.get_by_role("heading", name="Datasets").first.wait_for()
        settle(page)
        link = page.get_by_test_id("stSidebarNav").get_by_role("link", name=name)
        start = time.perf_counter()
        link.evaluate("link => link.click()")
        page.wait_for_function(FOUND, arg=drawn)
        times.append(time.perf_counter() - start)
        settle(page)
    return statistics.median(times)


def rows() -> Iterator[Row]:
    browser_path = chromium()
    fill()
    with dashboard() as address, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=browser_path).new_page()
        page.goto(address)
        settle(page)
        results = ("Results", ".st-key-table")
        yield f"Results with {RUNS:,} runs", f"{opening(page, *results):.2f} s"
        queue = Queue(Workspace())
        id = spml("train", "demo", "--protocol=paper", "--detach").result[0]["id"]
        while not queue.curves(id):
            time.sleep(0.1)
        yield "Train while a job runs", f"{opening(page, 'Train', '.st-key-board'):.2f} s"
        cell = page.locator(".cell.empty").first
        yield "A clicked cell answers in", f"{cell.evaluate(CLICK):.0f} ms"
        yield "That Results page while a job runs", f"{opening(page, *results):.2f} s"
        assert queue.cancel(id).state == "running", "the job ended before it was measured"
        while active := [job for job in queue.jobs() if job.active]:
            queue.cancel(active[0].id)
            time.sleep(0.1)


if __name__ == "__main__":
    with empty_workspace():
        print_rows(rows())

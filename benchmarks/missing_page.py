"""How soon the Missing labels page has redrawn after a slider moves, in a real browser.

The clock runs in the browser. For the share and the threshold it runs from the movement of the held
mouse until the next frame is painted. A setting fits new models: from its key to the new picture.
The CPU time is the tab's, easing included, and so says more than the clock on a busy computer.
"""

import statistics
import tempfile
from collections.abc import Iterator

from playwright.sync_api import CDPSession, Page, sync_playwright

from benchmarks.common import Row, chromium, print_rows
from tests.support import dashboard, settle

SECTIONS = ("Training", "Mechanism", "Evaluation", "Repair")

WATCH = """stage => {
  window.delays = [];
  let moved, shown = stage.textContent;
  for (const kind of ["pointermove", "keydown"])
    addEventListener(kind, event => { moved = event.timeStamp }, true);
  new MutationObserver(() => {
    if (shown === stage.textContent) return;
    shown = stage.textContent;
    const since = moved, painted = () => delays.push((performance.now() - since) / 1000);
    requestAnimationFrame(() => setTimeout(painted));
  }).observe(stage, {childList: true, subtree: true});
}"""


def delays(page: Page, cpu: float | None = None) -> str:
    page.wait_for_function("delays.length")
    seconds = page.evaluate("delays.splice(0)")
    median = f"{statistics.median(seconds):.3f} s"
    if cpu is None:
        return median
    return f"{median} (slowest {max(seconds):.3f} s; CPU {cpu / len(seconds):.3f} s a move)"


def cpu_seconds(tab: CDPSession) -> float:
    metrics = tab.send("Performance.getMetrics")["metrics"]
    return float(next(each["value"] for each in metrics if each["name"] == "ProcessTime"))


def drag(page: Page, slider: str) -> None:
    """Leaves the button held."""
    box = page.locator(slider).bounding_box()
    assert box
    y = box["y"] + box["height"] / 2
    page.mouse.move(box["x"] + box["width"] / 2, y)
    page.mouse.down()
    for step in range(1, 20):
        page.mouse.move(box["x"] + box["width"] * step / 20, y)
        page.wait_for_timeout(120)


def rows(page: Page, address: str) -> Iterator[Row]:
    for number, section in enumerate(SECTIONS):
        # Each has a seed of its own, so that no section finds another one's fits.
        page.goto(f"{address}/missing_labels?section={section}&seed={2 * number}&settings=True")
        page.locator("#finding strong").first.wait_for()
        settle(page)
        page.locator(".stage").evaluate(WATCH)
        tab = page.context.new_cdp_session(page)
        tab.send("Performance.enable")
        for slider in ("share", "threshold"):
            before = cpu_seconds(tab)
            drag(page, f"#{slider}")
            measured = delays(page, cpu_seconds(tab) - before)
            yield f"{section}: redraw while the {slider} is dragged", measured
            page.mouse.up()
            page.wait_for_timeout(500)
        page.locator(".st-key-seed").get_by_role("slider").press("ArrowRight")
        yield f"{section}: new models after the seed changes", delays(page)


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as home,
        dashboard(SPML_HOME=home) as address,
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(executable_path=chromium())
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.set_default_timeout(120_000)
        print_rows(rows(page, address))


if __name__ == "__main__":
    main()

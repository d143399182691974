"""How soon the Missing labels page has redrawn after a slider moves, in a real browser.

The clock runs in the browser, from the release of the mouse button until the frame after the last
change to a chart or sentence, or after the end of the rerun if that is later. Each move is to a new
value.
"""

import statistics
import tempfile

from playwright.sync_api import Page, sync_playwright

from benchmarks.common import chromium
from tests.support import dashboard

SECTIONS = ("Training", "Mechanism", "Repair", "Evaluation")
TARGETS = {"missing": 0.3, "threshold": 0.3}
OTHERS = ("prevalence", "separation", "size", "seed", "noise")
POSITIONS = (0.12, 0.42, 0.58, 0.66, 0.88)  # along the slider's track

WATCH = """() => {
  addEventListener("pointerup", () => { window.moved = performance.now(); window.drawn = 0 }, true);
  const shown = ".js-plotly-plot, [data-testid=stMarkdown]";
  new MutationObserver(changes => {
    const element = node => node instanceof Element ? node : node.parentElement;
    const ended = change => change.attributeName === "data-test-script-state";
    if (changes.some(change => ended(change) || element(change.target)?.closest(shown)))
      requestAnimationFrame(() => { window.drawn = performance.now() });
  }).observe(document.body,
    {subtree: true, childList: true, attributes: true, characterData: true});
}"""
QUIET = """() => window.drawn && performance.now() - window.drawn > 600
  && document.querySelector("[data-test-script-state=notRunning]")"""


def redraw_seconds(page: Page, key: str, position: float) -> float:
    slider = page.locator(f".st-key-{key}")
    track = slider.bounding_box()
    thumb = slider.get_by_role("slider").bounding_box()
    assert track and thumb
    page.mouse.click(track["x"] + position * track["width"], thumb["y"] + thumb["height"] / 2)
    page.wait_for_function(QUIET, polling=100)
    return float(page.evaluate("window.drawn - window.moved")) / 1000


def measure(page: Page, address: str, section: str, key: str) -> list[float]:
    seed = 10 + SECTIONS.index(section)  # so that no section finds another one's fits
    page.goto(f"{address}/missing_labels?section={section}&seed={seed}")
    page.locator(".js-plotly-plot").first.wait_for()
    page.wait_for_timeout(1000)
    page.evaluate(WATCH)
    # The target is for the default size, so that slider moves by one step only.
    return [redraw_seconds(page, key, at) for at in ((0.62,) if key == "size" else POSITIONS)]


def main() -> None:
    work = [(section, key) for section in SECTIONS for key in (*TARGETS, "seed")]
    work += [("Training", key) for key in OTHERS if key != "seed"]
    with (
        tempfile.TemporaryDirectory() as home,
        dashboard(SPML_HOME=home) as address,
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(executable_path=chromium())
        page = browser.new_page(viewport={"width": 1366, "height": 768})
        print("| Work | Measured: median (slowest) | Target |\n| --- | --- | --- |")
        for section, key in work:
            seconds = measure(page, address, section, key)
            measured = f"{statistics.median(seconds):.2f} s ({max(seconds):.2f} s)"
            target = TARGETS.get(key, 2)
            print(
                f"| {section}: redraw after `{key}` moves | {measured} | {target} s |", flush=True
            )


if __name__ == "__main__":
    main()

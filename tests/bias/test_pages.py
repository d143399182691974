import re

import numpy as np
import pytest

from spml_core.datasets.splits import make_splits
from spml_core.studies.labels import label_exports, making
from spml_core.studies.labels.biases import BiasOptions
from spml_core.workspace.label_sets import LabelSet
from tests.bias.scenes import as_pilot, scenes
from tests.support import dashboard, open_page, settle

AWKWARD = {
    "no boxes": scenes(boxes=None, sizes=np.zeros((300, 2))),
    "no sizes": scenes(sizes=np.zeros((300, 2))),
    "pilot": as_pilot(scenes()),
    "tiny": scenes(2, splits=make_splits(("5", "6"), np.array([1]))),
}


def button(app, label):
    return next(each for each in app.button if each.label.startswith(label))


def shown_row(app):
    return int(np.ravel(app.query_params["image"])[0])


@pytest.mark.parametrize("kind", AWKWARD)
def test_pages_open_on_awkward_datasets_and_stale_links(workspace, kind):
    workspace.add(kind, AWKWARD[kind])
    stale = {"image": "99999", "class": "gone", "seeds": "77,1", "size_exponent": "nan"}
    for name in ("images", "label_sets"):
        app = open_page(name, dataset=kind, biases="uniform,custom,gone", **stale)
        assert not app.error and app.get("plotly_chart")
    assert "neither captions nor a pilot" in open_page("annotators", dataset=kind).info[0].value


def test_stepping_through_a_filter_and_going_to_an_id(store):
    dataset = store.dataset
    app = open_page("images", dataset="scenes", split="test", order="file", **{"class": "dog"})
    rows = sorted(row for row in dataset.splits.test if dataset.labels.present[row, 1])
    assert shown_row(app) == rows[0]
    assert shown_row(button(app, "Next").click().run()) == rows[1]
    assert shown_row(app.button(key="page-on").click().run()) == rows[8]
    assert (
        shown_row(app.selectbox(key="split").select("").run())
        == dataset.labels.present[:, 1].argmax()
    )
    assert shown_row(app.text_input(key="go-to").input("17.jpg").run()) == 12
    assert set(app.dataframe[0].value["class"]) == set(
        np.array(dataset.classes)[dataset.labels.present[12]]
    )
    assert "No image" in app.text_input(key="go-to").input("none").run().warning[0].value


def test_shares_show_before_anything_is_generated(store):
    app = open_page("label_sets", dataset="scenes", biases="size,custom", size_exponent="2")
    assert "drawn_share" not in app.dataframe[0].value and not store.all(LabelSet)
    button(app, "Generate 6").click().run()
    assert app.dataframe[0].value["drawn_share"].notna().all()
    assert {each.note for each in store.all(LabelSet)} == {"", "a = 2, b = 1"}
    assert len(open_page("images", dataset="scenes").dataframe[1].value) == 6


def test_clicks_and_uploads_in_a_browser(store, page, tmp_path):
    answers = label_exports.as_csv(store, making.label_set(store, "size", 0, BiasOptions()), "all")
    (tmp_path / "answers.csv").write_text(answers)
    with dashboard() as address:
        page.goto(f"{address}/label_sets?dataset=scenes")
        settle(page)
        with page.expect_download() as download:
            page.get_by_role("button", name="NPY").click()
        assert np.load(download.value.path()).sum() == 299
        page.locator(".bars .point").first.click(force=True)
        page.wait_for_url(re.compile(r"/images\?.*class=[^&]"))
        page.locator("[class*=st-key-thumbnail-] button").nth(2).click()
        page.get_by_text(re.compile(r"^3 of \d+$")).wait_for()
        page.locator("mark").first.wait_for()
        settle(page)
        page.locator(".st-key-photograph .js-fill").last.hover(force=True)
        page.get_by_text("of the image)").wait_for()

        page.get_by_role("link", name="Annotators").click()
        page.get_by_text("Captions are a proxy").wait_for()
        page.locator("input[type=file]").first.set_input_files(tmp_path / "answers.csv")
        page.get_by_text("answers.csv").wait_for()
        page.get_by_role("button", name="Import").click()
        page.get_by_text("Imported answers.csv as pilot").wait_for()
        page.get_by_test_id("stMetricValue").get_by_text("size").wait_for()
        page.get_by_role("button", name="Save the fit").click()
        page.get_by_text("fitted to the label set pilot").wait_for()
        settle(page)

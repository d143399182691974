"""The Missing labels page."""

import json

import plotly.graph_objects as go
import pytest
from playwright.sync_api import expect

from spml_core.studies.missing import tables as lab
from spml_core.studies.missing.experiment import Experiment
from spml_core.ui.missing.words import change
from tests.support import dashboard, open_page, settle

QUICK = {"size": "2000", "repeats": "2"}


def words(app):
    return " ".join(element.value for element in (*app.markdown, *app.success, *app.error))


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({"section": "Training", "missing": "0.95", **QUICK}, "precision is **undefined**"),
        ({"section": "Training", "missing": "1.0"}, "one class only"),
        ({"section": "The article's table"}, "21 of the 21 figures"),
        ({"section": "Mechanism", "repeats": "1"}, "AUROC then falls from 0.932 to **0.924**"),
        ({"section": "Repair"}, "from 0.081 to **0.155**"),
        ({"section": "Calculator"}, "gives **0.6**, and division by c gives **0.8**"),
        ({"section": "Calculator", "c": "0.0"}, "nothing can be recovered"),
        ({"section": "Evaluation", **QUICK}, "**0.5**, recall **1.0** and AUROC **0.875**"),
    ],
)
def test_each_section_says_what_it_computed(query, expected):
    app = open_page("missing_labels", **query)
    assert expected in words(app)
    for chart in app.get("plotly_chart"):
        go.Figure(json.loads(chart.proto.spec))  # the page skips Plotly's checks, for speed


def test_each_point_of_advice_opens_its_experiment():
    app = open_page("missing_labels", section="Worth the cost?", size="500")
    assert len(app.button) == 6
    next(button for button in app.button if "Flip labels" in button.label).click().run()
    assert "**0%** of the training positives unlabelled and 20% of the labels flipped" in words(app)
    assert app.select_slider("size").value == 20_000


def test_an_empty_sweep_has_the_button_that_fills_it():
    app = open_page("missing_labels", section="Your dataset")
    assert [button.label for button in app.button] == ["Run the sweep"]


def test_verbs_follow_the_numbers():
    verbs = [change(0.5, after).split()[0] for after in (0.4, 0.6, 0.5, 0.502)]
    assert verbs == ["falls", "rises", "stays", "barely"]


def test_sliders_move_the_sentence_the_chart_and_the_address(page):
    def press(slider, key):
        page.locator(f".st-key-{slider}").get_by_role("slider").press(key)

    def shows(missing, threshold, **settings):
        row = lab.simulate(Experiment(**settings), [missing], threshold=threshold).iloc[0]
        expect(main).to_contain_text(f"to {row.recall:.3f}, precision", timeout=90_000)
        page.wait_for_function(
            "y => document.querySelector('.js-plotly-plot')?.data?.some(t => t.y[2] === y)",
            arg=row.recall,
        )

    with dashboard() as address:
        page.goto(f"{address}/missing_labels")
        settle(page)
        main = page.get_by_test_id("stMain")
        shows(0.5, 0.5)
        for part in (".js-plotly-plot", ".st-key-missing", ".st-key-mechanism"):
            expect(page.locator(part)).to_be_in_viewport(ratio=1)
        press("missing", "ArrowRight")
        shows(0.55, 0.5)
        press("threshold", "ArrowLeft")
        shows(0.55, 0.49)
        press("seed", "ArrowRight")
        shows(0.55, 0.49, seed=1)
        assert all(part in page.url for part in ("missing=0.55", "threshold=0.49", "seed=1"))
        press("missing", "End")
        expect(main).to_contain_text("one class only", timeout=90_000)
        page.get_by_role("button", name="Back to the article's settings").click()
        shows(0.5, 0.5)

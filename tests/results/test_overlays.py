"""The curves of runs, against scikit-learn's."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn import metrics

from spml_core import UserError
from spml_core.studies.results import curves
from spml_core.studies.results.curves import ranking_curves
from spml_core.style import colour
from tests import toy

SCORES = st.lists(st.integers(-9, 9).map(lambda z: z / 2 + 0.1), min_size=1, max_size=40)


@given(SCORES, SCORES)
def test_every_curve_agrees_with_scikit_learn_despite_ties(positives, negatives):
    found = ranking_curves(np.array(positives), np.array(negatives))
    y, z = np.repeat([1, 0], [len(positives), len(negatives)]), np.array(positives + negatives)

    precision, recall, _ = metrics.precision_recall_curve(y, z)
    recalls, ours = found["precision-recall"]
    assert ours == pytest.approx([precision[recall >= r - 1e-9][-1] for r in recalls])

    false, true, _ = metrics.roc_curve(y, z, drop_intermediate=False)
    rates, ours = found["roc"]
    assert ours == pytest.approx([true[false <= rate].max() for rate in rates])

    for at in (4, 49, 93):
        predicted = expit(z) >= found["recall"][0][at]
        assert found["recall"][1][at] == pytest.approx(metrics.recall_score(y, predicted))
        expected = metrics.precision_score(y, predicted, zero_division=np.nan)
        assert found["precision"][1][at] == pytest.approx(expected, nan_ok=True)


def test_curves_pass_through_the_figures_of_their_runs(lab):
    points = lab.curves("toy", "an:size,em:uniform").points
    runs = lab.runs("toy").query("model == 'linear'").set_index(["loss", "bias", "seed"])
    assert points.groupby("curve")["seed"].nunique().tolist() == [3, 3]
    for (curve, seed), own in points.groupby(["curve", "seed"]):
        run = runs.loc[(*curve.split(" on "), seed)]
        at = own[np.isclose(own["x"], run["threshold"])].set_index("kind")["y"]
        assert at["recall"] == pytest.approx(run["recall"])
        assert at.get("precision", np.nan) == pytest.approx(run["precision"], nan_ok=True)
        assert own.loc[own["kind"] == "val-map", "y"].max() == pytest.approx(run["val_map"])


def test_one_class_and_one_seed_can_be_chosen(lab):
    run, dataset = lab.find_run("toy", "an", "size", 1), toy.tables("toy")[0].store.dataset
    points = lab.curves("toy", ["an:size"], class_name="dog", seeds=[1]).points
    truth = dataset.labels.present[dataset.splits.test, dataset.classes.index("dog")]
    scores, roc = lab.scores("toy", run)["dog"], points[points["kind"] == "roc"]
    area = np.trapezoid(roc["y"], roc["x"])
    assert area == pytest.approx(metrics.roc_auc_score(truth, scores), abs=0.01)
    assert set(points["seed"]) == {1}
    with pytest.raises(UserError, match="dog"):
        lab.curves("toy", ["an:size"], class_name="dgo")


def test_the_band_spans_the_seeds_and_the_line_is_their_mean(lab):
    found = lab.curves("toy", ["an:size"])
    seeds = found.points.query("kind == 'roc'").groupby("x")["y"]
    band, line = curves.draw(found, "roc").data
    assert line.y == pytest.approx(seeds.mean().to_numpy())
    assert band.y == pytest.approx([*seeds.min(), *seeds.max()[::-1]])


def test_seeds_that_stop_apart_are_not_averaged_past_the_first_stop(lab):
    found = lab.curves("toy", ["an:size"])
    found = replace(found, points=found.points.query("seed != 0 or x <= 2"))
    _, alone, line = curves.draw(found, "loss").data
    assert list(line.x) == [1, 2]
    assert np.nanmax(alone.x) == 3


def test_a_curve_has_the_colour_of_what_tells_it_apart(lab):
    by_bias = curves.pens(lab.curves("toy", "an:size,an:uniform,em:size"))
    assert [ink for ink, _ in by_bias.values()] == list(map(colour, ["size", "uniform", "size"]))
    assert len(set(by_bias.values())) == 3
    by_row = curves.pens(lab.curves("toy", "an:size,regions an:size"))
    assert [ink for ink, _ in by_row.values()] == [colour("an"), colour("regions")]


def test_a_row_that_trains_nothing_has_no_epochs(lab):
    assert not {"loss", "val-map"} & set(lab.curves("toy", ["names alone:size"]).kinds())
    assert set(lab.runs("toy").query("model == 'names'")["at_edge"]) == {""}

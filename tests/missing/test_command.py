"""`spml simulate`."""

import json

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from tests.release.surface import refusal, run


def simulate(line):
    status, printed, said = run(f"simulate {line}")
    assert status == 0, said
    return printed


def test_by_default_it_gives_the_articles_table():
    rows = json.loads(simulate("--json"))
    columns = ("missing", "auroc", "precision", "recall", "mean_risk", "true_rate")
    assert [[round(row[name], 4) for name in columns] for row in rows] == [
        [0.0, 0.9309, 0.7813, 0.6341, 0.1624, 0.1599],
        [0.2, 0.9312, 0.8326, 0.4629, 0.1299, 0.1599],
        [0.4, 0.9320, 0.8830, 0.2596, 0.0977, 0.1599],
        [0.6, 0.9320, 0.8962, 0.0743, 0.0651, 0.1599],
        [0.8, 0.9307, 0.8000, 0.0031, 0.0328, 0.1599],
    ]
    printed = simulate("")
    assert printed.splitlines()[5].split() == ["80%", "0.9307", "0.8000", "0.0031", "0.0328"]
    assert "0.1599" in printed


def test_every_flag_reaches_the_experiment(lab):
    settings = {"prevalence": 0.3, "separation": 1.5, "size": 500, "seed": 3, "noise": 0.1}
    settings |= {"learner": "boosting", "mechanism": "hard"}
    flags = " ".join(f"--{name} {value}" for name, value in settings.items())
    rows = simulate(f"{flags} --missing 0.3 --threshold 0.4 --repeats 2 --evaluation --json")
    expected = lab.simulate([0.3], threshold=0.4, repeats=2, evaluation=True, **settings)
    assert json.loads(rows) == expected.to_dict("records")


def test_undefined_precision_is_null_or_says_so():
    assert json.loads(simulate("--missing 0.95 --json"))[0]["precision"] is None
    assert "undefined" in simulate("--missing 0.95")


def test_scores_are_written_as_csv(tmp_path):
    (row,) = json.loads(simulate(f"--missing 0.5 --evaluation --scores {tmp_path}/s.csv --json"))
    rows = pd.read_csv(tmp_path / "s.csv")
    assert row["auroc"] == pytest.approx(roc_auc_score(rows.label, rows.score))
    assert rows.label.sum() == rows.truth.sum() - rows.truth.sum() // 2


def test_repairs_and_calculators():
    rows = {row["repair"]: row for row in json.loads(simulate("--repair --missing 0.5 --json"))}
    assert list(rows) == ["none", "known-c", "elkan-noto", "audit", "prior-odds", "complete"]
    assert rows["audit"]["c_low"] < rows["known-c"]["c"] < rows["audit"]["c_high"]
    assert sum(rows["none"]["reliability"]["rows"]) == 8000
    assert "elkan-noto" in simulate("--repair --missing 0.5")
    assert simulate("risk").split()[3:] == ["0.4000", "0.6000", "0.8000"]
    assert json.loads(simulate("perfect --json"))["auroc"] == 0.875
    audit = simulate("audit --recorded-rate 0.1 --audited 90 --found 10 --json")
    assert json.loads(audit)["c"] == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--missing half", "'half'"),
        ("--repair --evaluation", "--evaluation"),
        ("--audited 9", "--audited"),
        ("--seed 1 risk", "--seed"),
        ("--scores s.csv", "--scores"),
    ],
)
def test_no_flag_is_silently_ignored(line, cause):
    assert cause in refusal(f"simulate {line}")

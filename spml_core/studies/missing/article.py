"""What the article "Full Annotation" publishes, and its two worked examples."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from spml_core.errors import UserError
from spml_core.studies.missing.measures import at_threshold, auroc, check_c, check_share
from spml_core.studies.missing.repairs import correct_prior_odds, divide
from spml_core.studies.missing.simulation import MOST_ROWS, Experiment, measure, run_trials
from spml_core.style import BLUE, GREEN, GREY, PINK, VERMILION, finish

SHARES = (0.0, 0.2, 0.4, 0.6, 0.8)

# Published figures. They are only ever compared with ours, never shown in their place.
PUBLISHED = pd.DataFrame(
    [
        (0.0, 0.9309, 0.7813, 0.6341, 0.1624),
        (0.2, 0.9312, 0.8326, 0.4629, 0.1299),
        (0.4, 0.9320, 0.8830, 0.2596, 0.0977),
        (0.6, 0.9320, 0.8962, 0.0743, 0.0651),
        (0.8, 0.9307, 0.8000, 0.0031, 0.0328),
    ],
    columns=["missing", "auroc", "precision", "recall", "mean_risk"],
)
PUBLISHED_TRUE_RATE = 0.1599


@dataclass(frozen=True)
class OneRisk:
    recorded_risk: float
    prior_odds: float
    divided: float


@dataclass(frozen=True)
class PerfectModel:
    precision: float
    recall: float
    auroc: float


def article_table() -> pd.DataFrame:
    return measure(run_trials(Experiment(), SHARES), 0.5)


def beside_published(ours: pd.DataFrame) -> pd.DataFrame:
    """A row for each of the article's figures, with the same one of ours."""
    table = PUBLISHED.melt("missing", var_name="measure", value_name="published")
    table["computed"] = ours[PUBLISHED.columns].melt("missing")["value"]
    rate = {"measure": "true_rate", "published": PUBLISHED_TRUE_RATE, "computed": ours.true_rate[0]}
    table = pd.concat([table, pd.DataFrame([rate])], ignore_index=True)
    return table.assign(agrees=table.computed.round(4) == table.published)


def repair_one_risk(*, risk: float, prior: float, c: float) -> OneRisk:
    """What a perfect model learns of a true risk, and what each repair makes of that."""
    check_share("The true risk", risk)
    check_c(c)
    q = np.array([c * risk])
    by_odds = correct_prior_odds(q, true_prior=prior, recorded_prior=c * prior)
    return OneRisk(q.item(), by_odds.item(), divide(q, c).item())


def judge_perfect_model(*, rows: int, positives: int, hidden: int) -> PerfectModel:
    """What a model that makes no mistake scores, once some test positives are labelled negative."""
    if not 2 <= rows <= MOST_ROWS:
        raise UserError(f"The number of rows must be from 2 to {MOST_ROWS:,}, not {rows:,}.")
    if not 0 < positives < rows:
        raise UserError(
            f"{positives:,} positives in {rows:,} rows leave one class only. "
            f"Choose from 1 to {rows - 1:,}."
        )
    if not 0 <= hidden < positives:
        raise UserError(
            f"Hide from 0 to {positives - 1:,} of the {positives:,} positives, not {hidden:,}. "
            "Hiding them all (c = 0) leaves one class only."
        )
    scores = (np.arange(rows) < positives).astype(float)
    labels = np.arange(rows) < positives - hidden
    measured = at_threshold(labels, scores, 0.5)
    return PerfectModel(measured["precision"], measured["recall"], auroc(labels, scores))


def one_risk(risks: OneRisk, true_risk: float) -> go.Figure:
    """What each repair returns, against the risk that it should reach."""
    bars = go.Bar(
        y=["Division by c", "Prior odds", "No repair"],
        x=[risks.divided, risks.prior_odds, risks.recorded_risk],
        orientation="h",
        marker_color=[BLUE, PINK, VERMILION],
        texttemplate="%{x:.3~f}",
        hoverinfo="skip",
    )
    figure = go.Figure(bars, {"xaxis": {"range": [0, 1.05]}})
    figure.add_vline(true_risk, line_dash="dot", line_color=GREY, annotation_text="True risk")
    return finish(figure.update_annotations(yanchor="bottom"), x="Predicted risk", height=220)


def judged_rows(rows: int, positives: int, hidden: int) -> go.Figure:
    """A square for each test row of a perfect model."""
    kinds = (
        ("Found, and labelled", GREEN, np.arange(positives - hidden)),
        ("Found, but counted wrong", VERMILION, np.arange(positives - hidden, positives)),
        ("Negative", GREY, np.arange(positives, rows)),
    )
    squares = [
        {"x": row // 5, "y": -(row % 5), "name": name, "mode": "markers", "hoverinfo": "name"}
        | {"marker": {"color": colour, "symbol": "square", "size": 15}}
        for name, colour, row in kinds
    ]
    hide = {"visible": False, "fixedrange": True}
    return finish(go.Figure(squares, {"xaxis": hide, "yaxis": hide}), height=170)

"""The synthetic experiments: their settings, and the picture that the browser redraws by itself."""

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
import pandas as pd
import streamlit as st

from spml_core.bias.hiding import MECHANISMS
from spml_core.studies.missing.exploration import SHARES, Exploration, explore, explore_repairs
from spml_core.studies.missing.repairs import AUDITED
from spml_core.studies.missing.simulation import LEARNERS, Experiment
from spml_core.text import to_plain_csv
from spml_core.ui import url, widgets
from spml_core.ui.widgets import download, table

MEASURES = {
    "map": ("mAP", "Average precision by class, from 0 to 100"),
    "auroc": ("AUROC", "How often positives outrank negatives"),
    "precision": ("Precision", "The share of its finds that are right"),
    "recall": ("Recall", "The share of positives that it finds"),
    "mean_risk": ("Mean risk", "Should equal the true rate of positives"),
    "calibration_error": ("Calibration gap", "Gap between risks and true rates; 0 is best"),
    "brier": ("Brier score", "Squared error of the risks; 0 is best"),
    "c": ("Labels kept", "c, the share of positives that have a label"),
    "clipped": ("Cut off", "The share of risks that division took over 1"),
}


def picture(*assets: str, measures: list[str], **data: object) -> None:
    """Mount a chart of this page. Data goes as bytes, since Streamlit's JSON cannot hold NaN."""

    def plain(item: pd.DataFrame | np.ndarray | np.generic) -> object:
        return item.to_dict("records") if isinstance(item, pd.DataFrame) else item.tolist()

    data["measures"] = {name: MEASURES[name] for name in measures}
    names = [f"missing/{name}" for name in ("chart", *assets)]
    widgets.component(*names, key=assets[-1], data=msgspec.json.encode(data, enc_hook=plain))


def measures_table(frame: pd.DataFrame, name: str, *first: str) -> None:
    """Draw the main measures as a table. Its CSV download has every column."""
    columns = {
        measure: st.column_config.NumberColumn(title, format="%.4f", help=meaning)
        for measure, (title, meaning) in MEASURES.items()
        if measure in frame
    }
    share = {"missing": st.column_config.NumberColumn("Unlabelled", format="percent")}
    table(
        frame,
        name,
        column_order=[*first, *share, *columns],
        column_config=columns | share | {column: column.capitalize() for column in first},
        placeholder="–",
    )


ARTICLE = vars(Experiment()) | {"repeats": 1, "audited": AUDITED}
SIZES = (200, 500, 1_000, 2_000, 5_000, 10_000, 20_000, 50_000, 100_000)
# Label, least, most, step, format and meaning.
SLIDERS: dict[str, tuple[str, Any, Any, Any, str, str]] = {
    "prevalence": (
        "Share of positives",
        0.01,
        0.6,
        0.01,
        "percent",
        "2% of labels are then randomised.",
    ),
    "separation": ("Separation", 0.0, 3.0, 0.1, "%.1f", "Of the two classes. Higher is easier."),
    "noise": ("Wrong labels", 0.0, 0.5, 0.01, "percent", "Training labels flipped, both ways."),
    "seed": ("Seed", 0, 50, 1, "%d", "Draws other examples, of another difficulty."),
    "repeats": ("Repeats", 1, 10, 1, "%d", "Each hides other positives. A band shows their range."),
    "audited": ("Audit size", 50, 5000, 50, "%d", "Unlabelled examples that the audit checks."),
}
# Label, options and meaning.
CHOICES: dict[str, tuple[str, dict[Any, str], str]] = {
    "size": ("Examples", {size: f"{size:,}" for size in SIZES}, "40% of them are for testing."),
    "learner": ("Learner", LEARNERS, "Not every learner keeps its ranking: watch AUROC."),
    "mechanism": ("Which positives are hidden", MECHANISMS, "Hard ones look most like negatives."),
}


def read(*left_out: str) -> dict[str, Any]:
    """Read the settings from the URL, so that they apply even while their controls are hidden."""
    chosen = {key: url.bounded(key, at[1], at[2], ARTICLE[key]) for key, at in SLIDERS.items()}
    chosen |= {key: url.one_of(key, list(CHOICES[key][1]), ARTICLE[key]) for key in CHOICES}
    return {key: value for key, value in chosen.items() if key not in left_out}


def controls(chosen: dict[str, Any]) -> None:
    for key in chosen:
        if key in SLIDERS:
            label, low, high, step, form, meaning = SLIDERS[key]
            url.number(label, key, low, high, ARTICLE[key], step=step, format=form, help=meaning)
        else:
            label, titles, meaning = CHOICES[key]
            url.select(label, key, list(titles), ARTICLE[key], format_func=titles.get, help=meaning)
    st.button("The article's settings", on_click=reset, icon=":material/undo:")


def departures(chosen: dict[str, Any]) -> list[str]:
    """Return the labels of the settings that differ from the article's."""
    return [(SLIDERS | CHOICES)[key][0].lower() for key in chosen if chosen[key] != ARTICLE[key]]


def reset(**then: str) -> None:
    for key in ("missing", "threshold", "shown", "repair", *ARTICLE):
        st.query_params.pop(key, None)
    for key, value in then.items():
        url.put(key, value)


PLACES = {"training": "Missing in training", "test": "Missing in the test labels"}
REPAIRS = {
    "none": "No repair",
    "known-c": "Divide by c",
    "elkan-noto": "Estimate c",
    "audit": "Audit for c",
    "prior-odds": "Prior odds",
}
# For each view, the lines to choose from, the one shown first, and the settings it has no use for.
VIEWS = {
    "training": ({"training": PLACES["training"]}, "training", ["audited"]),
    "mechanism": (MECHANISMS, "hard", ["audited", "mechanism"]),
    "evaluation": (PLACES, "test", ["audited"]),
    "repair": (MECHANISMS, "random", ["repeats", "mechanism"]),
}
Lines = Mapping[tuple[str, str], Exploration]  # by what is shown, and by repair


def show(view: str) -> None:
    titles, first, unused = VIEWS[view]
    chosen, stage = read(*unused), st.container()
    if st.query_params.get("settings") == "True":
        with stage:
            stage, beside = st.columns([7, 2], gap="medium")
        with beside.container(gap="xxsmall"):
            controls(chosen)
    repairs = REPAIRS if view == "repair" else {"none": REPAIRS["none"]}
    defaults = {"shown": first, "repair": "known-c" if view == "repair" else "none"}
    above = stage.container()  # so that the spinner does not push the picture down
    with stage, st.spinner("Fitting a model for each share"):
        lines = _lines(view, chosen)
        clean = {key: chosen[key] for key in chosen.keys() - {"noise", "audited"}}
        complete = _explore(**clean).frames.iloc[0].to_dict()
    with above:
        picture(
            *("state", "scenes", "findings", "stage"),
            measures=["mean_risk", "recall", "calibration_error", "brier"]
            if view == "repair"
            else ["recall", "precision", "auroc", "mean_risk"],
            view=view,
            titles={"shown": titles, "repair": repairs},
            first=defaults,
            lines=[
                {"shown": shown, "repair": repair, "frames": line.frames, "sample": line.sample}
                for (shown, repair), line in lines.items()
            ],
            complete=complete,
            noise=chosen["noise"],
        )
        st.caption(_caption(chosen, lines))
        _numbers(view, lines, defaults)


def _lines(view: str, chosen: dict[str, Any]) -> Lines:
    if view == "repair":
        settings = {key: value for key, value in chosen.items() if key != "audited"}
        return {
            (mechanism, repair): line
            for mechanism in MECHANISMS
            for repair, line in explore_repairs(
                Experiment(mechanism=mechanism, **settings), chosen["audited"]
            ).items()
        }
    if view == "mechanism":
        return {(way, "none"): _explore(mechanism=way, **chosen) for way in MECHANISMS}
    return {
        (place, "none"): _explore(evaluation=place == "test", **chosen) for place in VIEWS[view][0]
    }


def _explore(repeats: int = 1, evaluation: bool = False, **settings: Any) -> Exploration:
    return explore(Experiment(**settings), repeats, evaluation)


def _caption(chosen: dict[str, Any], lines: Lines) -> str:
    changed, last = departures(chosen), min(len(line.trials) for line in lines.values())
    return (
        "Synthetic data, as in the article *Full Annotation*"
        + (f", with these settings changed: **{', '.join(changed)}**. " if changed else ". ")
        + "A separate model is trained for each share of missing labels. The histograms use a "
        "square-root scale, so that small counts stay visible."
        + f" Past {SHARES[last - 1]:.0%}, too few positives are left to estimate c."
        * (last < len(SHARES))
    )


@st.fragment  # A slider that is let go reruns only this.
def _numbers(view: str, lines: Lines, defaults: dict[str, str]) -> None:
    missing = min(round(20 * url.bounded("missing", 0.0, 1.0, 0.5)), len(SHARES) - 1) / 20
    threshold = round(url.bounded("threshold", 0.0, 1.0, 0.5), 2)
    picked = {key: st.query_params.get(key, "") for key in defaults}
    state = {"missing": missing, "threshold": threshold, **picked}

    def keep() -> None:
        for key, value in st.session_state["missing-address"].chosen.items():
            if value != "":
                url.put(key, value)

    widgets.component(
        "missing/state", "missing/address", key="missing-address", data=state, on_chosen_change=keep
    )
    icon = ":material/table:"
    fold = st.expander("The numbers", key="fold-numbers", icon=icon, on_change="rerun")
    if not fold.open:
        return
    with fold:
        tables = {key: line.table(threshold) for key, line in lines.items()}
        joined = pd.concat(tables, names=["hidden", "repair"]).reset_index(level=[0, 1])
        measures_table(joined, f"missing-{view}", "hidden", *["repair"] * (view == "repair"))
        shown = picked["shown"] if picked["shown"] in VIEWS[view][0] else defaults["shown"]
        line = lines.get((shown, picked["repair"])) or lines[shown, defaults["repair"]]
        trial = line.trials[min(SHARES.index(missing), len(line.trials) - 1)]
        download("This model's test scores", lambda: to_plain_csv(trial.rows()), "scores.csv")

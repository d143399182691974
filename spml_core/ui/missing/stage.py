"""The synthetic experiments: one slider and one picture, which the browser redraws by itself."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
import streamlit as st

from spml_core.bias.hiding import MECHANISMS
from spml_core.studies.missing.exploration import SHARES, Exploration
from spml_core.text import to_plain_csv
from spml_core.ui import components, context, url
from spml_core.ui.missing import settings
from spml_core.ui.missing.showing import measures_table, picture
from spml_core.ui.widgets import download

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
    chosen, stage = settings.read(*unused), st.container()
    if st.query_params.get("settings") == "True":
        with stage:
            stage, beside = st.columns([7, 2], gap="medium")
        with beside.container(gap="xxsmall"):
            settings.controls(chosen)
    repairs = REPAIRS if view == "repair" else {"none": REPAIRS["none"]}
    defaults = {"shown": first, "repair": "known-c" if view == "repair" else "none"}
    above = stage.container()  # so that the spinner does not push the picture down
    with stage, st.spinner("Fitting a model for each share"):
        lines = _lines(view, chosen)
        clean = {key: chosen[key] for key in chosen.keys() - {"noise", "audited"}}
        complete = context.lab().explore_missing(**clean).frames.iloc[0].to_dict()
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
    lab = context.lab()
    if view == "repair":
        return {
            (mechanism, repair): line
            for mechanism in MECHANISMS
            for repair, line in lab.explore_repairs(mechanism=mechanism, **chosen).items()
        }
    if view == "mechanism":
        return {(way, "none"): lab.explore_missing(mechanism=way, **chosen) for way in MECHANISMS}
    return {
        (place, "none"): lab.explore_missing(evaluation=place == "test", **chosen)
        for place in VIEWS[view][0]
    }


def _caption(chosen: dict[str, Any], lines: Lines) -> str:
    changed, last = settings.departures(chosen), min(len(line.trials) for line in lines.values())
    return (
        "Synthetic data, as in the article *Full Annotation*"
        + (f" except for **{', '.join(changed)}**. " if changed else ". ")
        + "Each share has a model of its own. Heights are square roots, so that thin tails show."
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

    components.draw(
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

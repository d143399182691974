"""The settings that some biases need, as widgets bound to the URL."""

from collections.abc import Sequence

import streamlit as st

from spml_core.api.base import BiasSettings
from spml_core.pipeline.labels.biases import BiasOffer, Reasons
from spml_core.pipeline.labels.evidence import FREQUENCY_SOURCES
from spml_core.text import escape_markdown
from spml_core.ui import context, url


def offers() -> list[BiasOffer]:
    return context.lab().biases(context.store().name)


def bias_settings(biases: Sequence[str]) -> BiasSettings:
    """Draw the widgets that these biases need, if any."""
    chosen, settings = [offer for offer in offers() if offer.bias in biases], BiasSettings()
    with st.container(horizontal=True, gap="medium"):
        if any(offer.exponents for offer in chosen):
            settings["size_exponent"] = _exponent("size", "a", "size")
            settings["distance_exponent"] = _exponent("distance", "b", "location")
        if sources := max((offer.frequency_sources for offer in chosen), default=()):
            settings["frequency_source"] = url.select(
                "Semantic bias follows",
                "frequencies",
                sources,
                format_func=FREQUENCY_SOURCES.get,
                help="Where f_i, how often people notice each class, comes from.",
                width=250,
            )
    return settings


def _exponent(cue: str, letter: str, bias: str) -> float:
    return url.number(
        f"Custom: {cue} exponent {letter}",
        f"{cue}_exponent",
        -3.0,
        3.0,
        1.0,
        step=0.1,
        format="%.1f",
        help=f"A class's weight is area^a / distance^b. 0 ignores {cue}, 1 is the {bias} bias.",
        width=220,
    )


def choose_biases(reasons: Reasons, default: Sequence[str]) -> list[str]:
    """A choice among the available biases, given the reason against each of the others."""
    usable = [name for name, reason in reasons.items() if reason is None]
    lines = [
        f"**{escape_markdown(offer.bias)}**: {escape_markdown(offer.description)}"
        for offer in offers()
        if offer.bias in usable
    ]
    return url.multiselect("Biases", "biases", usable, default, help="\n\n".join(lines), wrap=True)


def explain_unavailable(reasons: Reasons) -> None:
    if missing := {name: reason for name, reason in reasons.items() if reason}:
        with st.expander(
            f"Unavailable here: {escape_markdown(', '.join(missing))}", type="compact"
        ):
            for name, reason in missing.items():
                st.markdown(f"**{escape_markdown(name)}**: {escape_markdown(reason.message)}")

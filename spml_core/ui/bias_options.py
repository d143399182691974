"""The settings that some biases need, as widgets bound to the URL."""

from collections.abc import Sequence

import streamlit as st

from spml_core.studies.labels import evidence
from spml_core.studies.labels.biases import BiasOptions, Reasons, describe, rules, takes_frequencies
from spml_core.text import escape_markdown
from spml_core.ui import context, url
from spml_core.workspace.store import Store

DEFAULT = BiasOptions()


def bias_options(store: Store, biases: Sequence[str]) -> BiasOptions:
    """Draw the widgets that these biases need, if any."""
    options = BiasOptions(plugin=context.plugin())
    chosen = [rule for name, rule in rules(options).items() if name in biases]
    source, a, b = None, DEFAULT.size_exponent, DEFAULT.distance_exponent
    needs_source = any(takes_frequencies(store, rule) for rule in chosen)
    sources = evidence.frequency_sources(store) if needs_source else []
    with st.container(horizontal=True, gap="medium"):
        if any("exponents" in rule.needs for rule in chosen):
            a = _exponent("size", "a", a, "0 ignores size, 1 is the size bias.")
            b = _exponent("distance", "b", b, "0 ignores position, 1 is the location bias.")
        if sources:
            source = url.select(
                "Class frequencies (f_i) from",
                "frequencies",
                sources,
                format_func=evidence.FREQUENCY_SOURCES.get,
                help="How often people notice each class. The semantic bias follows it.",
                width=250,
            )
    return BiasOptions(source, a, b, options.plugin)


def _exponent(cue: str, letter: str, default: float, meaning: str) -> float:
    return url.number(
        f"Custom: {cue} exponent {letter}",
        f"{cue}_exponent",
        -3.0,
        3.0,
        default,
        step=0.1,
        format="%.1f",
        help=f"A class's weight is area^a / distance^b. {meaning}",
        width=220,
    )


def choose_biases(reasons: Reasons, default: Sequence[str]) -> list[str]:
    """A choice among the available biases, given the reason against each of the others."""
    options = BiasOptions(plugin=context.plugin())
    usable = [name for name, reason in reasons.items() if reason is None]
    lines = [
        f"**{escape_markdown(name)}**: {escape_markdown(describe(name, options))}"
        for name in usable
    ]
    return url.multiselect("Biases", "biases", usable, default, help="\n\n".join(lines), wrap=True)


def explain_unavailable(reasons: Reasons) -> None:
    if missing := {name: reason for name, reason in reasons.items() if reason}:
        with st.expander(
            f"Unavailable here: {escape_markdown(', '.join(missing))}", type="compact"
        ):
            for name, reason in missing.items():
                st.markdown(f"**{escape_markdown(name)}**: {escape_markdown(reason.message)}")

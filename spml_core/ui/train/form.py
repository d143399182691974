"""The choices of a training job."""

from dataclasses import replace

import streamlit as st

from spml_core.plugins import all_losses
from spml_core.studies.features.feature_sets import feature_choices, stored_features
from spml_core.studies.labels.biases import BiasOptions
from spml_core.studies.runs import planning
from spml_core.studies.runs.planning import Request
from spml_core.text import as_list, escape_markdown, number
from spml_core.training.losses import Loss
from spml_core.ui import access, context, url
from spml_core.ui.bias_options import bias_options, choose_biases, explain_unavailable
from spml_core.ui.experiment import choose_protocol
from spml_core.workspace.store import Store


def ask(store: Store) -> Request:
    losses, stored = all_losses(context.plugin()), stored_features(store)
    reasons = planning.bias_choices(store, BiasOptions(plugin=context.plugin()))
    usable = [name for name, reason in reasons.items() if reason is None]
    left, right = st.columns(2)
    with left:
        helps = (f"**{escape_markdown(n)}**: {escape_markdown(losses[n].help)}" for n in losses)
        chosen = url.multiselect("Losses", "losses", list(losses), ["an"], help="\n\n".join(helps))
    with right:
        biases = choose_biases(
            reasons, [b for b in ("uniform", "size") if b in usable] or usable[:1]
        )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        features = url.select(
            "Features",
            "features",
            feature_choices(store),
            format_func=lambda name: name if name in stored else f"{name} (to extract)",
            help="What a frozen network makes of each photograph. Only a last layer is trained.",
            width=240,
        )
        with st.container(width=250):
            seeds = url.numbers("Seeds", "seeds", range(10), [0, 1, 2])
        protocol = choose_protocol()
        options = bias_options(store, biases)
    with st.expander("More settings"):
        request = _more({name: losses[name] for name in chosen})
        context.link("datasets", "Other backbones and imported features", section="Features")
        explain_unavailable(reasons)
    return replace(
        request,
        losses=chosen,
        biases=biases,
        seeds=seeds,
        features=features,
        protocol=protocol,
        options=options,
    )


def _more(losses: dict[str, Loss]) -> Request:
    with st.container(horizontal=True):
        rates = url.text("Learning rates", "lr", placeholder="the protocol's")
        sizes = url.text("Batch sizes", "batch_size", placeholder="the protocol's")
        epochs = url.text("Most epochs", "epochs", placeholder="the protocol's")
        shares = url.text(
            "Fully labelled share", "full_fraction", "0", help="Of the training images, 0 to 1."
        )
    with st.container(horizontal=True):
        validation = url.select(
            "Validation labels",
            "validation",
            list(planning.VALIDATION),
            format_func=planning.VALIDATION.get,
            help="What settings are chosen on. Test labels are always full.",
        )
        k = url.text(
            "Classes per image (k)", "k", placeholder="validation's mean", help="For role and epr."
        )
        _scheduler()
    with st.container(horizontal=True):
        parameters = {
            f"{name}.{parameter}": url.text(
                escape_markdown(f"{name}: {parameter}"),
                f"{name}.{parameter}",
                ", ".join(f"{value:g}" for value in values),
                help="Each value is tried, and the best on validation is kept.",
                width=170,
            )
            for name, loss in losses.items()
            for parameter, values in loss.search.items()
        }
    return Request(
        learning_rates=as_list("Learning rates", rates, float),
        batch_sizes=as_list("Batch sizes", sizes, int),
        epochs=number("Most epochs", epochs, int),
        full_fractions=as_list("Fully labelled share", shares, float) or [0.0],
        validation=validation,
        k=number("k", k, float),
        parameters={name: as_list(name, text, float) for name, text in parameters.items()},
        scheduler=context.scheduler(),
    )


def _scheduler() -> None:
    """Kept in the workspace and not in the URL, so that a link cannot send data elsewhere."""

    def keep() -> None:
        if not access.current().confined:
            context.workspace().set_setting("scheduler", st.session_state["scheduler"].strip())

    st.text_input(
        "Dask scheduler",
        context.scheduler() or "",
        key="scheduler",
        placeholder="none: this computer",
        help="Such as tcp://HOST:8786. It serves the jobs that the dashboard starts.",
        disabled=access.current().confined,
        on_change=keep,
    )

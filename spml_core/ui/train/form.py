"""Choosing what to train: the Train page's form, and the button for the paper's experiment."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import streamlit as st

from spml_core.bias.rules import PAPER_BIASES
from spml_core.errors import UserError
from spml_core.pipeline.feature_sets import feature_choices, stored_features
from spml_core.pipeline.labels.label_sets import SEEDS
from spml_core.pipeline.runs import planning
from spml_core.pipeline.runs.planning import plan_training
from spml_core.pipeline.runs.settings import TrainingSettings
from spml_core.plugins import EXAMPLE, all_losses, all_models
from spml_core.text import as_list, counted, duration, escape_markdown, number
from spml_core.training.losses import LOSSES, PAPER_LOSSES, Loss
from spml_core.training.models import MODELS, PAPER_MODEL
from spml_core.training.protocols import PROTOCOLS
from spml_core.ui import context, url, widgets
from spml_core.ui.bias_options import choose_biases, choose_options, explain_unavailable
from spml_core.workspace.runs import Run
from spml_core.workspace.specs import FULL
from spml_core.workspace.store import Store


def own_loss() -> None:
    """Explain how to add a loss. It only shows code: none that a browser sends is ever run."""
    file = Path(os.environ.get("SPML_PLUGIN", "")).name
    label = f"Your own: {escape_markdown(file)}" if file else "Add your own loss"
    with st.popover(label, icon=":material/function:"):
        if file:
            st.markdown(
                "After an edit to the file, reload this page. An edited loss is trained afresh, "
                "and Results keeps its earlier row. For comparison, this one works:"
            )
        else:
            st.markdown("Save this as `my_losses.py`, and make it yours. Then start again with it:")
            st.code("spml app --plugin my_losses.py  # in a clone: .venv/bin/spml", "bash")
        st.code(EXAMPLE, "python")
        widgets.download("my\\_losses.py", EXAMPLE, "my_losses.py")


def ask(store: Store) -> TrainingSettings:
    """Draw the form, and return its settings.

    The default is the paper's table, plus the plugin's methods and whatever else has been trained.
    """
    losses, stored = all_losses(context.plugin()), stored_features(store)
    models = {name: model for name, model in all_models(context.plugin()).items() if model.learns}
    reasons = planning.bias_choices(store, context.bias_options())
    usable = [name for name, reason in reasons.items() if reason is None]
    specs = [run.spec for run in store.all(Run)]
    own = [name for name in losses if name not in LOSSES]
    usual_losses = _among(losses, *PAPER_LOSSES, *own, *(spec.method.loss for spec in specs))
    usual_biases = _among(usable, *PAPER_BIASES, FULL, *(spec.bias for spec in specs))
    usual_models = _among(
        models,
        PAPER_MODEL,
        *(models.keys() - MODELS.keys()),
        *(spec.method.model for spec in specs),
    )
    left, middle, right = st.columns([4, 4, 3])
    with left:
        helps = _explained({name: loss.help for name, loss in losses.items()})
        chosen = url.multiselect("Losses", "losses", [*losses], usual_losses, help=helps, wrap=True)
    with middle:
        biases = choose_biases(reasons, usual_biases if "uniform" in usable else usable)
    with right:
        helps = _explained({name: model.help for name, model in models.items()})
        chosen_models = url.multiselect(
            "Models", "models", list(models), usual_models, help=helps, wrap=True
        )
    with st.expander("Features, seeds and other settings"):
        with st.container(horizontal=True, vertical_alignment="bottom"):
            features = url.select(
                "Features",
                "features",
                feature_choices(store),
                format_func=lambda name: name if name in stored else f"{name} (to extract)",
                help="What a frozen network makes of each photograph.",
                width=240,
            )
            with st.container(width=250):
                seeds = url.numbers("Seeds", "seeds", range(10), SEEDS)
            protocol = url.select(
                "Protocol",
                "protocol",
                list(PROTOCOLS),
                widget=st.segmented_control,
                required=True,
                help="**paper** repeats the paper's search: small batches, 8 settings, 25 epochs. "
                "**fast** uses large batches and stops early. They may rank losses differently.",
            )
        options = choose_options(biases)
        search = _ask_search({name: losses[name] for name in chosen})
        context.link("datasets", "Other backbones and imported features", section="Features")
        explain_unavailable(reasons)
    return replace(
        search,
        models=chosen_models,
        losses=chosen,
        biases=biases,
        seeds=seeds,
        features=features,
        protocol=protocol,
        options=options,
    )


def _among(known: Iterable[str], *wanted: str) -> list[str]:
    chosen = set(wanted)
    return [name for name in known if name in chosen]


def _explained(meanings: dict[str, str]) -> str:
    lines = (f"**{escape_markdown(n)}**: {escape_markdown(text)}" for n, text in meanings.items())
    return "\n\n".join(lines)


def _ask_search(losses: dict[str, Loss]) -> TrainingSettings:
    with st.container(horizontal=True):
        rates = url.text("Learning rates", "lr", placeholder="the protocol's")
        sizes = url.text("Batch sizes", "batch_size", placeholder="the protocol's")
        epochs = url.text("Most epochs", "epochs", placeholder="the protocol's")
        shares = url.text(
            "Fully labelled share",
            "full_fraction",
            "0",
            help="Of the training images, such as 10% or 0.1.",
        )
    with st.container(horizontal=True):
        validation = url.select(
            "Validation labels",
            "validation",
            list(planning.VALIDATION),
            format_func=planning.VALIDATION.get,
            help="The labels on which settings are chosen.",
        )
        k = url.text(
            "Classes per image (k)", "k", placeholder="validation's mean", help="For role and epr."
        )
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
    return TrainingSettings(
        learning_rates=as_list("Learning rates", rates, float),
        batch_sizes=as_list("Batch sizes", sizes, int),
        epochs=number("Most epochs", epochs, int),
        full_fractions=as_list("Fully labelled share", shares, float) or [0.0],
        validation=validation,
        k=number("k", k, float),
        parameters={name: as_list(name, text, float) for name, text in parameters.items()},
        scheduler=context.scheduler(),
    )


def offer_experiment(store: Store) -> None:
    """Draw the button with its time estimate. A click queues the runs and opens Results."""
    settings = paper_settings()
    try:
        plan = plan_training(store, settings)
    except UserError as reason:
        st.info(escape_markdown(reason.message))
        return
    todo = len(plan.todo())
    label = "Run the paper's experiment" if todo else "See the experiment's results"
    if st.button(label, type="primary", icon=":material/science:"):
        plan.queue(context.queue())
        context.go_to("results", study=plan.title, protocol=settings.protocol)
    lines = [f"Left out: {bias}. {why.message}" for bias, why in plan.left_out.items()]
    if todo:
        wait = duration(plan.features.seconds + plan.seconds())
        estimate = f"It trains {counted(todo, 'model')} on {store.name}, in about {wait}."
        lines.insert(0, f"{estimate} {plan.features.download}")
    st.caption("  \n".join(map(escape_markdown, lines)))


def paper_settings() -> TrainingSettings:
    """Return the settings of the paper's table, under the protocol that the URL names."""
    return TrainingSettings(
        protocol=url.one_of("protocol", list(PROTOCOLS), TrainingSettings.protocol),
        answers=False,
        options=context.bias_options(),
        scheduler=context.scheduler(),
    )

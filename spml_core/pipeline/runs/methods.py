"""The rows that a request asks for: each model with each loss, and what they search."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from spml_core.errors import UserError, look_up
from spml_core.plugins import all_losses, all_models, check_arguments
from spml_core.readers.side_files.class_tables import match_descriptions
from spml_core.training.models import MODELS
from spml_core.workspace.answers import Answered, seen_answers
from spml_core.workspace.specs import Method
from spml_core.workspace.store import Store

if TYPE_CHECKING:
    from spml_core.pipeline.runs.planning import Request


def plan_methods(store: Store, request: "Request", seen: Answered | None) -> list[Method]:
    plugin, methods = request.options.plugin, []
    models = [look_up("model", name, all_models(plugin)) for name in request.models]
    wanted = request.losses if any(model.takes_loss for model in models) else ["an"]
    losses = {name: look_up("loss", name, all_losses(plugin)) for name in wanted}
    known = dict.fromkeys(
        spelling
        for name, loss in losses.items()
        for parameter in loss.search
        for spelling in (parameter, f"{name}.{parameter}")
    )
    for parameter in request.parameters:
        look_up("parameter of these losses", parameter, known)
    k = request.k
    answers, rows = seen_answers(store, seen), store.dataset.splits.val
    val = answers.over(store.dataset.labels[rows], rows)
    if k is None and request.validation == "full" and val.fully_labelled.any():
        k = val.present[val.fully_labelled].sum(axis=1).mean()
    for name, loss in losses.items():
        check_arguments(name, loss)
        if loss.needs_k and k is None:
            raise UserError(
                f"{name} needs k, the expected number of classes in an image, and only fully "
                "labelled validation images can tell it. COCO has 2.9. Give it yourself.",
                command="--k",
            )
        given = request.parameters
        search = tuple(
            (key, tuple(map(float, given.get(f"{name}.{key}") or given.get(key) or values)))
            for key, values in loss.search.items()
        )
        for key, values in search:
            check_range(f"{name}'s {key}", values, *loss.ranges.get(key, (-(10**9), 10**9)))
        source = plugin.source_of(name) if plugin and name in plugin.table("LOSSES") else None
        its_k = float(k) if k is not None and (loss.needs_k or source) else None
        methods.append(Method(loss=name, search=search, k=its_k, source=source))
    if request.names and not any(model.reads_names for model in models):
        raise UserError(
            "Descriptions of classes serve only a model that reads names.",
            command="--model regions-names",
        )
    return [for_model(each, name, request, store) for name in request.models for each in methods]


def for_model(method: Method, name: str, request: "Request", store: Store) -> Method:
    if (model := MODELS.get(name)) is None:
        assert request.options.plugin is not None
        return Method(loss=name, model=name, source=request.options.plugin.source_of(name))
    if not model.learns:
        method = Method(loss="an")  # one row, whatever the losses
    if model.reads_regions and request.k:  # tells how common classes are, if no image does
        method = replace(method, k=float(request.k))
    described = (
        match_descriptions(request.names, store.dataset.classes) if model.reads_names else {}
    )
    return replace(method, model=name, descriptions=tuple(described.items()))


def check_range(name: str, numbers: Sequence[float | None], low: float, high: float) -> None:
    for number in numbers:
        if number is not None and not low <= number <= high:  # NaN fails too
            raise UserError(f"{name} must lie between {low:,} and {high:,}, not at {number}.")

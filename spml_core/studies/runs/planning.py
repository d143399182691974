"""From a request for runs to a plan with a time on it, and from the plan to a job."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from spml_core.bias.rules import PAPER_BIASES
from spml_core.errors import UserError, look_up
from spml_core.jobs.queue import Job, Queue
from spml_core.plugins import all_losses
from spml_core.studies.features.feature_sets import FeaturePlan, plan_features
from spml_core.studies.labels.biases import (
    BiasOptions,
    Reasons,
    availability,
    unavailable,
    why_not_simulated,
)
from spml_core.studies.labels.making import LARGEST_SEED, label_set, planned_set
from spml_core.studies.runs.job import Train
from spml_core.studies.runs.naming import study_title
from spml_core.text import counted, duration, listed
from spml_core.training.losses import LOSSES, PAPER_LOSSES
from spml_core.training.protocols import PROTOCOLS, SearchProtocol
from spml_core.workspace.runs import FULL, NONE, Method, Run, RunSpec, Setup, single_positives
from spml_core.workspace.store import Store

STARTING_SECONDS = 3  # for a worker to load torch
VALIDATION = {"full": "Full labels", "single": "One positive an image"}


@dataclass(frozen=True, kw_only=True)
class Request:
    """Every combination of loss, bias, seed and full fraction. By default, the paper's table."""

    losses: Sequence[str] = PAPER_LOSSES
    biases: Sequence[str] | None = None  # None: those of the paper's four that can be supplied
    seeds: Sequence[int] = (0, 1, 2)
    full_fractions: Sequence[float] = (0.0,)
    features: str | None = None
    protocol: str = "fast"
    learning_rates: Sequence[float] = ()
    batch_sizes: Sequence[int] = ()
    epochs: int | None = None
    parameters: Mapping[str, Sequence[float]] = field(default_factory=dict)
    validation: str = "full"
    k: float | None = None
    options: BiasOptions = field(default_factory=BiasOptions)
    scheduler: str | None = None


@dataclass(frozen=True)
class Plan:
    store: Store
    request: Request
    features: FeaturePlan
    runs: tuple[RunSpec, ...]
    left_out: dict[str, UserError]  # biases that the dataset cannot supply, with the reason

    @property
    def title(self) -> str:
        """Of the study that the runs will stand in."""
        return study_title(self.store, self.runs[0].study, self.features.name)

    def todo(self) -> list[RunSpec]:
        return [spec for spec in self.runs if self.store.get(Run, spec.key) is None]

    def finished(self) -> list[Run]:
        return [run for spec in self.runs if (run := self.store.get(Run, spec.key))]

    def describe(self) -> str:
        """What is still to do, and how long it should take."""
        todo, stored = len(self.todo()), len(self.finished())
        if not todo:
            return f"Nothing to train: {counted(stored, 'run')} stored already."
        text = f"{counted(todo, 'run')} to train, in about {duration(self.seconds())}"
        if self.features.extraction:
            text += f", after {duration(self.features.seconds)} for {self.features.name} features"
        text += f"; {stored} stored already." if stored else "."
        return f"{text} {self.features.download}".strip()

    def seconds(self) -> float:
        """Roughly how long training takes on two cores, features aside."""
        images, classes = len(self.store.dataset.splits.train), len(self.store.dataset.classes)
        return STARTING_SECONDS + sum(
            spec.study.protocol.seconds(
                round(images * (spec.full_fraction if spec.bias == NONE else 1)),
                self.features.dimensions,
                classes,
                dict(spec.method.search),
            )
            for spec in self.todo()
        )

    def queue(self, queue: Queue) -> Job | None:
        """Draw missing label sets, and queue missing features and runs. None if all are stored."""
        if not self.todo():
            return None
        for bias, seed in dict.fromkeys((s.bias, s.seed) for s in self.todo() if s.label_set):
            drawn_by = "uniform" if bias in (FULL, NONE) else bias
            label_set(self.store, drawn_by, seed, self.request.options)
        task = Train(
            dataset=self.store.name,
            store=self.store.id,
            runs=self.runs,
            plugin=self.request.options.plugin,
            scheduler=self.request.scheduler,
        )
        losses = listed(list(dict.fromkeys(spec.method.loss for spec in self.runs)), 4)
        biases = listed(list(dict.fromkeys(spec.bias for spec in self.runs)), 4)
        size = f"{counted(len(self.runs), 'run')}, {self.request.protocol}"
        return queue.submit(
            task, f"Train {losses} on {biases} ({size})", self.features.queue(queue)
        )


def bias_choices(store: Store, options: BiasOptions) -> Reasons:
    """What a run can train on: None where it is available, or else the reason."""
    return availability(store, options) | {FULL: why_not_simulated(store)}


def plan_training(store: Store, request: Request) -> Plan:
    """Check a request and list its runs. Nothing is made until the plan is queued."""
    check_trainable(store)
    _check_numbers(store, request)
    biases, left_out = _biases(store, request)
    methods = _methods(store, request)
    look_up("validation mode", request.validation, VALIDATION)
    protocol = choose_protocol(request)
    features = plan_features(store, request.features, request.scheduler)
    study = Setup(features=features.key, protocol=protocol, validation=request.validation)
    runs = []
    for bias, seed in itertools.product(biases, request.seeds):
        blank = RunSpec(study=study, method=methods[0], bias=bias, seed=int(seed))
        labelled = _with_labels(store, blank, request.options)
        fractions = [0.0] if bias == FULL else request.full_fractions
        runs += [
            replace(labelled, method=method, full_fraction=abs(float(fraction)))  # -0 is 0
            for method, fraction in itertools.product(methods, fractions)
            if bias != NONE or fraction
        ]
    runs.sort(key=lambda spec: methods.index(spec.method))
    return Plan(store, request, features, tuple(dict.fromkeys(runs)), left_out)


def check_trainable(store: Store) -> None:
    if reason := store.dataset.why_untrainable():
        raise UserError(f"{store.name!r} can be browsed but not trained on: {reason}.")


def choose_protocol(request: Request) -> SearchProtocol:
    protocol = look_up("protocol", request.protocol, PROTOCOLS)
    return replace(
        protocol,
        learning_rates=tuple(sorted(map(float, request.learning_rates))) or protocol.learning_rates,
        batch_sizes=tuple(sorted(map(int, request.batch_sizes))) or protocol.batch_sizes,
        epochs=request.epochs or protocol.epochs,
    )


def _with_labels(store: Store, spec: RunSpec, options: BiasOptions) -> RunSpec:
    single = spec.study.validation == "single"
    if spec.bias in (FULL, NONE):
        if not single:
            return spec
        # These have no draw of their own for the validation images.
        return replace(spec, label_set=planned_set(store, "uniform", spec.seed, options).key)
    labels = planned_set(store, spec.bias, spec.seed, options)
    spec = replace(spec, label_set=labels.key, bias_variant=labels.variant, bias_note=labels.note)
    if single and labels.imported and not single_positives(store, spec, "val").any():
        raise UserError(
            f"The label set {spec.bias!r} names no validation image, so it cannot be used for "
            "single-positive validation. Validate on full labels."
        )
    return spec


def _biases(store: Store, request: Request) -> tuple[list[str], dict[str, UserError]]:
    reasons = bias_choices(store, request.options) | {NONE: why_not_simulated(store)}
    wanted = PAPER_BIASES if request.biases is None else request.biases
    left_out = {name: why for name in wanted if (why := look_up("bias", name, reasons))}
    usable = [name for name in wanted if name not in left_out]
    if not usable and request.biases is None:  # a pilot: only the user's own labels
        usable = [name for name, why in reasons.items() if not why]
    if not usable:
        raise unavailable(*next(iter(left_out.items())))
    return usable, left_out


def _methods(store: Store, request: Request) -> list[Method]:
    plugin, methods = request.options.plugin, []
    losses = {name: look_up("loss", name, all_losses(plugin)) for name in request.losses}
    known = dict.fromkeys(
        spelling
        for name, loss in losses.items()
        for parameter in loss.search
        for spelling in (parameter, f"{name}.{parameter}")
    )
    for parameter in request.parameters:
        look_up("parameter of these losses", parameter, known)
    k = request.k
    if k is None and request.validation == "full":
        k = store.dataset.labels.present[store.dataset.splits.val].sum(axis=1).mean()
    for name, loss in losses.items():
        if loss.needs_k and k is None:
            raise UserError(
                f"{name} needs k, the expected number of classes in an image, and single-positive "
                "validation labels cannot tell it. Give it yourself (--k; COCO has 2.9)."
            )
        given = request.parameters
        search = tuple(
            (key, tuple(map(float, given.get(f"{name}.{key}") or given.get(key) or values)))
            for key, values in loss.search.items()
        )
        source = plugin.source if plugin and name not in LOSSES else None
        its_k = float(k) if k is not None and (loss.needs_k or source) else None
        methods.append(Method(loss=name, search=search, k=its_k, source=source))
    return methods


def _check_numbers(store: Store, request: Request) -> None:
    images, classes = len(store.dataset.splits.train), len(store.dataset.classes)
    if not (request.losses and request.seeds and request.full_fractions) or request.biases == []:
        raise UserError("Choose at least one loss, one bias and one seed.")
    values = [value for values in request.parameters.values() for value in values]
    for name, numbers, low, high in (
        ("A seed", request.seeds, 0, LARGEST_SEED),
        ("A full fraction", request.full_fractions, 0, 1),
        ("A learning rate", request.learning_rates, 1e-12, 3e38),
        ("A batch size", request.batch_sizes, 1, 2**31),
        ("The number of epochs", [request.epochs], 1, 10_000),
        ("k", [request.k], 0.01, classes),
        ("A loss's parameter", values, -(10**9) if request.options.plugin else 0, 10**9),
    ):
        for number in numbers:
            if number is not None and not low <= number <= high:  # NaN fails too
                raise UserError(f"{name} must lie between {low:,} and {high:,}, not at {number}.")
    if any(request.full_fractions) and why_not_simulated(store):
        raise UserError(
            "A full fraction needs the training images' full labels, which are unknown."
        )
    shares = [share for share in request.full_fractions if share]
    if NONE in (request.biases or ()) and round(min(shares, default=0) * images) < 2:
        raise UserError(
            f"The bias {NONE!r} trains on the fully labelled images alone. Give a full fraction "
            f"that leaves at least 2 of the {images:,} training images."
        )

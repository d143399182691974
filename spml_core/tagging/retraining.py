"""The loop's one model: trained at once on the labels at hand, and again on the newest answers."""

from dataclasses import dataclass, replace

import msgspec

from spml_core.errors import UserError
from spml_core.features.backbones import reads_names
from spml_core.pipeline.feature_sets import FeaturePlan, stored_features
from spml_core.pipeline.runs.planning import TrainingPlan, answers_for, bias_choices, plan_training
from spml_core.pipeline.runs.settings import TrainingSettings
from spml_core.tagging.answers.recording import can_simulate
from spml_core.workspace.features import FeatureSet
from spml_core.workspace.runs import Run
from spml_core.workspace.store import Store


@dataclass(frozen=True)
class Repetition(TrainingPlan):
    """Its features and label set are stored, so it needs none of the settings that made them."""

    def draw_label_sets(self) -> None:
        pass


def plan_again(store: Store, run: Run, request: TrainingSettings) -> TrainingPlan:
    spec, plugin = run.spec.up_to_date(), request.options.plugin
    if spec.method.source and spec.method.source != (plugin and plugin.source):
        raise UserError(
            f"The loss {spec.method.loss} came from a plugin. Give that file as it was.",
            command="--plugin",
        )
    study = msgspec.structs.replace(spec.study, answers=answers_for(store, wanted=True), checked=0)
    features = store.require(FeatureSet, study.features)
    stored = FeaturePlan(features.key, features.name, features.dimensions)
    request = replace(request, protocol=study.protocol.name)
    return Repetition(store, request, stored, (msgspec.structs.replace(spec, study=study),), {})


def plan_first(store: Store, model: str | None, request: TrainingSettings) -> TrainingPlan:
    """On a fully labelled dataset it plays a team that named one class in every image."""
    models = [model or default_model(store)]
    request = replace(request, models=models, losses=["an"], seeds=[0], answers=True)
    if can_simulate(store):
        bias = "uniform" if bias_choices(store, request.options)["size"] else "size"
        request = replace(request, biases=[bias], validation="single")
    plan = plan_training(store, request)
    return replace(plan, runs=plan.runs[:1], baselines=())


def default_model(store: Store) -> str:
    """The best that the stored features allow; `regions` where they are still to be made."""
    backbones = [record.backbone for record in stored_features(store).values()]
    if any(name and reads_names(name) for name in backbones):
        return "regions-names"
    return "linear" if backbones and not any(backbones) else "regions"

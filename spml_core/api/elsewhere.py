"""`Lab`'s calls for a method that is trained elsewhere."""

from pathlib import Path
from typing import Any, Unpack

import numpy as np
from msgspec.structs import replace

from spml_core.api.base import BiasSettings
from spml_core.api.runs import RunCalls
from spml_core.arrays import digest
from spml_core.errors import UserError
from spml_core.metrics import mean_average_precision
from spml_core.pipeline.runs.external import Arrays, hand_out, read_scores
from spml_core.pipeline.runs.records import describe_run
from spml_core.pipeline.runs.scoring import store_scored
from spml_core.plugins import check_new_name
from spml_core.training.given_scores import as_logits
from spml_core.workspace import trash
from spml_core.workspace.outputs import note_inputs
from spml_core.workspace.runs import Run, by_identity, training_labels, validation_labels
from spml_core.workspace.specs import ELSEWHERE, Method, RunSpec


class WhichLabels(BiasSettings, total=False):
    full_fraction: float
    features: str | None  # by default, the newest
    protocol: str | None  # whose table it stands in


class ElsewhereCalls(RunCalls):
    def arrays(
        self, name: str, *, bias: str = "uniform", seed: int = 0, **which: Unpack[WhichLabels]
    ) -> Arrays:
        """The features and labels of each split, as a run with this bias and seed gets them.

        A missing label set, or missing features, are made first.
        """
        return hand_out(self._workspace, self._store(name), self._prepared(name, bias, seed, which))

    def add_scores(
        self,
        name: str,
        *,
        method: str,
        bias: str = "uniform",
        seed: int = 0,
        test: object,
        val: object = None,
        probabilities: bool | None = None,
        threshold: float = 0.5,
        **which: Unpack[WhichLabels],
    ) -> dict[str, Any]:
        """Store scores as a run of the row `method`, and return what `runs` says of it.

        Scores are an array in the order of `arrays`, a DataFrame, or a CSV or .npy file. They are
        logits, or by default probabilities if all lie from 0 to 1. Other scores for the same
        method, bias and seed go to the trash.
        """
        check_new_name(method, "method")
        if not 0 < threshold < 1:
            raise UserError(f"The threshold is a probability between 0 and 1, not {threshold}.")
        store = self._store(name)
        given = {"test": test} | ({} if val is None else {"val": val})
        read = {split: read_scores(each, store.dataset, split) for split, each in given.items()}
        scores = as_logits(read, probabilities)
        spec = self._prepared(name, bias, seed, which)
        spec = replace(spec, method=Method(loss=method, model=ELSEWHERE))
        val_map = None
        if "val" in scores:
            val_map = float(mean_average_precision(validation_labels(store, spec), scores["val"]))
        earlier = by_identity(store.all(Run)).get(spec.identity)
        key, told = digest(spec.identity, threshold, *scores.values()), training_labels(store, spec)
        curves = dict.fromkeys(("losses", "val_maps"), np.empty((0, 0)))
        run = store_scored(
            store,
            spec,
            told,
            scores,
            threshold,
            test=scores["test"],
            arrays=curves,
            key=key,
            val_map=val_map,
            weights=(),
        )
        if earlier and earlier.key != run.key:
            trash.remove(store, [earlier])
        note_inputs(store, *(Path(each) for each in given.values() if isinstance(each, str | Path)))
        return describe_run(run)

    def _prepared(self, name: str, bias: str, seed: int, which: WhichLabels) -> RunSpec:
        """The spec that training would have, with its label set and features stored."""
        settings: dict[str, Any] = dict(which, losses="an", biases=[bias], seeds=[seed])
        settings["full_fractions"] = [settings.pop("full_fraction", 0.0)]
        plan = self.plan_training(name, **settings)
        plan.draw_label_sets()
        self._carry_out(plan.features)
        return plan.runs[0]

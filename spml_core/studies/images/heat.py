"""Where runs see the classes of one image, for the viewer."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from spml_core.pipeline.runs import explanations, records
from spml_core.workspace.runs import Run
from spml_core.workspace.store import Store

OTHERS = 3  # classes that are not known to be in the image, the highest scored first


def seeing_runs(store: Store) -> dict[str, str]:
    """The keys of the runs that have heat maps, with titles that tell them apart."""
    runs = [run for run in store.all(Run) if explanations.has_heat_maps(run)]
    methods = records.method_labels({run.spec.method for run in runs})
    studies = {study: records.study_title(store, study) for study in {r.spec.study for r in runs}}

    def title(run: Run) -> str:
        spec = run.spec
        parts = [methods[spec.method], spec.bias, f"seed {spec.seed}"]
        parts += [f"{spec.full_fraction:.0%} fully labelled"] * bool(spec.full_fraction)
        return " · ".join(parts + [studies[spec.study]] * (len(studies) > 1))

    return records.told_apart({run.key: title(run) for run in sorted(runs, key=title)})


def seen(store: Store, keys: Sequence[str], row: int) -> list[dict[str, Any]]:
    """For the image's classes and a few others: class, state, and a map for each run."""
    maps = [
        explanations.heat_maps(
            store, explanations.named_or_newest(store, key, explanations.has_heat_maps), row
        )
        for key in keys
    ]
    highest = np.max([each.max(axis=(1, 2)) for each in maps], axis=0)
    present, absent = store.dataset.labels.present[row], store.dataset.labels.absent[row]
    order = np.argsort(-highest, kind="stable")
    return [
        {
            "class": store.dataset.classes[label],
            "state": "present" if present[label] else "absent" if absent[label] else "unknown",
            "maps": [each[label].astype(float).round(3).tolist() for each in maps],
        }
        for label in (*order[present[order]], *order[~present[order]][:OTHERS])
    ]

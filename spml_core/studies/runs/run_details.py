"""One run up close, and what can be taken away from it."""

import io
from collections.abc import Iterable, Sequence

import msgspec
import numpy as np
import pandas as pd

from spml_core.jobs.queue import Job, Queue
from spml_core.training.models import MODELS
from spml_core.training.protocols import Candidate
from spml_core.workspace.runs import Run, run_scores, run_weights, scoring_labels
from spml_core.workspace.store import Store

ALL_CLASSES = "all classes pooled"


def learning_curves(store: Store, run: Run) -> pd.DataFrame:
    """Columns: curve (a candidate's settings), epoch, loss and val_map."""
    arrays = store.arrays(run, "losses", "val_maps")
    return _curve_table(
        (_settings(candidate) + " (chosen)" * (index == run.chosen), losses, val_maps)
        for index, (candidate, losses, val_maps) in enumerate(
            zip(run.candidates, arrays["losses"], arrays["val_maps"], strict=True)
        )
    )


def live_curves(queue: Queue, job: Job) -> pd.DataFrame:
    """The same for the best candidate of each run that a job is training, with its bias."""
    runs = queue.curves(job.id)
    table = _curve_table((run["run"], run["losses"], run["val_maps"]) for run in runs)
    biases = {run["run"]: run["bias"] for run in runs if "bias" in run}
    return table.assign(bias=table["curve"].map(biases)) if biases else table


def _curve_table(curves: Iterable[tuple[str, Iterable[float], Iterable[float]]]) -> pd.DataFrame:
    rows = [
        (name, epoch, loss, val_map)
        for name, losses, val_maps in curves
        for epoch, (loss, val_map) in enumerate(zip(losses, val_maps, strict=True), start=1)
    ]
    return pd.DataFrame(rows, columns=["curve", "epoch", "loss", "val_map"]).dropna()


def precision_recall_curves(store: Store, run: Run, classes: Sequence[str]) -> pd.DataFrame:
    """Columns: curve, recall and precision; for all classes pooled, then for each one named."""
    from sklearn.metrics import precision_recall_curve

    dataset = store.dataset
    labels, scores = scoring_labels(store, "test"), run_scores(store, run, "test")
    columns: list[tuple[str, slice | int]] = [(ALL_CLASSES, slice(None))]
    columns += [(name, dataset.classes.index(name)) for name in classes]
    tables = []
    for name, column in columns:
        if labels.present[:, column].any():
            known = labels.known[:, column]
            precision, recall, _ = precision_recall_curve(
                labels.present[:, column][known], scores[:, column][known], drop_intermediate=True
            )
            shown = np.unique(np.linspace(0, len(recall) - 1, 400).astype(int))
            tables.append(
                pd.DataFrame(
                    {"curve": name, "recall": recall[shown], "precision": precision[shown]}
                )
            )
    return pd.concat(tables, ignore_index=True)


def score_table(store: Store, run: Run) -> pd.DataFrame:
    """A row for each test image and a column for each class. Logits, since they never saturate."""
    dataset = store.dataset
    names = [(dataset.image_ids[row], dataset.file_names[row]) for row in dataset.splits.test]
    table = pd.DataFrame(run_scores(store, run, "test"), columns=list(dataset.classes))
    return pd.concat([pd.DataFrame(names, columns=["image_id", "file_name"]), table], axis=1)


def weights_npz(store: Store, run: Run) -> bytes:
    """The model's arrays, `classes`, and the run's `record` as JSON. No pickles."""
    weights, file = MODELS[run.spec.method.model].export(run_weights(store, run)), io.BytesIO()
    np.savez(
        file,
        allow_pickle=False,
        **weights,
        classes=np.array(store.dataset.classes),
        record=np.array(msgspec.json.encode(run).decode()),
    )
    return file.getvalue()


def _settings(candidate: Candidate) -> str:
    parameters = "".join(f", {name} {value:g}" for name, value in candidate.parameters.items())
    return f"lr {candidate.lr:g}, batch {candidate.batch_size}{parameters}"

"""What can be taken away from one run."""

import io

import msgspec
import numpy as np
import pandas as pd

from spml_core.training.models import MODELS
from spml_core.workspace.runs import Run, run_scores, run_weights
from spml_core.workspace.store import Store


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

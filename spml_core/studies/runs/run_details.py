"""What can be taken away from one run."""

import io

import msgspec
import numpy as np
import pandas as pd

from spml_core.workspace.runs import Run, run_scores, run_weights
from spml_core.workspace.store import Store


def score_table(store: Store, run: Run) -> pd.DataFrame:
    """A row for each test image and a column for each class. Logits, since they never saturate."""
    return _of_test_images(store, pd.DataFrame(run_scores(store, run, "test")))


def truth_table(store: Store) -> pd.DataFrame:
    labels = store.dataset.labels[store.dataset.splits.test]
    return _of_test_images(store, pd.DataFrame(labels.present, dtype="Int8").mask(labels.unknown))


def _of_test_images(store: Store, by_class: pd.DataFrame) -> pd.DataFrame:
    dataset = store.dataset
    names = [(dataset.image_ids[row], dataset.file_names[row]) for row in dataset.splits.test]
    images = pd.DataFrame(names, columns=["image_id", "file_name"])
    return pd.concat([images, by_class.set_axis(dataset.classes, axis=1)], axis=1)


def weights_npz(store: Store, run: Run) -> bytes:
    """The model's arrays, `classes`, and the run's `record` as JSON. No pickles."""
    weights, file = run.spec.method.traits.export(run_weights(store, run)), io.BytesIO()
    np.savez(
        file,
        allow_pickle=False,
        **weights,
        classes=np.array(store.dataset.classes),
        record=np.array(msgspec.json.encode(run).decode()),
    )
    return file.getvalue()

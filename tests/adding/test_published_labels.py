"""The single positives in Cole et al.'s folder become label sets."""

import io

import numpy as np
import pytest

from spml_core import Lab
from spml_core.workspace.label_sets import imported_sets, named_classes
from tests.adding.samples import cole_files, npy, write


@pytest.mark.parametrize("unused_class", [False, True])
def test_published_single_positives_are_kept_exactly(workspace, tmp_path, unused_class):
    files, expected = cole_files(), []
    for phase in ("train", "val"):
        labels = np.load(io.BytesIO(files[f"formatted_{phase}_labels.npy"]))
        last = 2 - labels[:, ::-1].argmax(axis=1)
        expected += np.where(labels.any(axis=1), last, -1).tolist()
        observed = np.eye(3)[last] * labels
        if unused_class:
            labels, observed = (np.insert(each, 1, 0, axis=1) for each in (labels, observed))
        files[f"formatted_{phase}_labels.npy"] = npy(labels)
        files[f"formatted_{phase}_labels_obs.npy"] = npy(observed)
        files[f"formatted_{phase}_size_labels_obs.npy"] = npy(observed)
        files[f"formatted_{phase}_many_labels_obs.npy"] = npy(labels)
    report = Lab().add("cole", write(tmp_path / "cole", files))
    store = workspace.stores()["cole"]
    found = {name: named_classes(store, s).tolist() for name, s in imported_sets(store).items()}
    assert found == {"cole": expected, "cole-size": expected}
    assert sum("formatted_train_many_labels_obs.npy" in line for line in report) == 1

import errno
import io
import os
import pickle
from dataclasses import replace

import numpy as np
import pytest

from spml_core.datasets.demo import make_demo
from spml_core.datasets.splits import make_splits
from spml_core.errors import UserError
from spml_core.features.imported import read_features
from spml_core.labels import Labels

VALUES = np.arange(1, 19, dtype=np.float32).reshape(6, 3)


@pytest.fixture(scope="module")
def dataset():
    """Four training images, of which the second has no object, and two test images."""
    demo = make_demo(images=6)
    labels = Labels.of(demo.labels.present & (np.arange(6) != 1)[:, None])
    ids = ("9", "5", "10", "100", "2", "10")
    part, splits = (
        np.array([0, 0, 0, 0, 1, 1]),
        make_splits(ids, np.array([0, 2, 3]), None, np.array([4, 5])),
    )
    return replace(demo, image_ids=ids, labels=labels, part=part, splits=splits)


@pytest.fixture
def read(dataset, tmp_path):
    def read(train, test=VALUES[4:], order="file"):
        paths = [tmp_path / "train.npy", tmp_path / "test.npy"]
        for path, content in zip(paths, (train, test), strict=True):
            path.write_bytes(content if isinstance(content, bytes) else saved(content))
        return read_features(dataset, paths, order)

    return read


def saved(array, save=np.save):
    save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def spoilt(value):
    array = VALUES[:4].astype(np.float64)
    array[2, 1] = value
    return array


def test_cole_rows_follow_the_ids_as_text(read):
    features = read(np.array([[10], [100], [9]]), np.array([[10], [2]]), "cole")
    assert features.ravel().tolist() == [9, 0, 10, 100, 2, 10]


@pytest.mark.parametrize(
    ("change", "dtype"),
    [
        (lambda a: a, np.float32),
        (lambda a: a.astype(np.float16), np.float16),
        (lambda a: a.astype(">f2"), np.float16),
        (lambda a: a.astype(np.float64), np.float32),
        (lambda a: a.astype(np.uint8), np.float32),
        (np.asfortranarray, np.float32),
        (lambda a: a[:, :, None, None], np.float32),
        (lambda a: a[:, None], np.float32),
    ],
)
def test_ordinary_files(read, change, dtype):
    features = read(change(VALUES[:4]), change(VALUES[4:]))
    assert features.dtype == dtype
    assert np.array_equal(features, VALUES)


@pytest.mark.parametrize(
    ("train", "message"),
    [
        (VALUES[:3], r"train.npy\D+3\D+'file'\D+4\D+'cole'"),
        (VALUES[:2], "training file first"),
        (VALUES, "features of this dataset"),
        (VALUES[:4, :2], "2 in .*train.npy, 3 in .*test.npy"),
        (VALUES[:4, 0], r"shape \(4,\)"),
        (VALUES[:4, :0], r"shape \(4, 0\)"),
        (np.zeros((4, 3, 7, 7)), "pooled"),
        (spoilt(np.nan), r"NaN\D+2 .*scene-0003"),
        (spoilt(-np.inf), "infinite"),
        (spoilt(1e300), "huge"),
        (VALUES[:4].astype(object), "pickled"),
        (VALUES[:4].astype("U32"), "U32"),
        (VALUES[:4].astype(complex), "complex128"),
        (pickle.dumps(VALUES), "a pickle"),
        (saved(VALUES, np.savez), "npz"),
        (b"1,2,3\n", "not an .npy"),
        (b"", "empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_wrong_file_has_its_own_message(read, train, message):
    with pytest.raises(UserError, match=message) as refusal:
        read(train)
    assert "train.npy" in str(refusal.value)


def test_a_file_cut_anywhere_is_called_truncated(read):
    whole = saved(VALUES[:4])
    for length in range(6, len(whole)):
        with pytest.raises(UserError, match="truncated"):
            read(whole[:length])


def test_wrong_arguments(dataset, tmp_path):
    with pytest.raises(UserError, match=r"\b2\D+4\D+2\D+1\b"):
        read_features(dataset, [tmp_path], "file")
    with pytest.raises(UserError, match=f"absent.npy: {os.strerror(errno.ENOENT)}"):
        read_features(dataset, [tmp_path / "absent.npy"] * 2, "file")
    with pytest.raises(UserError, match=r"'id'.*file, cole"):
        read_features(dataset, [tmp_path] * 2, "id")

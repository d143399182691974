from functools import partial

import numpy as np
import pytest


@pytest.fixture(autouse=True)
def exact(monkeypatch):
    """The same numbers on every processor."""
    monkeypatch.setenv("SPML_PRECISION", "float32")


@pytest.fixture
def save(tmp_path):
    import torch

    from tests.features.checkpoints import save_backbone

    torch.manual_seed(0)
    return partial(save_backbone, folder=tmp_path)


@pytest.fixture
def pixels():
    return np.random.default_rng(0).integers(256, size=(3, 64, 64, 3), dtype=np.uint8)

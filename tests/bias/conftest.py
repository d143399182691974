import pytest

from spml_core.readers.reading import read_dataset
from tests.bias.scenes import captioned, scenes


@pytest.fixture
def store(workspace):
    return workspace.add("scenes", captioned(scenes()))


@pytest.fixture(scope="session")
def sample(real_data):
    folder = real_data / "coco-sample" / "annotations"
    return read_dataset(
        folder / "instances_train.json",
        test=folder / "instances_val.json",
        captions=folder / "captions.json",
        frequencies=folder / "frequencies.csv",
    )

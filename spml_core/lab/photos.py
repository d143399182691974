"""A dataset's photographs, fetched one at a time where it is a COCO download."""

from spml_core.datasets.dataset import Dataset
from spml_core.datasets.photos import Photo, open_photo
from spml_core.workspace.workspace import Workspace


def photo(workspace: Workspace, dataset: Dataset, row: int) -> Photo:
    return open_photo(dataset, row)

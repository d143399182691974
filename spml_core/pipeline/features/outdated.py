"""Noticing that photographs have been edited since their features were extracted."""

import shlex
from pathlib import Path

from spml_core.arrays import digest
from spml_core.errors import UserError
from spml_core.features.backbones import BACKBONES, Backbone, backbone_identity
from spml_core.text import counted, listed
from spml_core.workspace.features import FeatureSet, photo_stamps
from spml_core.workspace.fingerprints import edited_photographs
from spml_core.workspace.store import Store


def outdated(store: Store, record: FeatureSet) -> UserError | None:
    """What to tell the user, if these features no longer show the photographs."""
    if record.backbone is None or store.dataset.synthetic or store.dataset.preset:
        return None
    if edited := edited_photographs(store, record.key):
        what = f"{counted(len(edited), 'photograph')} ({listed(edited, 3)}) changed"
    elif edited is None and _stamps_differ(store, record):
        what = "Photographs were edited, or copied anew,"
    else:
        return None
    return UserError(
        f"{what} after the features {record.name} were extracted, which still show them as they "
        "were. Extract the features again; the earlier runs are kept.",
        command=_command(store, record),
    )


def extraction_key(store: Store, backbone: Backbone, resolution: int | None, pixels: object) -> str:
    return digest(store.key, backbone_identity(backbone), resolution, pixels)


def _command(store: Store, record: FeatureSet) -> str:
    words = "spml", "features", store.name, "--backbone", record.backbone, "--resolution"
    return f"`{shlex.join(map(str, [*words, record.resolution]))}`"


def _stamps_differ(store: Store, record: FeatureSet) -> bool:
    """Of the first release's features only the key tells, and it cannot tell an edit from a copy.

    So the workspace's own photographs, which are copied with it, are taken as unchanged.
    """
    dataset, backbone = store.dataset, BACKBONES.get(record.backbone or "")
    first = Path(dataset.photos[dataset.splits.rows[0]])
    if backbone is None or first.is_relative_to(store.database.home):
        return False
    stamps = photo_stamps(dataset, dataset.splits.rows)
    return all(stamps) and extraction_key(store, backbone, record.resolution, stamps) != record.key

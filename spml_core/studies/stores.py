"""Finding datasets by name. The demo is always among them."""

from pathlib import Path

from spml_core.datasets.demo import make_demo
from spml_core.errors import UserError, look_up
from spml_core.workspace.store import Store
from spml_core.workspace.workspace import Workspace

DEMO = "demo"


def dataset_names(workspace: Workspace) -> list[str]:
    return list(dict.fromkeys([DEMO, *workspace.stores()]))


def open_store(workspace: Workspace, name: str) -> Store:
    stores = workspace.stores()
    if name == DEMO and DEMO not in stores:
        return workspace.add(DEMO, make_demo())
    look_up("dataset", name, dict.fromkeys([DEMO, *stores]))
    return stores[name]


def check_not_an_input(workspace: Workspace, file: Path) -> None:
    """Refuse to replace a file that a dataset may have been read from.

    Test and side files are not recorded, so all count that lay in or beside its source by then.
    """
    for store in workspace.stores().values():
        if not Path(store.dataset.source).is_absolute():  # uploaded, or the demo
            continue
        source = Path(store.dataset.source).resolve()
        near = source in file.parents if source.is_dir() else source.parent == file.parent
        if file == source or (near and file.stat().st_mtime <= store.file.stat().st_mtime):
            raise UserError(
                f"{file} may be one of the files that {store.name!r} was added from, and those "
                "are only read. Write to another name, or delete it first."
            )

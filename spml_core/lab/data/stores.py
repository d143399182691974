"""Finding datasets by name. The demo is always among them."""

from spml_core.datasets.demo import make_demo
from spml_core.errors import look_up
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

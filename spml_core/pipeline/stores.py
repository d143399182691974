"""Finding datasets by name. The demo is always among them."""

from spml_core.errors import look_up
from spml_core.workspace.files import is_intact
from spml_core.workspace.store import Store
from spml_core.workspace.workspace import Workspace

DEMO = "demo"


def dataset_names(workspace: Workspace) -> list[str]:
    """A read-only workspace has the demo only if it was stored there."""
    return list(dict.fromkeys([DEMO] * (not workspace.database.read_only) + [*workspace.stores()]))


def open_store(workspace: Workspace, name: str) -> Store:
    stores = workspace.stores()
    if name == DEMO and not (DEMO in stores and is_intact(stores[DEMO].file)):
        from spml_core.datasets.demo import make_demo  # `spml list` answers sooner without Pillow

        return workspace.add(DEMO, make_demo())
    look_up("dataset", name, dict.fromkeys([DEMO, *stores]))
    return stores[name]

"""Removal, and its undoing. Rows are marked in one transaction, and no file moves."""

import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass
from sqlite3 import Connection, IntegrityError

import msgspec

from spml_core.errors import UserError
from spml_core.workspace.feature_cache import delete_unused
from spml_core.workspace.store import Address, Record, Store, kinds
from spml_core.workspace.workspace import Workspace, check_name


@dataclass(frozen=True)
class Removal:
    """What went together, and comes back together."""

    id: int
    dataset: str
    store: str  # its id, as several removed datasets may have one name
    whole: bool  # the dataset itself, and not only things made from it
    time: float
    counts: dict[str, int]  # by the records' nouns


def remove(store: Store, records: Sequence[Record] | None = None) -> Removal:
    """Move records to the trash with all that depends on them; by default the whole dataset."""
    with store.database.transaction() as connection:
        store.check_present()
        insert = "INSERT INTO removals (dataset, time) VALUES (?, ?)"
        id = connection.execute(insert, (store.id, time.time())).lastrowid
        if records is None:
            connection.execute("UPDATE datasets SET removal = ? WHERE id = ?", (id, store.id))
        else:
            connection.executemany(
                "UPDATE records SET removal = ? "
                "WHERE dataset = ? AND kind = ? AND key = ? AND removal = 0",
                [(id, store.id, *each.address) for each in with_dependants(store, records)],
            )
        return next(found for found in _removals(connection) if found.id == id)


def with_dependants(store: Store, records: Sequence[Record]) -> list[Record]:
    everything = [
        record for kind in kinds().values() for record in store.all(kind, any_version=True)
    ]
    going: set[Address] = set()
    more = {record.address for record in records}
    while more := more - going:
        going |= more
        more = {record.address for record in everything if more.intersection(record.sources())}
    return [record for record in everything if record.address in going]


def removals(workspace: Workspace) -> list[Removal]:
    """Newest first."""
    with workspace.database.connect() as connection:
        return _removals(connection)


def restore(workspace: Workspace, removal: Removal, name: str | None = None) -> None:
    """Bring it back with whatever it needs that was removed later, its dataset included."""
    check_name(name := name or removal.dataset)
    with workspace.database.transaction() as connection:
        if not connection.execute("SELECT 1 FROM removals WHERE id = ?", [removal.id]).fetchone():
            raise UserError(f"That part of {removal.dataset!r} is no longer in the trash.")
        try:
            revive = "UPDATE datasets SET removal = 0, name = ? WHERE id = ? AND removal"
            connection.execute(revive, (name, removal.store))
        except IntegrityError:
            raise UserError(
                f"Another dataset is called {name!r} now. Restore this one under a new name.",
                command="--as NAME",
            ) from None
        _restore_records(connection, removal.store, removal.id)
        connection.execute(
            "DELETE FROM removals WHERE id NOT IN "
            "(SELECT removal FROM datasets UNION SELECT removal FROM records)"
        )


def empty(workspace: Workspace) -> None:
    """Delete all that is in the trash. Files go first, so that a second try finishes the first."""
    stored = workspace.folder("datasets")
    with workspace.database.transaction() as connection:
        query = "SELECT dataset, kind || '-' || key FROM records GROUP BY 1, 2 HAVING min(removal)"
        going = {(dataset, stem) for dataset, stem in connection.execute(query)}
        for path in list(stored.glob("*/*")):
            if (path.parent.name, path.name.partition(".")[0]) in going:
                shutil.rmtree(path) if path.is_dir() else path.unlink()
        for (id,) in connection.execute("SELECT id FROM datasets WHERE removal"):
            shutil.rmtree(stored / id, ignore_errors=True)
        connection.execute("DELETE FROM records WHERE removal")
        connection.execute("DELETE FROM datasets WHERE removal")
        connection.execute("DELETE FROM removals")
    workspace.tidy()
    if not workspace.database.read("SELECT 1 FROM jobs WHERE state IN ('queued', 'running')"):
        delete_unused(workspace.database)


def _restore_records(connection: Connection, dataset: str, id: int) -> None:
    query = "SELECT rowid, * FROM records WHERE dataset = ? ORDER BY removal = ?, removal"
    rows = connection.execute(query, (dataset, id)).fetchall()
    live = {(row["kind"], row["key"]): row for row in rows if not row["removal"]}
    removed = {(row["kind"], row["key"]): row for row in rows if row["removal"]}
    waiting = {address for address, row in removed.items() if row["removal"] == id}
    while waiting:
        row = removed.pop(address := waiting.pop())
        if rival := live.get(address):
            # The same record again is not needed. Another, such as a newer fit, goes to the trash.
            connection.execute("DELETE FROM records WHERE rowid = ?", [rival["rowid"]])
        connection.execute("UPDATE records SET removal = 0 WHERE rowid = ?", [row["rowid"]])
        if rival and rival["body"] != row["body"]:
            values = dataset, *address, rival["body"], id, rival["version"]
            connection.execute("INSERT INTO records VALUES (?, ?, ?, ?, ?, ?)", values)
        sources = msgspec.json.decode(row["body"], type=kinds()[row["kind"]]).sources()
        waiting |= {source for source in sources if source in removed and source not in live}


def _removals(connection: Connection) -> list[Removal]:
    found, nouns = [], {name: kind.noun for name, kind in kinds().items() if kind.noun}
    for id, dataset, name, whole, when in connection.execute(
        "SELECT removals.id, dataset, name, removal = removals.id, time FROM removals "
        "JOIN datasets ON datasets.id = dataset ORDER BY removals.id DESC"
    ).fetchall():
        query = "SELECT kind, count(*) FROM records WHERE dataset = ? AND removal = ? GROUP BY kind"
        counts = connection.execute(query, (dataset, 0 if whole else id))
        named = {nouns[kind]: count for kind, count in counts if kind in nouns}
        found.append(Removal(id, name, dataset, bool(whole), when, named))
    return found

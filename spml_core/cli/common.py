"""Options and output that the commands share."""

import os
import sys
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
import pandas as pd
import typer
from rich.console import Console

from spml_core.datasets.parsing.loader import exists
from spml_core.errors import UserError
from spml_core.plugins import Plugin
from spml_core.studies.stores import check_not_an_input, open_store
from spml_core.text import Item, as_list
from spml_core.workspace.store import Store
from spml_core.workspace.workspace import Workspace
from spml_core.writing import write_whole

Name = Annotated[str, typer.Argument(help="The dataset. `demo` is always there.")]
Json = Annotated[bool, typer.Option("--json", help="Print only JSON.")]
PluginFile = Annotated[
    Path | None, typer.Option("--plugin", help="A Python file with your own LOSSES or BIASES.")
]

# Markup is off, so that users' text stays text.
stderr = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def store_named(name: str) -> Store:
    return open_store(Workspace(), name)


def read_plugin(path: Path | None) -> Plugin | None:
    return Plugin.read(path) if path else None


def comma_list(option: str, text: str, kind: type[Item]) -> list[Item]:
    if not (items := as_list(option, text, kind)):
        raise UserError(f"{option} is empty. Give one value, or several separated by commas.")
    return items


def print_json(value: object) -> None:
    """NaN becomes null, and a DataFrame a list of rows."""

    def plain(item: Any) -> Any:
        if isinstance(item, pd.DataFrame):
            return item.to_dict("records")
        return item.tolist() if isinstance(item, np.generic | np.ndarray) else str(item)

    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(value, enc_hook=plain)) + b"\n")


def print_table(table: pd.DataFrame, decimals: int = 2) -> None:
    print(table.to_string(index=False, na_rep="-", float_format=f"{{:.{decimals}f}}".format))


def full_path(path: str | Path) -> Path:
    """With `~` and links resolved. Unlike pathlib's methods, these never raise."""
    return Path(os.path.realpath(os.path.expanduser(path)))  # noqa: PTH111


def write_file(path: Path, content: str | bytes) -> None:
    target = full_path(path)
    if exists(target):
        if not target.is_file():  # a rename would put a file in the place of a pipe or device
            raise UserError(f"{path} is a folder, pipe or device. Name a file to write.")
        check_not_an_input(Workspace(), target)
    with write_whole(target) as file:
        file.write(content.encode() if isinstance(content, str) else content)
    stderr.print(f"Wrote {path}")

"""What users and their programs can reach, in a form that can be recorded and compared."""

import inspect
import io
import json
import shlex
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import typer

from spml_core import Lab, Loss
from spml_core.cli import main


def command(line):
    """Run `spml LINE` in this process. Gives its JSON, and the content of the files it wrote."""
    status, out, err = run(line)
    assert status == 0, f"spml {line}: {err}"
    arguments = shlex.split(line)
    written = {name: _content(Path(name)) for name in arguments if name.startswith("out")}
    return written | ({"json": json.loads(out)} if "--json" in arguments else {})


def refusal(line):
    """The one line with which `spml LINE` is refused."""
    status, _, err = run(line)
    assert status == 2, f"spml {line}: {err}"
    return err.splitlines()[-1]


def run(line):
    """The exit status, stdout and stderr."""
    out, err, status = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO(), 0
    arguments = patch.object(sys, "argv", ["spml", *shlex.split(line)])
    with arguments, redirect_stdout(out), redirect_stderr(err):
        try:
            main.main()
        except SystemExit as end:
            status = end.code or 0
    out.flush()
    return status, out.buffer.getvalue().decode(), err.getvalue()


def call(expression):
    """Evaluate a call on `lab`, as a user's script would."""
    result = eval(expression, {"lab": Lab(), "Lab": Lab})
    return _columns(result) if isinstance(result, pd.DataFrame) else result


def commands(group=None, prefix="spml"):
    """Each command's arguments in order, and for each of its flags whether it takes a value."""
    group = group or typer.main.get_command(main.application(*main.MODULES))
    arguments = [each for each in group.params if each.param_type_name == "argument"]
    options = [each for each in group.params if each.param_type_name == "option"]
    found = {
        prefix: {
            "arguments": len(arguments),
            "required": sum(each.required for each in group.params),
            "flags": {flag: not each.is_flag for each in options for flag in each.opts},
        }
    }
    for name, member in getattr(group, "commands", {}).items():
        found |= commands(member, f"{prefix} {name}")
    return found


def signatures():
    """For `Lab`, its calls and `Loss`: each parameter's name, kind and default."""
    calls = {name: getattr(Lab, name) for name in dir(Lab) if not name.startswith("_")}
    return {
        name: [
            [each.name, each.kind.name, _default(each)]
            for each in inspect.signature(function).parameters.values()
        ]
        for name, function in (calls | {"Lab": Lab, "Loss": Loss}).items()
        if callable(function)
    }


def _default(parameter):
    if parameter.default is parameter.empty and parameter.kind is not parameter.VAR_KEYWORD:
        return "required"
    return repr(list(given) if isinstance(given := parameter.default, tuple) else given)


def _columns(table):
    named = table if table.index.name is None else table.reset_index()
    return json.loads(named.to_json(orient="records"))


def _content(path):
    if path.is_dir():
        return {file.name: _content(file) for file in sorted(path.iterdir())}
    match path.suffix:
        case ".csv":
            return _columns(pd.read_csv(path))
        case ".json":
            return json.loads(path.read_text())
        case ".npy":
            return np.load(path).tolist()
        case ".npz":
            with np.load(path) as file:
                arrays = {name: file[name].tolist() for name in file.files}
            return arrays | {"record": json.loads(arrays["record"])}
    return path.read_text()

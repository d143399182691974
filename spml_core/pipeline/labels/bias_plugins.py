"""A plugin's BIASES as rules, with what they return checked."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from inspect import getdoc
from typing import Any

import numpy as np

from spml_core.arrays import Floats
from spml_core.bias.pairs import Pairs
from spml_core.bias.rules import RESERVED, BiasRule
from spml_core.errors import UserError
from spml_core.plugins import Plugin
from spml_core.workspace.workspace import check_name


def plugin_rules(plugin: Plugin) -> dict[str, BiasRule]:
    rules = {}
    for name, function in plugin.table("BIASES").items():
        check_name(name)
        if name in RESERVED:
            raise UserError(f"In {plugin.file_name}, the name {name!r} is taken. Choose another.")
        if not callable(function):
            raise UserError(f"In {plugin.file_name}, BIASES[{name!r}] must be a function.")
        weigh = partial(_weigh, plugin, name, function)
        weigh.__doc__ = getdoc(function) or f"Your own bias, from {plugin.file_name}."
        rules[name] = BiasRule(weigh, ("plugin",))
    return rules


def _weigh(plugin: Plugin, name: str, function: Callable[[Pairs], Any], pairs: Pairs) -> Floats:
    with plugin.blamed(), np.errstate(all="ignore"):
        # A copy, so that the function is free to change the table's arrays.
        weights = np.asarray(function(deepcopy(pairs)), dtype=float)
    culprit = f"In {plugin.file_name}, the bias {name!r}"
    if weights.shape != (len(pairs),):
        raise UserError(
            f"{culprit} must return one weight for each of the {len(pairs):,} entries, "
            f"not an array of shape {weights.shape}."
        )
    if (weights < 0).any() or not np.isfinite(pairs.sum_by_image(weights)).all():
        raise UserError(
            f"{culprit} returned negative, infinite or NaN weights. Return finite weights of 0 or "
            "more, and mind that a column is NaN where the dataset cannot fill it."
        )
    return weights

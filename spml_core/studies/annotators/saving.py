"""Saving a fit to people's choices as a dataset's `fitted` bias."""

from collections import defaultdict
from dataclasses import replace
from itertools import compress

import msgspec
import numpy as np

from spml_core.arrays import Bools
from spml_core.bias.vocabulary import usual_name
from spml_core.datasets.dataset import Dataset
from spml_core.errors import UserError
from spml_core.pipeline.labels import evidence
from spml_core.pipeline.labels.evidence import IN_USE, Fit
from spml_core.readers.parsing.values import base_name
from spml_core.studies.annotators.people import People
from spml_core.text import listed
from spml_core.workspace import trash
from spml_core.workspace.store import Store


def save_fit(people: People, target: Store) -> Fit:
    """Make a fit to these people the `fitted` bias of `target`, without its test images.

    The fit that it replaces goes to the trash.
    """
    source, pairs = people.store, people.pairs
    if people.proxy and not evidence.can_fit_captions(source):
        raise UserError(
            f"{source.name} has too few captions outside its test split for a fit. "
            "Add more, or fit to another dataset."
        )
    index = {usual_name(name): label for label, name in enumerate(pairs.classes)}
    if missing := [name for name in target.dataset.classes if usual_name(name) not in index]:
        raise UserError(
            f"A fit from {source.name} cannot serve {target.name}, which has other classes: "
            f"{listed(missing)}. Fit to a dataset with the same classes."
        )
    images = evidence.outside_test(source) & people.choosing
    shared = images & _among_test_images(source.dataset, target.dataset) & (source != target)
    fit = evidence.fit_to(pairs, people.answers, images & ~shared, people.source)
    f = tuple(fit.choice.frequencies[index[usual_name(name)]] for name in target.dataset.classes)
    choice = replace(fit.choice, frequencies=f)
    fit = msgspec.structs.replace(fit, choice=choice, left_out=int(shared.sum()))
    if (earlier := target.get(Fit, IN_USE)) and earlier != fit:
        trash.remove(target, [earlier])
    return target.put(fit)


def _among_test_images(source: Dataset, target: Dataset) -> Bools:
    """(N,) the images of `source` that are test images of `target`.

    Unrelated datasets share ids and file names by chance, so the content has to agree as well.
    """

    def names(dataset: Dataset, row: int) -> tuple[str, str]:
        return dataset.image_ids[row], base_name(dataset.file_names[row])

    def classes(dataset: Dataset, row: int) -> set[str]:
        return {usual_name(name) for name in compress(dataset.classes, dataset.labels.present[row])}

    def alike(row: int, other: int) -> bool:
        ours, theirs = classes(source, row), classes(target, other)
        same_size = (source.sizes[row] == target.sizes[other]).all()
        return ours == theirs or bool(same_size and ours & theirs)

    tested = defaultdict(list)
    for other in target.splits.test.tolist():
        for name in names(target, other):
            tested[name].append(other)
    return np.array(
        [
            any(alike(row, other) for name in names(source, row) for other in tested.get(name, ()))
            for row in range(len(source))
        ]
    )

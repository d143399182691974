"""Joining parts into one Dataset: classes by name, and splits from the subsets."""

import unicodedata
import zlib
from collections import Counter
from collections.abc import Sequence
from itertools import chain, combinations

import numpy as np

from spml_core.arrays import Bools, Floats, Ints
from spml_core.datasets.dataset import Boxes, Dataset, Splits
from spml_core.datasets.splits import by_id_as_text, hold_out, make_splits
from spml_core.errors import UserError
from spml_core.labels import Labels
from spml_core.readers import limits
from spml_core.readers.parsing.loader import Loader
from spml_core.readers.parts.part import Part
from spml_core.text import listed


def distinct_subsets(loader: Loader, parts: Sequence[Part]) -> list[Part]:
    """Leave out subsets without labels and those that repeat another, and report overlaps."""
    labelled = [part for part in parts if len(part.label)]
    if not labelled:
        raise UserError(f"{parts[0].name} has no annotations. Export it again with its labels.")
    loader.count(
        [part.name for part in parts if not len(part.label)], "subset", "without labels left out"
    )
    images = [_identities(part) for part in labelled if len(labelled) > 1]
    repeats = set()
    for first, second in combinations(range(len(labelled)), 2):
        both = f"{labelled[first].name} and {labelled[second].name}"
        if first in repeats or second in repeats:
            continue
        if images[first] == images[second]:
            repeats.add(second)
            loader.note(f"{both} name the same images, so they are one subset.")
        else:
            shared = len(images[first] & images[second])
            loader.count(shared, "image", f"in both {both}, which makes held-out scores too high")
    return [part for place, part in enumerate(labelled) if place not in repeats]


def without_classes(loader: Loader, parts: Sequence[Part], names: Sequence[str]) -> list[Part]:
    """The user's word for no class, or classes that are not wanted, in any letter case."""
    unwanted, kept = {name.casefold() for name in names}, []
    for part in parts:
        out = np.array([name.casefold() in unwanted for name in part.classes], bool)
        kept.append(part.with_labels(~out[part.label]) if out.any() else part)
    found = {name for part in parts for name in part.classes if name.casefold() in unwanted}
    loader.count(sorted(found), "class", "ignored")
    for part in kept:  # so that they are not reported as unused too
        part.classes = ["" if name in found else name for name in part.classes]
    return kept


def settle_unlisted(loader: Loader, parts: Sequence[Part], complete: bool | None) -> None:
    """One label in every training image means single positives, unless the user knows better.

    Beside training images with several labels, a small subset with one in each is only chance.
    """
    for part in parts:
        if complete is not None:
            part.unlisted = "absent" if complete else "unknown"
        elif part.unlisted == "either":
            is_chance = parts[0].unlisted == "absent" and _single_by_chance(part, parts[0])
            part.unlisted = "absent" if is_chance else "unknown"
        elif (
            part is parts[0]
            and part.xywh is None
            and part.unlisted == "absent"
            and _share_of_single(part) > 0.9
        ):
            loader.note(
                "Nearly every image has one label. If the other classes were not checked, add the "
                "dataset with unlisted classes as unknown.",
                "mapping",
                "--incomplete",
            )
    if partly := [part for part in parts if part.unlisted == "unknown"]:
        where = f" of {listed([part.name for part in partly])}" * (len(partly) < len(parts))
        is_single = not any(len(part.absent) for part in partly)
        loader.note(
            f"A class that an image{where} is not labelled with is unknown, not absent"
            f"{': these are single positives' * is_single}. If every class was checked, add the "
            "dataset with unlisted classes as absent.",
            "mapping",
            "--complete",
        )


def _share_of_single(part: Part) -> float:
    counts = np.bincount(part.image)
    return float(((counts == 1).sum() + 1) / (np.count_nonzero(counts) + 2))


def _single_by_chance(part: Part, train: Part) -> bool:
    images = len(np.unique(part.image))
    return images < 5 or _share_of_single(train) ** images > 0.001


def assemble(loader: Loader, full: Sequence[Part], single: Part | None = None) -> Dataset:
    """`full` is in the order train, (val), test. `single` has the images beyond a pilot."""
    parts = [*full, single] if single else list(full)
    classes, columns = _join_classes(loader, parts)
    counts = [len(part.image_ids) for part in parts]
    if sum(counts) * len(classes) > limits.LABEL_CELLS:
        raise UserError(
            f"{sum(counts):,} images by {len(classes):,} classes is over the limit of "
            f"{limits.LABEL_CELLS:,} cells. Leave out some images or classes."
        )
    starts = np.cumsum([0, *counts])
    image = np.concatenate([part.image + start for part, start in zip(full, starts, strict=False)])
    label = np.concatenate(
        [column[part.label] for part, column in zip(full, columns, strict=False)]
    )
    present = np.zeros((sum(counts), len(classes)), dtype=bool)
    present[image, label] = True
    part_of = np.repeat(np.arange(len(parts)), counts)
    absent = np.zeros_like(present)
    for part, start, column in zip(full, starts, columns, strict=False):
        _mark_absent(absent[start : start + len(part.image_ids)], part, column)
    labels = Labels(present, absent & ~present)
    image_ids = tuple(chain.from_iterable(part.image_ids for part in parts))
    _note_label_counts(loader, labels[part_of < len(full)])
    in_split = present.any(axis=1) | (part_of == len(full))
    rows = [np.flatnonzero(in_split & (part_of == place)) for place in range(len(parts))]
    return Dataset(
        classes=classes,
        image_ids=image_ids,
        file_names=tuple(chain.from_iterable(part.file_names for part in parts)),
        photos=tuple(chain.from_iterable(part.photos for part in parts)),
        sizes=np.concatenate([part.sizes for part in parts]),
        part=part_of,
        labels=labels,
        splits=_pilot_splits(image_ids, rows) if single else _splits(image_ids, rows),
        boxes=_join_boxes(loader, full, image, label),
    )


def _mark_absent(absent: Bools, part: Part, columns: Ints) -> None:
    absent[:] = part.unlisted == "absent"
    absent[part.unknown[part.unknown[:, 1] < 0, 0]] = False
    for pairs, is_absent in ((part.unknown, False), (part.absent, True)):
        image, label = pairs[pairs[:, 1] >= 0].T
        kept = columns[label] >= 0
        absent[image[kept], columns[label[kept]]] = is_absent


def _identities(part: Part) -> set[object]:
    """Without photographs, two files' 1.jpg are the same image only if labelled alike."""
    marks = np.array([zlib.crc32(name.encode()) for name in part.classes], float)[part.label]
    if part.xywh is not None:
        marks += part.xywh.sum(axis=1)
    sums = np.bincount(part.image, marks, len(part.image_ids)).round(1).tolist()
    return {
        photo or (name, total)
        for photo, name, total in zip(part.photos, part.file_names, sums, strict=True)
    }


def _unify_spellings(loader: Loader, parts: Sequence[Part]) -> None:
    """Where nothing declares the classes, Cat is a slip for cat. K and k may well be two."""
    typed = [part for part in parts if not part.declared]
    uses = Counter[str]()
    for part in typed:
        for name, count in zip(part.classes, np.bincount(part.label).tolist(), strict=False):
            uses[name] += count
    uses = +uses

    def plain(name: str) -> str:
        return unicodedata.normalize("NFKC", name).casefold().removesuffix(".")

    usual = {plain(name): name for name in sorted(uses, key=lambda name: (uses[name], name))}
    names = dict.fromkeys(name for part in typed for name in part.classes if len(name) > 1)
    slips = {name: usual.get(plain(name), name) for name in names}
    changes = [f"{name} as {meant}" for name, meant in slips.items() if name != meant]
    loader.count(changes, "class name", "read in the commoner spelling")
    for part in typed:
        part.classes = [slips.get(name, name) for name in part.classes]


def _join_classes(loader: Loader, parts: Sequence[Part]) -> tuple[tuple[str, ...], list[Ints]]:
    """The classes that have a label, and where each part's classes are among them."""
    _unify_spellings(loader, parts)
    used = {part.classes[index] for part in parts for index in np.unique(part.label)}
    if len(used) > limits.CLASSES:
        raise UserError(
            f"There are {len(used):,} classes, and the limit is {limits.CLASSES:,}. "
            "Check that the right column holds the class, or merge the rare ones."
        )
    typed = sorted({name for part in parts if not part.declared for name in part.classes})
    declared = dict.fromkeys(
        [*(n for part in parts if part.declared for n in part.classes), *typed]
    )
    classes = tuple(name for name in declared if name in used)
    loader.count(
        [name for name in declared if name and name not in used],
        "class",
        "without any label dropped",
    )
    for part in (part for part in parts if part.declared):
        names = Counter(part.classes[index] for index in np.unique(part.label))
        merged = [name for name, count in names.items() if count > 1]
        loader.count(merged, "class", "declared under several ids and merged by name")
    spellings = Counter(name.casefold() for name in classes)
    alike = [name for name in classes if spellings[name.casefold()] > 1]
    loader.count(alike, "class", "kept apart though they differ only in letter case")
    if any(_ids_differ(first, second) for first, second in combinations(parts, 2)):
        loader.note("Category ids differ between the files; classes were matched by name.")
    for part in parts[1:]:
        if not set(part.classes) & set(parts[0].classes) & used:
            raise UserError(
                f"{parts[0].name} and {part.name} have no class name in common. "
                "Check that they belong together, and name their classes alike."
            )
    place = {name: index for index, name in enumerate(classes)}
    return classes, [np.array([place.get(name, -1) for name in part.classes]) for part in parts]


def _ids_differ(first: Part, second: Part) -> bool:
    ours, theirs = ({name: key for key, name in part.class_ids.items()} for part in (first, second))
    return any(ours[name] != theirs[name] for name in ours.keys() & theirs.keys())


def _join_boxes(loader: Loader, parts: Sequence[Part], image: Ints, label: Ints) -> Boxes | None:
    order = np.argsort(image, kind="stable")

    def joined(what: str, arrays: list[Floats | None]) -> Floats | None:
        present = [array for array in arrays if array is not None]
        if 0 < len(present) < len(arrays):
            loader.note(f"Only some of the files have {what}, so none are used.")
        return np.concatenate(present)[order] if len(present) == len(arrays) else None

    xywh = joined("boxes", [part.xywh for part in parts])
    if xywh is None:
        return None
    mask_area = joined("masks", [part.mask_area for part in parts])
    return Boxes(image[order], label[order], xywh, mask_area)


def _note_label_counts(loader: Loader, labels: Labels) -> None:
    per_image = labels.present.sum(axis=1)
    loader.count(int((per_image == 0).sum()), "image", "without a label, in no split")
    if per_image.max() == 1 and labels.fully_labelled.all():
        loader.note("No image has more than one class, so no bias has anything to leave out.")


def _splits(image_ids: Sequence[str], rows: Sequence[Ints]) -> Splits:
    val = rows[1] if len(rows) == 3 else None
    return make_splits(image_ids, rows[0], val, rows[-1] if len(rows) > 1 else None)


def _pilot_splits(image_ids: Sequence[str], rows: Sequence[Ints]) -> Splits:
    """The pilot's last subset is the test split; a pilot in one piece is halved."""
    *pilot, train = rows
    if len(pilot) == 1:
        pilot = list(hold_out(by_id_as_text(pilot[0], image_ids), 0.5))
    return make_splits(image_ids, train, np.concatenate(pilot[:-1]), pilot[-1])

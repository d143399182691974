"""Which state each mark in a table stands for, and the questions that this leaves."""

from collections.abc import Collection, Mapping

from spml_core.errors import UserError
from spml_core.readers.parsing.marks import ABSENT, EMPTY, KNOWN, PRESENT, UNSURE, mark
from spml_core.readers.parsing.tables import Column
from spml_core.readers.parsing.values import as_number
from spml_core.readers.parts.choices import Choices, Doubt

_MOST_VALUES = 100


def holds_marks(column: Column, choices: Choices) -> bool:
    """Whether most of its filled cells say present, absent or unknown."""
    if len(column.values) > _MOST_VALUES:
        return False
    said = set(map(mark, choices.absent + choices.unknown))
    filled = {cell: count for cell, count in column.counts.items() if mark(cell) != EMPTY}
    if len(filled) <= 3 and any(mark(cell) in said - KNOWN for cell in filled):
        return True
    if len(filled) == 2 and any(mark(cell) in ABSENT for cell in filled):  # such as sí and no
        return True
    known = sum(count for cell, count in filled.items() if mark(cell) in KNOWN | said)
    return 2 * known >= sum(filled.values())


def propose_states(
    marks: Mapping[str, Collection[str]], choices: Choices
) -> tuple[dict[str, str], list[Doubt]]:
    """The state that each mark stands for. `marks` has those of each column, by its name."""
    absent, unknown = (set(map(mark, given)) for given in (choices.absent, choices.unknown))
    if both := sorted(absent & unknown):
        raise UserError(
            f"{both[0]!r} cannot mean both absent and unknown.", command="--absent, --unknown"
        )
    seen = {each for column in marks.values() for each in column}
    states = dict.fromkeys(PRESENT, "present") | dict.fromkeys(ABSENT, "absent")
    states |= dict.fromkeys(UNSURE, "unknown")
    states |= dict.fromkeys(absent, "absent") | dict.fromkeys(unknown, "unknown")
    negatives = {each for each in seen if states.get(each) == "absent"} - {EMPTY}
    unsaid, doubts = seen - absent - unknown, []

    def column_with(value: str) -> str:
        return next(name for name, column in marks.items() if value in column)

    def ask(value: str, where: str, **readings: Choices) -> None:
        readings = {
            "absent": Choices(absent=(value,)),
            "unknown": Choices(unknown=(value,)),
        } | readings
        doubts.append(Doubt(f"What does {where} mean?", readings))

    if "-1" in unsaid:
        states["-1"] = "unknown" if negatives else "absent"
        if negatives or EMPTY in unsaid:
            voc = {"absent, and 0 is unknown": Choices(absent=("-1",), unknown=("0",))}
            both_ways = {"absent": Choices(absent=("-1", "0"))} | voc if "0" in unsaid else {}
            ask("-1", f"-1, as under {column_with('-1')!r},", **both_ways)
    elif "-1" in absent and "0" in unsaid:
        ask("0", "0 beside -1")
    if EMPTY in unsaid:
        states[EMPTY] = "absent"
        if any(
            EMPTY in column and {*column} & (negatives | {"-1"} - unknown)
            for column in marks.values()
        ):
            ask(EMPTY, "an empty cell")
    odd = sorted(seen - states.keys())
    is_alone = len(odd) == 1 and not seen & PRESENT
    for value in odd:
        states[value] = "present"
        is_count = as_number(value) > 0 and "0" in absent
        is_the_other = is_alone and (absent | unknown) & seen - {EMPTY}
        if not (is_count or is_the_other) and len(doubts) < 4:
            name = column_with(value)
            could_be = (as_number(value) > 0 and "0" in negatives) or (negatives and is_alone)
            more = {"present": Choices(absent=tuple(sorted(negatives)))} if could_be else {}
            if name != choices.value_column:
                more[f"{name!r} is not used"] = Choices(ignore=(name,))
            ask(value, f"{value!r} under {name!r}", **more)
    return {each: states[each] for each in sorted(seen)}, doubts

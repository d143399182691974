"""The mapping: which column of a table says what."""

from dataclasses import dataclass, field

from spml_core.readers.formats.tabular.split_column import Split
from spml_core.readers.parsing.tables import Column
from spml_core.readers.parts.choices import NONE, Choices
from spml_core.text import counted, listed


@dataclass
class ColumnMapping:
    image: Column
    labels: list[Column] = field(default_factory=list)  # whose cells name classes
    classes: list[tuple[str, Column]] = field(default_factory=list)  # or a column for each class
    value: Column | None = None  # says whether its row's class is present
    split: Split | None = None
    annotator: Column | None = None
    separators: tuple[str, ...] = ()
    vector: tuple[str, ...] = ()  # the classes for which each cell of `labels` holds a mark
    states: dict[str, str] = field(default_factory=dict)  # what each mark stands for
    unused: list[Column] = field(default_factory=list)

    def describe(self) -> str:
        parts = [f"the image from {_called(self.image)}"]
        if self.classes:
            parts.append(f"a class from each of {counted(len(self.classes), 'column')}")
        elif self.vector:
            parts.append(f"a value for each class from {_called(self.labels[0])}")
        else:
            between = " or ".join(map(repr, self.separators))
            how = f", separated by {between}" if between else ""
            parts.append(f"labels from {listed(list(map(_called, self.labels)))}{how}")
        if self.value:
            parts.append(f"whether each is present from {_called(self.value)}")
        for state in ("present", "absent", "unknown") if self.has_marks else ():
            if marks := [each for each, meant in self.states.items() if meant == state]:
                parts.append(f"{listed(marks)} as {state}")
        parts.append(self.split.describe() if self.split else "no split column")
        unused = listed([column.name for column in self.unused], 30) or "none"
        return f"{'; '.join(parts)}. Unused columns: {unused}"

    @property
    def has_marks(self) -> bool:
        return bool(self.classes or self.value or self.vector or self.states.keys() - {"1"})

    def as_choices(self, said: Choices) -> Choices:
        def meaning(state: str) -> tuple[str, ...]:
            return tuple(each for each, meant in self.states.items() if meant == state)

        return Choices(
            image_column=self.image.name,
            label_column=tuple(column.name for column in self.labels) or (NONE,),
            value_column=self.value.name if self.value else "",
            split_column=self.split.column.name if self.split else "",
            test_value=said.test_value,
            separator=self.separators,
            absent=meaning("absent"),
            unknown=meaning("unknown"),
            ignore=tuple(column.name for column in self.unused),
            complete=said.complete,
        )


def _called(column: Column) -> str:
    return repr(column.name) if column.name == column.heading else f"column {column.name}"

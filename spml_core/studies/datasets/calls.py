"""`Lab`'s calls on datasets."""

from pathlib import Path

from spml_core.studies.base import Calls
from spml_core.studies.datasets import catalogue
from spml_core.studies.stores import dataset_names


class DatasetCalls(Calls):
    def datasets(self) -> list[str]:
        """The datasets' names. `demo` is always among them."""
        return dataset_names(self._workspace)

    def add(
        self,
        name: str,
        path: str | Path,
        *,
        test: str | Path | None = None,
        images: str | Path | None = None,
        captions: str | Path | None = None,
        spotting: str | Path | None = None,
        frequencies: str | Path | None = None,
    ) -> list[str]:
        """Add a dataset in any known format, as `spml add` does, and return its import report."""
        store = catalogue.add_dataset(
            self._workspace,
            name,
            Path(path),
            test=_path(test),
            images=_path(images),
            captions=_path(captions),
            spotting=_path(spotting),
            frequencies=_path(frequencies),
        )
        return list(store.dataset.warnings)


def _path(path: str | Path | None) -> Path | None:
    return None if path is None else Path(path)

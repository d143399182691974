"""`Lab`'s calls on datasets."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

import pandas as pd

from spml_core.api.base import Calls
from spml_core.pipeline.datasets import catalogue, downloads, relocation, uploads
from spml_core.pipeline.datasets.downloads import DownloadPlan, Downloads
from spml_core.pipeline.datasets.preview import Preview, preview
from spml_core.pipeline.datasets.summary import LISTED, Summary, list_datasets, summarise
from spml_core.pipeline.stores import dataset_names
from spml_core.readers.parts.choices import ReadOptions
from spml_core.readers.reading import Where


class DatasetCalls(Calls):
    def datasets(self) -> list[str]:
        """The datasets' names. `demo` is always among them."""
        return dataset_names(self._workspace)

    def dataset_table(self) -> pd.DataFrame:
        """A row for each dataset, as `spml list` prints it."""
        return pd.DataFrame(list_datasets(self._workspace), columns=LISTED)

    def summary(self, name: str) -> Summary:
        """What a dataset holds, with its import report."""
        return summarise(self._store(name))

    def add(
        self,
        name: str,
        path: Where,
        *,
        test: Where | None = None,
        images: Where | None = None,
        captions: Where | Sequence[Where] | None = None,
        spotting: Where | None = None,
        frequencies: Where | None = None,
        single_positives: Where | None = None,
        within: Path | None = None,
        **how: Unpack[ReadOptions],
    ) -> list[str]:
        """Add a dataset in any known format, as `spml add` does, and return its import report.

        `how` takes that command's options, like `label_column`. Nothing outside `within` is read.
        """
        store = catalogue.add_dataset(
            *(self._workspace, name, Path(path)),
            test=test,
            images=images,
            captions=captions,
            spotting=spotting,
            frequencies=frequencies,
            single_positives=single_positives,
            within=within,
            **how,
        )
        return list(store.dataset.warnings)

    def add_uploads(
        self,
        name: str,
        annotations: Sequence[uploads.Upload],
        extras: Mapping[str, Sequence[uploads.Upload]],
        image_folder: Path | None = None,
        **how: Unpack[ReadOptions],
    ) -> Summary:
        """As `add`, from files in memory. `extras` holds those for options such as `test`."""
        uploads.add_uploaded(self._workspace, name, annotations, extras, image_folder, **how)
        return self.summary(name)

    def preview(self, path: Where, **options: Any) -> Preview:
        """What `add` would make of a path with these options, or its questions. Stores nothing."""
        with self._workspace.importing() as folder:
            return preview(Path(path), folder, **options)

    def preview_uploads(
        self,
        annotations: Sequence[uploads.Upload],
        extras: Mapping[str, Sequence[uploads.Upload]],
        image_folder: Path | None = None,
        **how: Unpack[ReadOptions],
    ) -> Preview:
        saved = uploads.saved_uploads(self._workspace, annotations, extras, image_folder)
        with saved as (folder, path, options):
            return preview(path, folder, **options, **how)

    def free_name(self, file_name: str) -> str:
        """A name for a new dataset, after a file or folder."""
        return catalogue.suggest_name(self._workspace, file_name)

    def relocate(self, name: str, images: Where, *, within: Path | None = None) -> Summary:
        """Look for a dataset's photographs in another folder. Its results are kept."""
        relocation.relocate(self._workspace, self._store(name), Path(images), within)
        return self.summary(name)

    def downloads(self, *, mirror: str | None = None) -> Downloads:
        """What each COCO preset still needs. `mirror` is used from now on; '' undoes that."""
        if mirror is not None:
            downloads.set_mirror(self._workspace, mirror)
        return downloads.survey(self._workspace)

    def plan_download(self, preset: str, *, annotations_only: bool = False) -> DownloadPlan:
        return downloads.plan_download(self._workspace, preset, annotations_only)

    def download(
        self, preset: str, *, annotations_only: bool = False, mirror: str | None = None
    ) -> Summary:
        """Download COCO, and add it under the preset's name."""
        plan = self.plan_download(preset, annotations_only=annotations_only)
        self.downloads(mirror=mirror)
        self._carry_out(plan)
        return self.summary(preset)

"""The job that scores new photographs. Batches are kept as they finish, so that it resumes."""

import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from spml_core.arrays import digest
from spml_core.errors import UserError
from spml_core.features.backbones import find_backbone
from spml_core.jobs.context import Context
from spml_core.jobs.tasks import Task
from spml_core.readers.photo_files import file_stamp
from spml_core.tagging.scorer import Scorer, batches
from spml_core.text import byte_size, counted
from spml_core.workspace.features import FeatureSet
from spml_core.workspace.files import save_arrays
from spml_core.workspace.runs import Run, run_weights
from spml_core.workspace.store import Store

KEPT_SECONDS = 7 * 86_400  # of scores and uploads, which only save time


class Predict(Task, frozen=True, kw_only=True, tag="predict"):
    lane = "data"

    key: str  # of the run
    files: tuple[str, ...]

    def run(self, context: Context) -> None:
        store = context.store
        run = store.require(Run, self.key)
        scorer, done = scorer_of(store, run), 0

        def downloading(got: int, size: int) -> None:
            context.say(f"Downloading {scorer.backbone}: {byte_size(got)} of {byte_size(size)}")

        for old in scratch(store).iterdir():
            with suppress(OSError):
                if old.stat().st_mtime < time.time() - KEPT_SECONDS and str(old) not in self.files:
                    old.unlink()
        context.say(f"Loading {scorer.backbone}")
        for file, photos in score_files(store, run, self.files):
            if not file.exists():
                save_arrays(file, scorer.score(photos, downloading))
            done += len(photos)
            photographs = counted(len(self.files), "photograph")
            context.report(done / len(self.files), f"{done:,} of {photographs}")


def scorer_of(store: Store, run: Run) -> Scorer:
    features, weights = store.require(FeatureSet, run.spec.study.features), run_weights(store, run)
    if not (features.backbone and features.resolution):
        raise UserError(
            f"The run {run.key} was trained on imported features ({features.name}), which cannot "
            "be made for new photographs. Train on a backbone's features.",
            command="--features dinov2-small",
        )
    backbone = find_backbone(features.backbone)
    return Scorer(
        backbone.source or backbone.name, features.resolution, run.spec.method.model, weights
    )


def scratch(store: Store) -> Path:
    (folder := store.folder / "predictions").mkdir(exist_ok=True)
    return folder


def score_files(store: Store, run: Run, files: Sequence[str]) -> list[tuple[Path, Sequence[str]]]:
    """Each batch, and where its scores lie. An edited photograph changes that place."""
    folder, trained = scratch(store), file_stamp(str(store.path(run)))
    return [
        (folder / f"{digest(run.key, trained, photos, [*map(file_stamp, photos)])}.npz", photos)
        for photos in batches(files)
    ]

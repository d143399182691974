"""A trained model by itself: it tags photographs, and travels as one file with no workspace."""

import io
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Self
from zipfile import BadZipFile

import numpy as np

from spml_core.arrays import Array, Ints
from spml_core.datasets.rendering import Rendering
from spml_core.errors import UserError, look_up
from spml_core.pipeline.extraction import FILE_NAME
from spml_core.tagging.predictions import PhotoList, Photos, Predictions, find_photos
from spml_core.tagging.scorer import Scored, Scorer, join_columns
from spml_core.training.calibration import Calibration
from spml_core.training.models import MODELS
from spml_core.writing import full_path

FORMAT = 2  # format 1 has no `backbone_weights`, `revision`, `bands`, `scale` or `outputs`


@dataclass(frozen=True, eq=False)
class Tagger:
    """A model that tags photographs. `Tagger.load` reads the file that `spml model` writes.

    Attributes:
        classes: The classes that it can tag.
        about: Where it came from, and how accurate it was when it was saved.

    Example:
        >>> Tagger.load("model.npz").predict("photos").table()  # doctest: +SKIP
    """

    scorer: Scorer
    classes: tuple[str, ...]
    outputs: Ints  # for each of the scorer's scores, its index in `classes`, or -1 if it has none
    calibration: Calibration
    about: str

    @classmethod
    def load(cls, file: str | Path, *, backbone: str | Path | None = None) -> Self:
        """Read a model's file.

        Args:
            file: The .npz file that `spml model` or `Lab.model_file` wrote.
            backbone: The backbone's folder or hub id, if it is no longer where the file says.
                Tagging is refused unless it has the weights that the model was trained on.

        Returns:
            The tagger. Its backbone is loaded, and if necessary downloaded, when it first tags.

        Example:
            >>> Tagger.load("model.npz", backbone="/models/dinov2-small")  # doctest: +SKIP
        """
        try:
            with np.load(full_path(file), allow_pickle=False) as stored:
                arrays = dict(stored)
            tagger = cls._of(arrays, backbone) if int(arrays["format"]) <= FORMAT else None
        except (OSError, BadZipFile, EOFError, ValueError, KeyError, TypeError) as error:
            raise UserError(
                f"{file} is missing, is damaged, or is not a model that `spml model` wrote."
            ) from error
        if tagger is None:
            raise UserError(f"{file} was written by a newer SPML Bias Lab. Upgrade to use it.")
        look_up("model", tagger.scorer.model, MODELS)
        return tagger

    @classmethod
    def _of(cls, arrays: dict[str, Array], backbone: str | Path | None) -> Self:
        scorer = Scorer(
            backbone=str(backbone or arrays["backbone"]),
            resolution=int(arrays["resolution"]),
            model=str(arrays["model"]),
            weights={name[8:]: arrays[name] for name in arrays if name.startswith("weights.")},
            backbone_weights=str(arrays.get("backbone_weights", "")),
            revision="" if backbone else str(arrays.get("revision", "")),
            rendering=Rendering.of(arrays.get("bands"), arrays.get("scale")),
        )
        classes = tuple(arrays["classes"].tolist())
        outputs = arrays.get("outputs", np.arange(len(classes)))
        calibration = Calibration(arrays["slopes"], arrays["offsets"], arrays["thresholds"])
        return cls(scorer, classes, outputs, calibration, str(arrays["about"]))

    def predict(self, photos: Photos) -> Predictions:
        """Tag photographs.

        Args:
            photos: A file or a folder, or a list of them. Folders are searched with subfolders.

        Returns:
            The tags and probabilities. Files that were not tagged are listed there, by cause.

        Example:
            >>> tagger.predict(["1.jpg", "holiday"]).labels  # doctest: +SKIP
            [['dog', 'ball'], [], ['boat']]
        """
        found = find_photos(photos)
        return self.read(found, self.scorer.score_files(found.files))

    def read(self, photos: PhotoList, found: Scored) -> Predictions:
        """Turn the scores of some photographs into their tags."""
        problems, warnings = dict[str, str](), self._doubts()
        notes = found["problems"].tolist(), found["warnings"].tolist()
        for name, problem, warning in zip(photos.names, *notes, strict=True):
            problems |= {name: problem.replace(FILE_NAME, name)} if problem else {}
            warnings += [warning.replace(FILE_NAME, name)] if warning else []
        if "scores" not in found:
            raise UserError(f"No photograph could be read. {next(iter(problems.values()))}")
        read, by_region = found["problems"] == "", found.get("region_scores")
        return Predictions(
            classes=self.classes,
            file_names=list(compress(photos.names, read)),
            files=list(compress(photos.files, read)),
            scores=join_columns(found["scores"], self.outputs),
            calibration=self.calibration,
            about=self.about,
            region_scores=None if by_region is None else join_columns(by_region, self.outputs),
            clusters=found.get("clusters"),
            problems=problems | photos.problems,
            not_pictures=photos.not_pictures,
            skipped=photos.skipped,
            warnings=warnings,
        )

    def to_bytes(self) -> bytes:
        """Return the model as an .npz file without pickles."""
        facts, file = dict(vars(self.scorer)), io.BytesIO()
        facts |= {f"weights.{name}": array for name, array in facts.pop("weights").items()}
        facts |= vars(facts.pop("rendering"))
        facts |= {"format": FORMAT, "classes": self.classes, "outputs": self.outputs}
        np.savez(file, allow_pickle=False, **facts, **vars(self.calibration), about=self.about)
        return file.getvalue()

    def _doubts(self) -> list[str]:
        if self.scorer.backbone_weights or self.scorer.backbone == "builtin":
            return []
        return [
            f"This model does not record which weights of {self.scorer.backbone} it was trained "
            "on, so they could not be checked. A retrained model records them."
        ]

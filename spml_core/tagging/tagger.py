"""A trained model by itself: it tags photographs, and travels as one file with no workspace."""

import io
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Self
from zipfile import BadZipFile

import numpy as np

from spml_core.arrays import Array
from spml_core.errors import UserError, look_up
from spml_core.tagging.predict.scorer import Scorer, batches
from spml_core.tagging.predictions import Photos, Predictions, find_photos
from spml_core.training.calibration import Calibration
from spml_core.training.models import MODELS
from spml_core.writing import full_path

FORMAT = 1


@dataclass(frozen=True, eq=False)
class Tagger:
    """`Tagger.load("model.npz").predict("photos/").table()`"""

    scorer: Scorer
    classes: tuple[str, ...]
    calibration: Calibration
    about: str  # where it came from, and how good it is

    @classmethod
    def load(cls, file: str | Path, *, backbone: str | Path | None = None) -> Self:
        """`backbone` names the backbone's folder, where that lies elsewhere now."""
        try:
            with np.load(full_path(file), allow_pickle=False) as stored:
                arrays = dict(stored)
            newer = int(arrays["format"]) > FORMAT
            weights = {name[8:]: arrays[name] for name in arrays if name.startswith("weights.")}
            source, model = str(backbone or arrays["backbone"]), str(arrays["model"])
            scorer = Scorer(source, int(arrays["resolution"]), model, weights)
            calibration = Calibration(arrays["slopes"], arrays["offsets"], arrays["thresholds"])
            tagger = cls(
                scorer, tuple(arrays["classes"].tolist()), calibration, str(arrays["about"])
            )
        except (OSError, BadZipFile, EOFError, ValueError, KeyError, TypeError) as error:
            raise UserError(
                f"{file} is missing, damaged, or no model that `spml model` wrote."
            ) from error
        if newer:
            raise UserError(f"{file} was written by a newer SPML Bias Lab. Upgrade to use it.")
        look_up("model", model, MODELS)
        return tagger

    def predict(self, photos: Photos) -> Predictions:
        """Files or folders. A photograph that cannot be read is listed in `problems`."""
        names, files = find_photos(photos)
        return self.read(names, files, [self.scorer.score(batch) for batch in batches(files)])

    def read(
        self, names: list[str], files: list[str], scored: list[dict[str, Array]]
    ) -> Predictions:
        """From what `Scorer.score` gave for each batch."""
        keys = {key for batch in scored for key in batch}
        found = {key: np.concatenate([each[key] for each in scored if key in each]) for key in keys}
        said = zip(names, files, found["problems"].tolist(), strict=True)
        problems = {name: problem.replace(file, name) for name, file, problem in said if problem}
        if "scores" not in found:
            raise UserError(f"No photograph could be read. {next(iter(problems.values()))}")
        read = found["problems"] == ""
        return Predictions(
            classes=self.classes,
            file_names=list(compress(names, read)),
            files=list(compress(files, read)),
            scores=found["scores"],
            calibration=self.calibration,
            about=self.about,
            region_scores=found.get("region_scores"),
            clusters=found.get("clusters"),
            problems=problems,
            warnings=list(filter(None, found["warnings"].tolist())),
        )

    def to_bytes(self) -> bytes:
        """An .npz file without pickles."""
        scorer, file = self.scorer, io.BytesIO()
        arrays = {f"weights.{name}": array for name, array in scorer.weights.items()}
        facts = {"format": FORMAT, "backbone": scorer.backbone, "resolution": scorer.resolution}
        facts |= {"model": scorer.model, "classes": self.classes, "about": self.about}
        arrays |= {name: np.array(value) for name, value in facts.items()}
        np.savez(file, allow_pickle=False, **arrays, **vars(self.calibration))
        return file.getvalue()

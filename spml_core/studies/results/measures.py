"""What a table of runs can show in its cells."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Measure:
    title: str
    column: str  # of `records.describe_run`
    help: str
    decimals: int = 3
    reach: float = 0.3  # the change against uniform that gets the strongest colour
    thresholded: bool = False

    def text(self, value: float, sign: str = "") -> str:
        """With `sign` "+", a change."""
        return "undefined" if math.isnan(value) else f"{value:{sign}z.{self.decimals}f}"


MEASURES = {
    "map": Measure(
        "mAP",
        "test_map",
        "Mean average precision, from 0 to 100: how well the images that hold a class are ranked "
        "above those that do not.",
        decimals=1,
        reach=10,
    ),
    "auroc": Measure(
        "AUROC",
        "auroc",
        "The chance that an image with a class outscores one without it, averaged over classes. "
        "Guessing gives 0.5.",
        reach=0.05,
    ),
    "precision": Measure(
        "precision",
        "precision",
        "Of the labels that are predicted, the share that is right.",
        thresholded=True,
    ),
    "recall": Measure(
        "recall", "recall", "Of the true labels, the share that is predicted.", thresholded=True
    ),
}
MAP = MEASURES["map"]

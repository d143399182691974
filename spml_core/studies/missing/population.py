"""The synthetic rows, with their true labels."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from sklearn.datasets import make_classification
from sklearn.model_selection import train_test_split

from spml_core.arrays import Bools, Floats
from spml_core.errors import UserError
from spml_core.studies.missing.experiment import Experiment
from spml_core.studies.missing.learners import LEARNERS
from spml_core.studies.missing.mechanisms import hide_at_random, hide_hard_ones


@dataclass(frozen=True, eq=False)
class Rows:
    x: Floats
    y: Bools

    @cached_property
    def difficulty(self) -> Floats:
        """How negative each row looks to a logistic regression that knows every label."""
        return 1 - LEARNERS["logistic"].scores(self.x, self.y, self.x)

    def recorded(self, mechanism: str, missing: float, rng: np.random.Generator) -> Bools:
        if mechanism == "hard":
            return hide_hard_ones(self.y, missing, rng, self.difficulty)
        return hide_at_random(self.y, missing, rng)


def population(experiment: Experiment) -> tuple[Rows, Rows]:
    """The training rows and the test rows."""
    return _draw(experiment.prevalence, experiment.separation, experiment.size, experiment.seed)


@lru_cache(maxsize=2)
def _draw(prevalence: float, separation: float, size: int, seed: int) -> tuple[Rows, Rows]:
    x, y = make_classification(
        n_samples=size,
        n_features=12,
        n_informative=6,
        weights=[1 - prevalence],
        flip_y=0.02,
        class_sep=separation,
        random_state=seed,
    )
    x_train, x_test, y_train, y_test = train_test_split(x, y == 1, test_size=0.4, random_state=seed)
    for name, labels in (("training", y_train), ("test", y_test)):
        if labels.all() or not labels.any():
            raise UserError(
                f"These settings leave one class only among the {name} rows. "
                "Raise the sample size, or move the prevalence towards one half."
            )
    # Stored by column, such a narrow matrix is fitted a third sooner.
    return Rows(np.asfortranarray(x_train), y_train), Rows(x_test, y_test)

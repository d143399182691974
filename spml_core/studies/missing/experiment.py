"""The settings of one synthetic experiment. The defaults are the article's."""

from dataclasses import dataclass

from spml_core.errors import UserError, look_up
from spml_core.studies.missing.learners import LEARNERS
from spml_core.studies.missing.mechanisms import MECHANISMS
from spml_core.studies.missing.shares import check_share

ARTICLE_RATES = (0.0, 0.2, 0.4, 0.6, 0.8)
MOST_ROWS = 1_000_000


@dataclass(frozen=True, kw_only=True)
class Experiment:
    prevalence: float = 0.15  # before 2% of all rows are given a random class
    separation: float = 1.0  # half the distance between the clusters' centres, along an axis
    size: int = 20_000  # rows, of which 40% are for testing
    seed: int = 0
    learner: str = "logistic"
    mechanism: str = "random"
    noise: float = 0.0  # the share of training labels that are flipped

    def __post_init__(self) -> None:
        look_up("learner", self.learner, LEARNERS)
        look_up("mechanism", self.mechanism, MECHANISMS)
        check_share("The label noise", self.noise)
        check_share("The prevalence", self.prevalence)
        if self.prevalence in (0, 1):
            raise UserError(
                f"A prevalence of {self.prevalence:g} leaves one class only. "
                "Choose one above 0 and below 1."
            )
        if not 0 <= self.separation <= 100:
            raise UserError(f"The class separation must be from 0 to 100, not {self.separation:g}.")
        if not 20 <= self.size <= MOST_ROWS:
            raise UserError(f"The sample size must be from 20 to {MOST_ROWS:,}, not {self.size:,}.")
        if not 0 <= self.seed < 2**32:
            raise UserError(f"The seed must be from 0 to {2**32 - 1:,}, not {self.seed:,}.")

"""Every repair, applied to the same model and judged on complete test labels."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from spml_core.arrays import Bools, Floats
from spml_core.errors import UserError
from spml_core.studies.missing.experiment import Experiment
from spml_core.studies.missing.learners import LEARNERS
from spml_core.studies.missing.measures import at_threshold, reliability
from spml_core.studies.missing.population import Rows, population
from spml_core.studies.missing.repairs import (
    Audit,
    audit_c,
    correct_prior_odds,
    divide,
    elkan_noto_c,
)
from spml_core.studies.missing.simulation import Trial

HELD_OUT = 0.25  # of the training rows, for Elkan and Noto's estimate


@dataclass(frozen=True, eq=False)
class Repaired:
    scores: Floats
    c: float = np.nan  # what was divided by
    c_low: float = np.nan
    c_high: float = np.nan
    clipped: float = np.nan  # the share of test rows whose q / c was over 1


def repair_every_way(experiment: Experiment, trial: Trial, audited: int) -> dict[str, Repaired]:
    """The test scores that each repair makes of a training trial's."""
    train, _ = population(experiment)
    q, recorded = trial.scores, trial.recorded

    def divided(c: float, c_low: float = np.nan, c_high: float = np.nan) -> Repaired:
        return Repaired(divide(q, c), c, c_low, c_high, float((q > c).mean()))

    priors = {"true_prior": float(train.y.mean()), "recorded_prior": float(recorded.mean())}
    return {
        "none": Repaired(q),
        "known-c": divided(float(recorded[train.y].mean())),
        "elkan-noto": divided(_held_out_c(experiment, train, recorded)),
        "audit": divided(**vars(_audit(experiment, train, recorded, audited))),
        "prior-odds": Repaired(correct_prior_odds(q, **priors)),
    }


def judge(repairs: dict[str, Repaired], labels: Bools, threshold: float) -> pd.DataFrame:
    """One row for each repair. The calibration error is the mean gap in its `reliability`."""
    rows = []
    for name, repaired in repairs.items():
        bands = reliability(labels, repaired.scores)
        gap = np.average(abs(bands["predicted"] - bands["observed"]), weights=bands["rows"])
        rows.append(
            {"repair": name, "brier": np.mean((repaired.scores - labels) ** 2)}
            | {"calibration_error": gap}
            | at_threshold(labels, repaired.scores, threshold)
            | {field: value for field, value in vars(repaired).items() if field != "scores"}
            | {"reliability": bands}
        )
    return pd.DataFrame(rows)


def _held_out_c(experiment: Experiment, train: Rows, recorded: Bools) -> float:
    """The rows are already shuffled. A second model is fitted, so all repairs share the first."""
    cut = round(len(recorded) * (1 - HELD_OUT))
    if len(np.unique(recorded[:cut])) < 2 or not recorded[cut:].any():
        raise UserError(
            "Too few positives are recorded to hold some out and estimate c. "
            "Raise the sample size or the prevalence, or leave fewer unlabelled."
        )
    q = LEARNERS[experiment.learner].scores(train.x[:cut], recorded[:cut], train.x[cut:])
    return elkan_noto_c(q, recorded[cut:])


def _audit(experiment: Experiment, train: Rows, recorded: Bools, audited: int) -> Audit:
    """Look up the truth of random recorded negatives; of all of them, if there are too few."""
    rng = np.random.default_rng(experiment.seed).spawn(1)[0]
    truth = rng.permutation(train.y[~recorded])[: max(audited, 0)]
    return audit_c(recorded_rate=float(recorded.mean()), audited=len(truth), found=int(truth.sum()))

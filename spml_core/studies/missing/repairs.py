"""Repairs of predicted risk, and estimates of c.

c is the chance that a true positive is recorded; q is a model's estimate of being recorded.
"""

from dataclasses import dataclass

from scipy.special import betaincinv

from spml_core.arrays import Bools, Floats
from spml_core.errors import UserError
from spml_core.studies.missing.shares import check_c, check_share


@dataclass(frozen=True)
class Audit:
    """c, and its 95% interval."""

    c: float
    c_low: float
    c_high: float


def divide(q: Floats, c: float) -> Floats:
    """min(q / c, 1): right where c is the same for every positive."""
    check_c(c)
    return (q / c).clip(max=1)


def correct_prior_odds(q: Floats, *, true_prior: float, recorded_prior: float) -> Floats:
    """Multiply the odds by odds(true) / odds(recorded): right for case-control sampling only."""
    for name, prior in (("true", true_prior), ("recorded", recorded_prior)):
        check_share(f"The {name} prior", prior)
        if prior in (0, 1):
            raise UserError(
                f"A {name} prior of {prior:g} leaves one class only. "
                "Choose one above 0 and below 1."
            )
    factor = true_prior / (1 - true_prior) * (1 - recorded_prior) / recorded_prior
    return factor * q / (factor * q + 1 - q)


def elkan_noto_c(q: Floats, recorded: Bools) -> float:
    """The mean q of held-out recorded positives. It runs low where the classes overlap."""
    return float(q[recorded].mean())


def audit_c(*, recorded_rate: float, audited: int, found: int) -> Audit:
    """c = r / (r + (1 - r) h), where h = found / audited among the recorded negatives.

    The interval is Clopper and Pearson's for h, carried through the formula with r taken as known.
    """
    check_share("The recorded-positive rate", recorded_rate)
    if recorded_rate in (0, 1):
        raise UserError(
            f"A recorded-positive rate of {recorded_rate:g} leaves one class only. "
            "Choose one above 0 and below 1."
        )
    if audited < 1:
        raise UserError("An audit needs at least 1 row.")
    if not 0 <= found <= audited:
        raise UserError(f"An audit of {audited:,} can find from 0 to {audited:,}, not {found:,}.")
    fewest = betaincinv(found, audited - found + 1, 0.025) if found else 0
    most = betaincinv(found + 1, audited - found, 0.975) if found < audited else 1
    r = recorded_rate
    return Audit(*(float(r / (r + (1 - r) * h)) for h in (found / audited, most, fewest)))

"""Checks on numbers that must lie from 0 to 1."""

from spml_core.errors import UserError


def check_share(name: str, value: float) -> None:
    if not 0 <= value <= 1:  # also refuses NaN
        hint = f" For {value:g}%, write {value / 100:g}." if 1 < value <= 100 else ""
        raise UserError(f"{name} must be from 0 to 1, not {value:g}.{hint}")


def check_rate(name: str, rate: float) -> None:
    """A share of rows that are positive."""
    check_share(name, rate)
    if rate in (0, 1):
        raise UserError(f"{name} of {rate:g} leaves one class only. Choose one between 0 and 1.")


def check_missing(missing: float) -> None:
    check_share("The share of positives left unlabelled", missing)
    if missing == 1:
        raise UserError(
            "With every positive left unlabelled (c = 0), the labels have one class only. "
            "Choose a share below 100%."
        )


def check_c(c: float) -> None:
    check_share("The recording chance c", c)
    if c == 0:
        raise UserError(
            "With c = 0 no positive is ever recorded, so nothing can be recovered. "
            "Choose a c above 0."
        )

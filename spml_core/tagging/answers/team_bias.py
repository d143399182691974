"""Which classes a team names when they are there, and which it passes over, by its pilot."""

import numpy as np
import pandas as pd

from spml_core.arrays import Bools, Floats
from spml_core.labels import Labels
from spml_core.tagging.current_model import stored_model
from spml_core.text import counted, listed
from spml_core.workspace.answers import newest_answers
from spml_core.workspace.runs import Run, image_weights
from spml_core.workspace.store import Store

FEWEST = 5  # images of the pilot that hold a class, for any verdict on it
Z = 1.96


def team_labels(store: Store, run: Run | None) -> Labels:
    """What the team had before any answer: its own labels, or the run's label set."""
    labels = store.dataset.labels
    own = labels.only(~labels.fully_labelled)
    if run is None or not run.spec.label_set:
        return own
    return own.updated(stored_model(store, run.key).named())


def team_bias(store: Store, run: Run | None) -> pd.DataFrame:
    """A row for each class, the most passed over first. Empty without a pilot.

    `named_share` of its images name it, within `low` and `high` (95%), and `unbiased_share` would
    if the team named classes at random. A `verdict` takes a clear gap: half the hits or misses.
    """
    answers, given = newest_answers(store), team_labels(store, run)
    rows = np.flatnonzero(answers.completed & given.present.any(axis=1))
    present, weights = answers.over(given[rows], rows).present, image_weights(store, rows)
    named = given.present[rows] & present
    chance = named.sum(axis=1) / np.maximum(present.sum(axis=1), 1)
    total = np.where(present.any(axis=0), weights @ present, np.nan)
    unbiased = (weights * chance) @ present / total
    # How often a class is named is known from all images. Only its misses rest on the pilot.
    hits = given.present.sum(axis=0) / max(int(given.present.any(axis=1).sum()), 1)
    misses = _poisson(weights, present & ~named) / max(len(rows), 1)
    share, high, low = hits / np.where(np.isnan(total), np.nan, hits + misses + 1e-12)
    images = present.sum(axis=0)
    verdicts = {
        "too few to tell": images < FEWEST,
        "passed over": (high < unbiased) & (2 * share < unbiased),
        "favoured": (low > unbiased) & (2 * (1 - share) < 1 - unbiased),
    }
    table = pd.DataFrame(
        {
            "class": store.dataset.classes,
            "images": images,
            "named_share": share,
            "low": low,
            "high": high,
            "unbiased_share": unbiased,
            "verdict": np.select(list(verdicts.values()), list(verdicts), "no clear bias"),
        }
    )
    order = np.lexsort([share - unbiased, images < FEWEST])
    return table.iloc[order if len(rows) else []].reset_index(drop=True)


def _poisson(weights: Floats, events: Bools) -> Floats:
    """(3, L) the weighted count, and the low and high ends of its score interval."""
    count = weights @ events
    unit = np.where(count > 0, weights**2 @ events / np.maximum(count, 1e-12), 1)
    root = np.sqrt(count / unit + Z**2 / 4)
    return np.array([count, unit * (root - Z / 2) ** 2, unit * (root + Z / 2) ** 2])


def describe_bias(table: pd.DataFrame) -> str:
    def having(verdict: str) -> list[str]:
        return list(table.loc[table["verdict"] == verdict, "class"])

    passed, favoured, unsure = having("passed over"), having("favoured"), having("too few to tell")
    sentences = [
        f"The given labels pass over {listed(passed, 8)}." * bool(passed),
        f"The given labels favour {listed(favoured[::-1], 8)}." * bool(favoured),
        "The pilot shows no class named far more or less than by chance." * (not passed + favoured),
        f"The pilot holds too few images of {counted(len(unsure), 'class', 'classes')} to tell."
        * bool(unsure),
    ]
    return " ".join(filter(None, sentences))

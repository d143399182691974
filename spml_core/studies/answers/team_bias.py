"""Which classes a team names when they are there, and which it passes over, by its pilot."""

import numpy as np
import pandas as pd

from spml_core.arrays import Floats
from spml_core.labels import Labels
from spml_core.studies.answers.pilot import image_weights
from spml_core.text import counted, listed
from spml_core.workspace.answers import newest_answers
from spml_core.workspace.label_sets import named_labels
from spml_core.workspace.runs import Run
from spml_core.workspace.store import Store

FEWEST = 5  # images of the pilot that hold a class, for any verdict on it
Z = 1.96


def team_labels(store: Store, run: Run | None) -> Labels:
    """What the team had before any answer: its own labels, or the run's label set."""
    labels = store.dataset.labels
    own = labels.only(~labels.fully_labelled)
    if run is None or not run.spec.label_set:
        return own
    return own.updated(named_labels(store, run.spec.label_set, np.arange(len(own))))


def team_bias(store: Store, run: Run | None) -> pd.DataFrame:
    """A row for each class, the most passed over first. Empty without a pilot.

    `named_share` of its images in the pilot name it, within `low` and `high` (Wilson, 95%), and
    `unbiased_share` would if the team named classes at random. `verdict` compares the two.
    """
    answers, given = newest_answers(store), team_labels(store, run)
    rows = np.flatnonzero(answers.completed & given.present.any(axis=1))
    present, weights = answers.over(given[rows], rows).present, image_weights(store, rows)
    named = given.present[rows] & present
    chance = named.sum(axis=1) / np.maximum(present.sum(axis=1), 1)
    total = np.where(present.any(axis=0), weights @ present, np.nan)
    share, unbiased = weights @ named / total, (weights * chance) @ present / total
    low, high = _wilson(share, total**2 / np.maximum(weights**2 @ present, 1e-12))
    images = present.sum(axis=0)
    verdicts = {"too few to tell": images < FEWEST, "passed over": high < unbiased - 1e-9}
    verdicts |= {"favoured": low > unbiased + 1e-9}
    table = pd.DataFrame(
        {
            "class": store.dataset.classes,
            "images": images,
            "named_share": share,
            "low": low,
            "high": high,
            "unbiased_share": unbiased,
            "verdict": np.select(list(verdicts.values()), list(verdicts), "as by chance"),
        }
    )
    order = np.lexsort([share - unbiased, images < FEWEST])
    return table.iloc[order if len(rows) else []].reset_index(drop=True)


def _wilson(share: Floats, count: Floats) -> tuple[Floats, Floats]:
    middle = share + Z**2 / (2 * count)
    half = Z * np.sqrt((share * (1 - share)).clip(0) / count + (Z / (2 * count)) ** 2)
    return (middle - half) / (1 + Z**2 / count), (middle + half) / (1 + Z**2 / count)


def describe_bias(table: pd.DataFrame) -> str:
    def having(verdict: str) -> list[str]:
        return list(table.loc[table["verdict"] == verdict, "class"])

    passed, favoured, unsure = having("passed over"), having("favoured"), having("too few to tell")
    sentences = [
        f"The team passes over {listed(passed, 8)}." * bool(passed),
        f"The team favours {listed(favoured[::-1], 8)}." * bool(favoured),
        "The pilot shows no class named more or less than by chance." * (not passed + favoured),
        f"The pilot holds too few images of {counted(len(unsure), 'class', 'classes')} to tell."
        * bool(unsure),
    ]
    return " ".join(filter(None, sentences))

"""The small models of the synthetic experiments. scikit-learn is imported when one is fitted."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

from spml_core.arrays import Bools, Floats


@dataclass(frozen=True)
class Learner:
    title: str
    make: Callable[[], Any]

    def scores(self, x: Floats, labels: Bools, x_new: Floats) -> Floats:
        """Fit to `labels`, and return each new row's estimated chance of a positive label."""
        model = self.make()
        # On data this small threads only wait for each other, worst of all beside a running job.
        with _thread_pools().limit(limits=1):
            scores: Floats = model.fit(x, labels).predict_proba(x_new)[:, 1].copy()
        return scores


@cache
def _thread_pools() -> Any:
    return ThreadpoolController()


def _logistic() -> Any:
    from sklearn.linear_model import LogisticRegression

    return LogisticRegression(max_iter=3000)


def _boosting() -> Any:
    from sklearn.ensemble import HistGradientBoostingClassifier

    return HistGradientBoostingClassifier(
        max_iter=40, max_bins=63, early_stopping=False, random_state=0
    )


LEARNERS = {
    "logistic": Learner("Logistic regression", _logistic),
    "boosting": Learner("Gradient boosting", _boosting),
}

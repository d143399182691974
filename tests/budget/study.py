"""A small dataset whose features tell its labels, and a curve to measure on it."""

from dataclasses import replace

import numpy as np

from spml_core.jobs.queue import Queue
from spml_core.jobs.running import wait
from spml_core.studies.budget import curve
from spml_core.studies.budget.costs import Prices
from spml_core.workspace.features import FeatureSet, put_features
from tests.bias.scenes import scenes

SCENES = scenes(301)  # 192 training, 48 validation and 60 test images
CURVE = replace(curve.CURVE, full_fractions=(0.0, 0.25))
PRICES = Prices(single=5, full=20)
AS_LINK = {"dataset": "scenes", "shares": "0,25", "single_seconds": "5", "full_seconds": "20"}
AS_LINK |= {"per_class": "0"}
AS_FLAGS = "--per-class 0 --full-fraction 0,0.25 --single-seconds 5 --full-seconds 20"


def add(workspace, name, dataset=SCENES):
    store = workspace.add(name, dataset)
    rng = np.random.default_rng(0)
    signal = SCENES.labels.present @ rng.normal(size=(len(SCENES.classes), 12))
    features = (signal + 1.5 * rng.normal(size=signal.shape)).astype(np.float32)
    put_features(store, FeatureSet(key="f", name="made-up", dimensions=12), features)
    return store


def plan_of(store, training=CURVE, prices=PRICES, study=None):
    settings = curve.BudgetSettings(training=training, prices=prices, per_class=(), study=study)
    return curve.plan_budget(store, settings)


def carry_out(workspace, plan):
    queue = Queue(workspace, start_workers=False)
    wait(queue, plan.queue(queue))
    return plan.finished()

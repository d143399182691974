"""A small dataset with generated features, on which a run takes a moment."""

from dataclasses import replace

import numpy as np

from spml_core.datasets.demo import make_demo
from spml_core.jobs.queue import Queue
from spml_core.jobs.waiting import wait
from spml_core.studies.runs.planning import Request, plan_training
from spml_core.workspace.features import FeatureSet, put_features


def add_toy(workspace, name="toy", images=300, **changes):
    dataset = replace(make_demo(images=images), **changes)
    store, random = workspace.add(name, dataset), np.random.default_rng(0)
    x = dataset.labels.present @ random.normal(size=(len(dataset.classes), 24))
    x = (x + random.normal(size=x.shape)).astype(np.float32)
    put_features(store, FeatureSet(key="generated", name="generated", dimensions=24), x)
    return store


def plan(store, **settings):
    quick = {"losses": ["an"], "biases": ["uniform"], "seeds": [0], "epochs": 3}
    return plan_training(store, Request(**quick | {"learning_rates": [1e-2]} | settings))


def train(workspace, store, **settings):
    """In this process."""
    planned, queue = plan(store, **settings), Queue(workspace, start_workers=False)
    if job := planned.queue(queue):
        wait(queue, job)
    return planned.finished()

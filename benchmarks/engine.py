"""The `paper` protocol against a plain PyTorch loop, on generated features."""

import itertools
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from msgspec.structs import replace
from sklearn.metrics import average_precision_score
from torch.utils.data import DataLoader, TensorDataset

from benchmarks.common import Row, print_rows, product_rate
from spml_core.arrays import Bools
from spml_core.devices import share_cores, threads_limited_to
from spml_core.labels import Labels
from spml_core.training.batch import Batch
from spml_core.training.features import Features, FeatureSplits
from spml_core.training.losses import LOSSES, PAPER_LOSSES
from spml_core.training.models import linear_training
from spml_core.training.protocols import PROTOCOLS
from spml_core.training.state import CandidateState, RunGroup, RunState

WIDTH, CLASSES, K = 2048, 80, 2.9
Problem = tuple[FeatureSplits, Bools, Bools]  # features, single positives, validation labels


def generate(images: int, val_images: int) -> Problem:
    random = np.random.default_rng(0)
    train, val = (random.random((n, WIDTH), np.float32) for n in (images, val_images))
    named = np.eye(CLASSES, dtype=bool)[random.integers(CLASSES, size=images)]
    return (
        FeatureSplits(*map(Features, (train, val, val))),
        named,
        random.random((val_images, CLASSES)) < K / CLASSES,
    )


def plain(problem: Problem, name: str, size: int, epochs: int, steps: int | None = None) -> float:
    """Seconds for one training, or for its first `steps` alone."""
    features, named, val_labels = problem
    loss, layer = LOSSES[name], torch.nn.Linear(WIDTH, CLASSES)
    table = torch.zeros(named.shape, requires_grad=True)
    groups = [{"params": layer.parameters()}, {"params": [table], "lr": 1e-2}]
    adam = torch.optim.Adam(groups if loss.learns_labels else groups[:1], lr=1e-3)
    columns = (
        torch.from_numpy(features.train.pooled),
        torch.tensor(named).float(),
        torch.arange(len(named)),
    )
    loader = DataLoader(TensorDataset(*columns), size, shuffle=True, drop_last=True)
    parameters = {parameter: values[0] for parameter, values in loss.search.items()}
    start = time.perf_counter()
    for _ in range(epochs):
        for x, s, rows in itertools.islice(loader, steps):
            adam.zero_grad()
            batch = Batch(layer(x), s, k=K, g=table[rows] if loss.learns_labels else None)
            loss.function(batch, **parameters).mean().backward()
            adam.step()
        if steps is None:
            average_precision_score(
                val_labels, layer(torch.from_numpy(features.val.pooled)).detach()
            )
    return time.perf_counter() - start


def product(problem: Problem, name: str, sizes: tuple[int, ...], epochs: int, runs: int) -> float:
    """Seconds for each training, cores shared as in a job, set-up and validation included."""
    features, named, val_labels = problem
    protocol = replace(PROTOCOLS["paper"], epochs=epochs, batch_sizes=sizes)
    candidates = protocol.candidates(*features.train.pooled.shape, LOSSES[name].search)
    streams, threads = share_cores(2 if runs > 1 else 1, named.size)

    shared = Labels.of(val_labels)

    def train(seed: int) -> None:
        searches = [
            RunState("", Labels.of(named, False), shared, list(map(CandidateState, candidates)))
            for _ in range(runs)
        ]
        group = RunGroup("linear", name, protocol, seed, K, np.arange(len(named)), searches)
        with threads_limited_to(threads):
            linear_training.advance(group, LOSSES[name], features)

    start = time.perf_counter()
    with ThreadPoolExecutor(streams) as pool:
        list(pool.map(train, range(streams)))
    return (time.perf_counter() - start) / (streams * runs * len(candidates))


def rows() -> Iterator[Row]:
    yield "`torch.mm`", f"{product_rate() / 1e9:.0f} GFLOP/s"
    sample, epochs = generate(4045, 1011), 3
    plain(sample, "an", 16, 1, steps=20)  # loads what Adam needs
    for name in PAPER_LOSSES:
        theirs = sum(plain(sample, name, size, epochs) for size in (8, 16)) / 2
        ours = product(sample, name, (8, 16), epochs, runs=4)
        each = f"{1e3 * ours / epochs:.0f} ms an epoch against {1e3 * theirs / epochs:.0f}"
        yield f"`paper`, {name}, each training in a grid", f"{theirs / ours:.1f}× ({each})"

    coco = generate(65_665, 1011)
    theirs = plain(coco, "role", 16, 1, steps=300) / 300
    for runs, company in ((4, "in a grid"), (1, "one run's four rates")):
        ours = product(coco, "role", (16,), 2, runs) / (2 * (65_665 // 16))
        each = f"{1e3 * ours:.2f} ms a step against {1e3 * theirs:.1f}"
        yield f"`paper`, ROLE at 65,665 images, {company}", f"{theirs / ours:.0f}× ({each})"


if __name__ == "__main__":
    print_rows(rows())

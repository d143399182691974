"""The recipe of `regions` and `regions-names`, from labels to weights."""

import math
import time
from dataclasses import dataclass

import numpy as np

from spml_core.arrays import Array, Bools, Floats
from spml_core.labels import Labels
from spml_core.metrics import mean_average_precision
from spml_core.training.features import FeatureSplits
from spml_core.training.losses import Loss
from spml_core.training.state import LEAST_GAIN, CandidateState, RunGroup, RunState, Weights
from spml_core.training.two_stage import region_layer
from spml_core.training.two_stage.blending import Standard, can_choose, name_weight, to_logits
from spml_core.training.two_stage.guesses import class_shares, guess_labels, judge_names
from spml_core.training.two_stage.region_layer import Centred, Tick

PATIENCE = 3  # epochs without a gain on validation
EPOCHS = 7  # of a stage that validation cannot end
LEAST_STEPS = 220  # an epoch of a small dataset is too short to tell anything by


@dataclass
class Stages:
    """Trains one run's candidates. All that changes is kept in them, so that they can pause.

    A candidate's curves run through both stages, and hold the layer's own validation mAP.
    """

    run: RunState
    group: RunGroup
    loss: Loss
    features: FeatureSplits
    names: Standard | None
    tick: Tick

    def __post_init__(self) -> None:
        train, val = self.features.train.require_regions(), self.features.val.require_regions()
        self.train = Centred(train, self.group.rows, self.tick)
        self.val = Centred(val, np.arange(len(val)), self.tick, self.train.centre)
        self.labels = self.run.labels[self.group.rows]
        self.shares = class_shares(self.labels, self.run.val_known, self.group.k)

    def advance(self, candidate: CandidateState, deadline: float) -> None:
        """Until it is done, or to the first epoch's end after the deadline."""
        if not candidate.paused:
            nothing = np.zeros_like(self.run.labels.present)
            self._begin_stage(candidate, nothing, nothing)
        while candidate.status == "training":
            if self._epoch_ends_stage(candidate):
                self._end_stage(candidate)
            if time.monotonic() >= deadline:
                break
        if candidate.status != "training":
            candidate.paused = {}

    def _begin_stage(self, candidate: CandidateState, guessed: Bools, ignored: Bools) -> None:
        labels, width = self._with(guessed), len(self.train.centre)
        candidate.paused = region_layer.first_state(labels, width, self.loss, self.group.seed)
        before = np.array(candidate.epochs)
        candidate.paused |= {"guessed": guessed, "ignored": ignored, "epochs_before": before}

    def _epoch_ends_stage(self, candidate: CandidateState) -> bool:
        state, before = candidate.paused, int(candidate.paused["epochs_before"])
        cost = region_layer.train_epoch(
            state,
            self.train,
            self._with(state["guessed"]),
            state["ignored"],
            group=self.group,
            loss=self.loss,
            settings=candidate.settings,
            epoch=candidate.epochs - before + 1,
        )
        layer = state["adam"][0]
        scores = self.val.scores(layer)
        if not (math.isfinite(cost) and np.isfinite(scores).all()):
            candidate.status, candidate.best = "diverged", {}
            return False
        candidate.losses.append(cost)
        candidate.val_maps.append(self._val_map(scores))
        curve, guided = candidate.val_maps[before:], can_choose(self.run)
        if not guided or curve[-1] == max(curve):
            state |= {"layer": layer, "layer_epoch": np.array(candidate.epochs)}
        stalled = max(curve) < max(curve[:-PATIENCE], default=-1) + LEAST_GAIN
        enough = state["steps"] >= LEAST_STEPS and (stalled if guided else len(curve) >= EPOCHS)
        return enough or len(curve) == self.group.protocol.epochs

    def _end_stage(self, candidate: CandidateState) -> None:
        state, first = candidate.paused, not candidate.paused["epochs_before"]
        layer = Standard.of(*(s.scores(state["layer"]) for s in (self.train, self.val)))
        train, val, a = layer.train, layer.val, np.zeros_like(layer.mean)
        weights = self.train.weights(state["layer"])
        if names := self.names:
            evidence, trusted = judge_names(names.train, self.labels.present, self.shares)
            if first or candidate.best["blend"].any():  # or else it is `regions` to the end
                a = trusted * name_weight(self.run, layer, names, trusted)
            train, val = train + a * names.train, val + a * names.val
            weights |= {"evidence": evidence, "trusted": trusted, "blend": a}

        val_map = self._val_map(val)
        if first or val_map >= candidate.val_map or not can_choose(self.run):
            candidate.best = weights | self._as_logits(weights, layer, a, val)
            candidate.kept = [int(state["layer_epoch"]), val_map]
        if first and self.labels.unknown.any():
            guessed, ignored = np.zeros((2, *self.run.labels.present.shape), bool)
            rows = self.group.rows
            guessed[rows], ignored[rows] = guess_labels(self.labels, train, self.shares, a > 0)
            self._begin_stage(candidate, guessed, ignored)
        else:
            candidate.status = "done"

    def _as_logits(self, weights: Weights, layer: Standard, a: Floats, val: Floats) -> Weights:
        """With standardising and Platt's scaling folded in. A positive factor keeps a maximum."""
        slopes, offsets = to_logits(self.run, val, self.shares)
        gain = slopes / layer.deviation
        folded: dict[str, Array] = {
            "weight": gain[:, None] * weights["weight"],
            "bias": gain * (weights["bias"] - layer.mean) + offsets,
        }
        if self.names:
            folded["name_weight"] = slopes * a / self.names.deviation
            folded["bias"] -= folded["name_weight"] * self.names.mean
            folded["text"] = self.features.require_names()
        return {name: values.astype(np.float32) for name, values in folded.items()}

    def _with(self, guessed: Bools) -> Labels:
        return Labels(self.run.labels.present | guessed, self.run.labels.absent)

    def _val_map(self, scores: Floats) -> float:
        return float(mean_average_precision(self.run.val_labels, scores))

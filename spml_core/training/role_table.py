"""ROLE's table of label logits, under dense Adam, at a cost of O(batch) a step.

Between two visits a row's gradient is zero, so its moments m and v only decay, and dense Adam
moves it by

    lr * sum over steps t of  a_t m / (b_t sqrt(v) + eps),

where a_t and b_t hold the decay and the bias correction. To first order in eps that is

    lr * C1 m / (sqrt(v) + eps C2 / C1),   C1 = sum a_t / b_t,   C2 = sum a_t / b_t^2.

The sums depend on the two steps alone, so a row is brought up to date when it is next needed.
"""

from functools import cache
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from spml_core.arrays import Floats, Ints
from spml_core.labels import Labels

BETA1, BETA2, EPS = 0.9, 0.999, 1e-8
LR_FACTOR = 10
# In the first steps b_t changes too fast for one first-order term, so the sum is taken in pieces.
_EARLY, _EARLY_CUTS = 100, (1, 2, 4, 7, 12, 20, 32)
_SETTLED = 30_000  # steps after which Adam's bias corrections are 1


def first_table(labels: Labels, seed: int) -> Floats:
    """(N, 3, L): logits, then Adam's two moments."""
    unsure, sure = np.log(0.6 / 0.4), np.log(0.995 / 0.005)
    images, classes = shape = labels.present.shape
    table = np.zeros((images, 3, classes), np.float32)
    logits = table[:, 0]
    logits[:] = (2 * np.random.default_rng([seed, 2]).random(shape, np.float32) - 1) * unsure
    logits[labels.absent] = -sure
    logits[labels.present] = sure
    return table


class RoleTables:
    """The tables of H layers that see the same batches."""

    def __init__(self, tables: list[Tensor], last_visit: Ints, lr: Tensor) -> None:
        self.tables, self.last_visit, self.lr = tables, last_visit, LR_FACTOR * lr

    def fetch(self, rows: Tensor, step: int) -> Tensor:
        """(H, B, L) logits as dense Adam would have them just before `step` (counted from 1)."""
        self._rows, visited = rows, rows.cpu().numpy()
        last = self.last_visit[visited]
        self.last_visit[visited] = step
        self._block = torch.stack([table.index_select(0, rows) for table in self.tables])
        logits, m, v = self._block.unbind(2)
        push, root = m * self.lr, v.sqrt()
        cuts = _EARLY_CUTS if ((last > 0) & (last < _EARLY)).any() else ()
        for start, stop in pairwise([0, *cuts, step]):
            c1, c2 = (_sum(last, start, stop, step, power) for power in (1, 2))
            gain, eps = self._columns(c1, EPS * (c2 + 1e-300) / (c1 + 1e-300))
            logits.addcdiv_(push * gain, root + eps, value=-1)
        decay1, decay2 = self._columns(BETA1 ** (step - last), BETA2 ** (step - last))
        m.mul_(decay1)
        v.mul_(decay2)
        return logits.clone()

    def apply(self, gradient: Tensor) -> None:
        """Fold the fetched rows' gradient into their moments. They move at their next fetch."""
        _, m, v = self._block.unbind(2)
        m.add_(gradient, alpha=1 - BETA1)
        v.addcmul_(gradient, gradient, value=1 - BETA2)
        for table, block in zip(self.tables, self._block, strict=True):
            table.index_copy_(0, self._rows, block)

    def _columns(self, *per_row: Floats) -> Tensor:
        return torch.from_numpy(np.stack(per_row, dtype=np.float32)[..., None]).to(self.lr.device)


def _sum(last: Ints, start: int, stop: int, step: int, power: int) -> Floats:
    """The sum of a_t / b_t^power over last + start <= t < min(last + stop, step)."""
    ratio, tails = _tail_sums(power)
    gaps = np.minimum([[start], [stop]], step - last)
    from_start, from_stop = ratio**gaps * tails[np.minimum(last + gaps, _SETTLED)]
    return np.asarray(from_start - from_stop)


@cache
def _tail_sums(power: int) -> tuple[float, Floats]:
    """The terms' ratio of decay, and for each step the sum from there to infinity."""
    ratio, window = BETA1 / BETA2 ** (power / 2), 400
    steps = np.arange(_SETTLED + window).clip(1)  # step 0 marks a row that was never visited
    corrections = (1 - BETA2**steps) ** (power / 2) / (1 - BETA1**steps)
    return ratio, np.correlate(corrections, ratio ** np.arange(window))

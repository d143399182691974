"""Bringing an early-stopped head's probabilities to where its loss wants them.

From a zero start the ranking is at its best long before the logits have moved far from 0, so every
probability is still near 0.5. One positive scale and an offset for each class, fitted with the
run's own loss and training labels, mend that. They cannot change any class's ranking, nor mAP.
"""

import numpy as np
import torch

from spml_core.training.batch import Batch
from spml_core.training.inputs import Inputs
from spml_core.training.losses import Loss
from spml_core.training.state import Group, Search

STEPS = 30
CHUNK = 2048  # images at a time, to bound memory
LARGEST_OFFSET, LARGEST_LOG_SCALE = 20.0, 3.0


def calibrate(search: Search, group: Group, loss: Loss, inputs: Inputs) -> None:
    head, device = search.winner(), inputs.train.device
    if head is None or head.best is None:
        return
    chunks = [
        (
            inputs.logits(head.best, rows)[None],
            torch.as_tensor(search.named[rows], device=device)[None],
            torch.as_tensor(search.complete[rows, None], device=device),
        )
        for rows in np.array_split(group.rows, 1 + len(group.rows) // CHUNK)
    ]
    parameters = {
        name: torch.full((1, 1, 1), value, device=device)
        for name, value in head.candidate.parameters.items()
    }
    epoch = int(np.argmax(head.val_maps)) + 1

    # The offsets, then the scale's logarithm. Rprop needs no learning rate, whatever the loss.
    fit = torch.zeros(len(head.best) + 1, device=device)
    limit, stride = torch.full_like(fit, LARGEST_OFFSET), torch.full_like(fit, 0.6)
    limit[-1], stride[-1] = LARGEST_LOG_SCALE, 0.15
    direction = torch.zeros_like(fit)
    for _ in range(STEPS):
        trial = fit.clone().requires_grad_()
        for logits, named, complete in chunks:
            z = logits * trial[-1].exp() + trial[:-1]
            negative = (complete & ~named).float() if complete.any() else None
            # ROLE's table has come to agree with the head, so the head stands in for it.
            batch = Batch(z, named.float(), negative, epoch, group.k, g=z.detach())
            torch.autograd.backward(loss.function(batch, **parameters).mean())
        assert trial.grad is not None
        previous, direction = direction, trial.grad.nan_to_num().sign()
        turned = previous * direction
        stride *= torch.where(turned > 0, 1.2, torch.where(turned < 0, 0.5, 1.0))
        fit = (fit - stride * direction).clamp(-limit, limit)
    head.best = head.best * np.float32(fit[-1].exp().item())
    head.best[:, -1] += fit[:-1].cpu().numpy()

"""The losses by name. A new one is a function in `formulas` and an entry in `LOSSES`."""

from spml_core.training.losses import formulas
from spml_core.training.losses.loss import Loss

__all__ = ["LOSSES", "PAPER_LOSSES", "Loss"]

# The first value of each parameter is the published one.
LOSSES = {
    "an": Loss(
        formulas.assume_negative, help="Assume negative: every unknown label counts as absent."
    ),
    "an-ls": Loss(
        formulas.label_smoothing,
        {"smoothing": [0.1]},
        "Assume negative, with label smoothing to soften its mistakes.",
        ranges={"smoothing": (0, 0.5)},
    ),
    "role": Loss(
        formulas.online_label_estimation,
        help="Regularised online label estimation: learns the unknown labels as it trains.",
        needs_k=True,
        learns_labels=True,
    ),
    "em": Loss(
        formulas.entropy_maximisation,
        {"alpha": [0.1]},
        "Entropy maximisation: stays undecided about unknown labels.",
        threshold=0.75,
        ranges={"alpha": (0, 10)},
    ),
    "wan": Loss(
        formulas.weak_negatives,
        {"weight": [1, 8]},
        "Weak assume negative: an image's unknown labels together weigh as a few positives.",
        ranges={"weight": (0, 100_000)},
    ),
    "epr": Loss(
        formulas.expected_positives,
        {"strength": [1, 30]},
        "Expected positive regularisation: ignores unknown labels, but predicts k an image.",
        ranges={"strength": (0, 100_000)},
        needs_k=True,
        starts_low=True,
    ),
    "hill": Loss(
        formulas.hill,
        {"margin": [1, 0]},
        "Hill: lets go of unknown labels that look clearly positive.",
        ranges={"margin": (0, 20)},
        starts_low=True,
    ),
    "asl": Loss(
        formulas.asymmetric,
        {"focus": [4, 1], "shift": [0.05]},
        "Asymmetric loss: ignores unknown labels that already look clearly negative.",
        ranges={"focus": (0, 20), "shift": (0, 0.99)},
    ),
    "ll-r": Loss(
        formulas.reject_large_losses,
        {"rate": [0.005, 0.0005]},
        "Large-loss rejection: drops a growing share of the likeliest unknown labels.",
        ranges={"rate": (0, 1)},
    ),
    "ll-ct": Loss(
        formulas.correct_large_losses,
        {"rate": [0.002, 0.0002]},
        "Large-loss correction: turns a growing share of the likeliest unknown labels positive.",
        ranges={"rate": (0, 1)},
    ),
    "ll-cp": Loss(
        formulas.correct_for_good,
        {"rate": [0.001, 0.0001]},
        "Permanent large-loss correction: the likeliest unknown labels turn positive, and stay so.",
        ranges={"rate": (0, 1)},
        remembers=True,
    ),
    "em-apl": Loss(
        formulas.pseudo_negatives,
        {"alpha": [0.1], "beta": [0.9], "share": [0.9], "warm_up": [5, 1]},
        "Entropy maximisation, with soft negative pseudo-labels for the unlikeliest labels.",
        threshold=0.75,
        ranges={"alpha": (0, 10), "beta": (0, 10), "share": (0, 1), "warm_up": (1, 10_000)},
        remembers=True,
        after_epoch=formulas.label_unlikeliest,
    ),
    "gr": Loss(
        formulas.generalised_robust,
        {"q2": [0.01], "q3": [1, 0.1]},
        "Generalised robust loss: soft pseudo-labels for unknown labels, under a bounded cost.",
        starts_low=True,
        ranges={"q2": (1e-6, 10), "q3": (1e-6, 10)},
    ),
}
PAPER_LOSSES = ("an", "an-ls", "role", "em")

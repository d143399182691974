"""`Lab`'s calls on biases, label sets and annotators."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from spml_core.api.base import Calls
from spml_core.pipeline.labels import label_sets
from spml_core.pipeline.labels.biases import BiasOffer, offers
from spml_core.pipeline.labels.label_sets import SEEDS
from spml_core.pipeline.labels.survival import Starvation, starvation, survival
from spml_core.studies.annotators import AnnotatorStudy, study_annotators
from spml_core.studies.images import Picture, find_image
from spml_core.text import as_list


class LabelCalls(Calls):
    def biases(self, name: str) -> list[BiasOffer]:
        """List every bias, and say why a dataset cannot support some of them.

        Parameters
        ----------
        name
            The dataset.

        Returns
        -------
        An entry for each built-in bias, each bias of the plugin and each imported label set. It has
        the name (`bias`), a `description`, and in `unavailable` the reason that it cannot be
        trained on, or None.

        Examples
        --------
        >>> [offer.bias for offer in lab.biases("demo") if offer.unavailable]
        ['size-mask']
        """
        return offers(self._store(name), self._options())

    def survival(self, name: str, bias: str) -> pd.DataFrame:
        """Calculate how many labels of each class a bias is expected to keep.

        Parameters
        ----------
        name
            The dataset.
        bias
            The name of a bias or of an imported label set.

        Returns
        -------
        A row for each class. `positives` counts its training images, `expected_labels` those in
        which it would be named, and `expected_share` is their ratio. `median_area` is the share of
        an image that the class typically covers.

        Examples
        --------
        >>> lab.survival("demo", "size").nsmallest(3, "expected_share")
        """
        return survival(self._store(name), bias, self._options())

    def starvation(
        self,
        name: str,
        biases: Sequence[str],
        seeds: Sequence[int] = SEEDS,
        *,
        draw: bool = False,
        **options: Any,
    ) -> Starvation:
        """Find the classes that biases leave with very few labels, as `spml labels` does.

        Parameters
        ----------
        name
            The dataset.
        biases
            The biases to compare.
        seeds
            The seeds of the label sets whose actual counts are added to the expected ones.
        draw
            Whether to draw the label sets that are not stored yet.
        **options
            `frequency_source` (spotting, table or captions) for the semantic bias, and
            `size_exponent` and `distance_exponent` for the custom one.

        Returns
        -------
        An object whose `classes` has a row for each bias and class, and whose `label_sets` lists
        the stored label sets. `starved()` selects the classes with too few labels.

        Examples
        --------
        >>> lab.starvation("demo", ["uniform", "size"], draw=True).starved()
        """
        biases, seeds = as_list("biases", biases, str), as_list("seeds", seeds, int)
        return starvation(self._store(name), biases, seeds, self._options(**options), draw=draw)

    def import_labels(self, name: str, path: str | Path, bias: str = "own") -> list[str]:
        """Import one label per image from a CSV file, so that models can train on them.

        Parameters
        ----------
        name
            The dataset.
        path
            A CSV file with the columns `image_id` or `file_name`, and `class`.
        bias
            The name under which `train` and the tables show these labels.

        Returns
        -------
        The lines of the import report.

        Examples
        --------
        >>> report = lab.import_labels("demo", "named.csv", "team")
        >>> runs = lab.train("demo", biases="team")
        """
        return label_sets.import_label_set(self._store(name), bias, Path(path))[1]

    def image(self, name: str, image: str | int, **options: Any) -> Picture:
        """Describe one image, with each class's chance of being named under every bias.

        Parameters
        ----------
        name
            The dataset.
        image
            The image's id or file name.
        **options
            The options of the biases, as for `starvation`.

        Returns
        -------
        An object with the image's `split`, `labels`, `boxes` and `captions`, and `probabilities` by
        bias and then by class.

        Examples
        --------
        >>> lab.image("demo", 7).probabilities["size"]
        """
        return find_image(self._store(name), str(image), self._options(**options))

    def annotators(
        self, name: str, *, pilot: str | Path | None = None, save_for: str | None = None
    ) -> AnnotatorStudy:
        """Measure how well each bias predicts the class that people name first.

        Parameters
        ----------
        name
            The dataset.
        pilot
            Your annotators' answers: a CSV file as for `import_labels`, or the name of an imported
            label set. By default the dataset's captions stand in for them.
        save_for
            A dataset with the same classes. A model fitted to these answers becomes its `fitted`
            bias.

        Returns
        -------
        An object whose `scores` has each bias's log loss and top-1 accuracy on held-out images,
        with 95% intervals. `classes` says how often each class is named.

        Examples
        --------
        >>> lab.annotators("demo").scores[["bias", "top1"]]
        """
        target = self._store(save_for) if save_for else None
        return study_annotators(self._store(name), self._options(), pilot, target)

"""`Lab`'s calls on single images."""

from collections.abc import Sequence
from typing import Unpack

from spml_core.api.base import BiasSettings, Calls
from spml_core.pipeline.thumbnails import THUMBNAIL, Shot, shots
from spml_core.studies.images import Gallery, Picture, Selection, seeing_runs, select


class ImageCalls(Calls):
    def image(self, name: str, image: str | int, **settings: Unpack[BiasSettings]) -> Picture:
        """By id or file name: its labels and boxes, and the probabilities under every bias."""
        gallery = self.images(name, Selection(order="file"), **settings)
        return gallery.picture(gallery.store.dataset.find(str(image)))

    def images(
        self, name: str, selection: Selection | None = None, **settings: Unpack[BiasSettings]
    ) -> Gallery:
        """The images that pass a selection; by default all, the most disputed first."""
        return select(self._store(name), selection or Selection(), self._options(**settings))

    def shots(self, name: str, rows: Sequence[int], *, pixels: int = THUMBNAIL) -> list[Shot]:
        """The photographs of these rows with their boxes, reduced and encoded for a page."""
        return shots(self._workspace, self._store(name), rows, pixels)

    def heat_runs(self, name: str) -> dict[str, str]:
        """The keys and titles of the runs that `heat_map` takes."""
        return seeing_runs(self._store(name))

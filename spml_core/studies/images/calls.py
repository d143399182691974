"""`Lab`'s calls on single images."""

from typing import Unpack

from spml_core.studies.base import BiasSettings, Calls
from spml_core.studies.images.gallery import Gallery, Selection, select
from spml_core.studies.images.picture import Picture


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

"""The demo dataset: synthetic scenes that are made up from a seed and drawn on demand."""

from spml_core.datasets.demo.drawing import draw_scene, original_scenes
from spml_core.datasets.demo.scenes import make_demo

__all__ = ["draw_scene", "make_demo", "original_scenes"]

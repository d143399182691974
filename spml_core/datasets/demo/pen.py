"""A few flat shapes, drawn large so that their edges are smooth once reduced."""

from itertools import pairwise

from PIL import Image, ImageColor, ImageDraw

Point = tuple[float, float]


def mix(colour: str, other: str, share: float) -> str:
    pairs = zip(ImageColor.getrgb(colour), ImageColor.getrgb(other), strict=True)
    return "#" + "".join(f"{round(a + (b - a) * share):02x}" for a, b in pairs)


def shade(colour: str, share: float = 0.2) -> str:
    return mix(colour, "#1d2340", share)


def tint(colour: str, share: float = 0.3) -> str:
    return mix(colour, "#ffffff", share)


class Pen:
    """Draws in units of `scale` pixels. Outlines are written as in SVG: "x,y x,y ..."."""

    def __init__(self, image: Image.Image, scale: float) -> None:
        self.draw = ImageDraw.Draw(image)
        self.scale = scale

    def box(self, fill: str, x: float, y: float, w: float, h: float, radius: float = 0) -> None:
        corners = [round(value * self.scale) for value in (x, y, x + w, y + h)]
        self.draw.rounded_rectangle(corners, int(radius * self.scale), fill)

    def oval(self, fill: str, x: float, y: float, rx: float, ry: float | None = None) -> None:
        self.draw.ellipse(self._around(x, y, rx, ry or rx), fill)

    def ring(self, fill: str, x: float, y: float, radius: float, width: float) -> None:
        bounds = self._around(x, y, radius, radius)
        self.draw.ellipse(bounds, outline=fill, width=round(width * self.scale))

    def pie(self, fill: str, x: float, y: float, rx: float, ry: float, turn: Point) -> None:
        """The part of an oval between two angles, in degrees clockwise from the right."""
        self.draw.pieslice(self._around(x, y, rx, ry), *turn, fill)

    def shape(self, fill: str, outline: str | list[Point]) -> None:
        self.draw.polygon(self._pixels(_points(outline)), fill)

    def blob(self, fill: str, outline: str) -> None:
        """A shape with its corners rounded off (Chaikin's scheme). A repeated point stays sharp."""
        points = _points(outline)
        for _ in range(3):
            points = [
                (a[0] + (b[0] - a[0]) * t, a[1] + (b[1] - a[1]) * t)
                for a, b in pairwise([*points, points[0]])
                for t in (0.25, 0.75)
            ]
        self.shape(fill, points)

    def line(self, fill: str, width: float, path: str | list[Point]) -> None:
        points = _points(path)
        self.draw.line(self._pixels(points), fill, round(width * self.scale))
        for x, y in points:
            self.oval(fill, x, y, width / 2 - 0.5 / self.scale)

    def _around(self, x: float, y: float, rx: float, ry: float) -> list[Point]:
        return self._pixels([(x - rx, y - ry), (x + rx, y + ry)])

    def _pixels(self, points: list[Point]) -> list[Point]:
        return [(x * self.scale, y * self.scale) for x, y in points]


def _points(outline: str | list[Point]) -> list[Point]:
    if not isinstance(outline, str):
        return outline
    pairs = (pair.split(",") for pair in outline.split())
    return [(float(x), float(y)) for x, y in pairs]

"""A drawing for each class of the demo, and the pen that draws them.

Each fills a square of 100 units, and `look` picks its colours and details. They are drawn large, so
that their edges are smooth once reduced.
"""

from collections.abc import Callable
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


LOOKS = 6
INK, WHITE, GLASS, STEEL = "#2b2f42", "#fffdf7", "#c9ecf7", "#aab3c2"
RED, ORANGE, YELLOW = "#e5484d", "#f58a3c", "#ffc93c"
TEAL, BLUE, PURPLE, PINK = "#1fa99d", "#3b76d6", "#8a5fd0", "#f06fa4"
BRIGHT = (RED, BLUE, YELLOW, TEAL, ORANGE, PURPLE)


def person(pen: Pen, look: int) -> None:
    skin = ("#f6c9a4", "#9a6240", "#e3a97c", "#f6c9a4", "#70452e", "#e3a97c")[look]
    hair = ("#5a3825", INK, INK, "#d98e32", INK, "#8c3f24")[look]
    top, trousers = BRIGHT[look], ("#34477c", "#3d405b")[look % 2]
    pen.line(shade(trousers), 8, "47,54 44,75 38,93")
    pen.line(trousers, 8, "53,54 57,74 58,93")
    pen.line(INK, 5, "37,96 43,97")
    pen.line(INK, 5, "57,97 65,97")
    pen.line(skin, 5, "41,29 34,42 32,54")
    pen.line(skin, 5, "59,29 64,42 69,50")
    pen.oval(hair, 49, 10.5, 10)
    if look % 2:
        pen.box(hair, 38, 8, 14, 19, 5)
        pen.blob(top, "41,36 59,36 67,69 67,69 33,69 33,69")
    pen.box(shade(skin, 0.12), 47, 18, 6, 8)
    pen.box(top, 39.5, 24, 21, 33, 6)
    pen.line(top, 7, "42,28 38,36")
    pen.line(top, 7, "58,28 61.5,36")
    pen.oval(skin, 51, 13, 8, 8.5)
    pen.blob(hair, "40,15 41,2 58,1 61,9 50,7")
    for x in (50.5, 56):
        pen.oval(INK, x, 13, 0.9)


def tree(pen: Pen, look: int) -> None:
    leaves = ("#3d9a5b", "#2c7f5e", "#62ad45", "#e39435", "#23745a", "#3d9a5b")[look]
    pen.shape("#7a5238", "46.5,55 53.5,55 55.5,100 44.5,100")
    if look in (1, 4):
        for top, half, base in ((36, 36, 84), (17, 29, 60), (0, 20, 36)):
            pen.shape(leaves, [(50, top), (50 + half, base), (50 - half, base)])
            pen.shape(shade(leaves), [(50, top), (50 + half, base), (54, base)])
        return
    for x, y, radius in ((30, 52, 18), (70, 52, 18), (50, 52, 20)):
        pen.oval(shade(leaves), x, y, radius)
    for x, y, radius in ((31, 39, 18), (67, 36, 18), (50, 22, 22), (48, 42, 18)):
        pen.oval(leaves, x, y, radius)
    for x, y, radius in ((42, 17, 8), (28, 35, 5)):
        pen.oval(tint(leaves, 0.18), x, y, radius)
    pen.line("#7a5238", 3, "39,62 50,76 61,60")
    if look == 5:
        for x, y in ((60, 20), (38, 44), (72, 42), (53, 36), (25, 54)):
            pen.oval(RED, x, y, 2.4)


def _wheel(pen: Pen, x: float, y: float, radius: float) -> None:
    for colour, share in ((INK, 1), (STEEL, 0.55), (WHITE, 0.22)):
        pen.oval(colour, x, y, radius * share)


def car(pen: Pen, look: int) -> None:
    paint = BRIGHT[look]
    pen.blob(paint, "10,26 12,20 24,1 30,1 58,1 64,1 78,20 78,26")
    pen.box(paint, 1, 17, 98, 19, 7)
    pen.box(shade(paint), 0, 30, 100, 7, 3)
    pen.shape(GLASS, "21,17 28,5.5 42,5.5 42,17")
    pen.shape(GLASS, "46,17 46,5.5 60,5.5 69,17")
    pen.line(shade(paint), 1.5, "48,22 53,22")
    pen.oval("#fff2b0", 95, 23.5, 3)
    pen.box("#b3263a", 1, 22, 4, 5, 1)
    for x in (23, 77):
        _wheel(pen, x, 36, 9.5)


def bird(pen: Pen, look: int) -> None:
    coat = ("#44506e", "#c9403f", "#2f63b8", "#44506e", "#6b5a7e", "#2f63b8")[look]
    pen.blob(shade(coat), "50,48 56,14 72,4 72,4 68,48")
    pen.shape(shade(coat), "30,48 0,42 7,54 2,66 32,60")
    pen.shape(ORANGE, "86,37 100,44 86,49")
    pen.oval(coat, 52, 55, 30, 17)
    pen.pie(tint(coat, 0.75), 54, 57, 25, 15, (0, 170))
    pen.oval(coat, 77, 43, 13)
    pen.blob(tint(coat, 0.2), "38,58 22,24 18,0 18,0 52,18 64,56")
    pen.oval(WHITE, 81, 40, 3)


def house(pen: Pen, look: int) -> None:
    wall = ("#fbe9cf", "#f6c7b0", "#fdf5e6", "#f8dd94", "#c9dff0", "#fbe9cf")[look]
    roof = ("#c8553d", "#5b6684", "#a8453c")[look % 3]
    pen.box(shade(roof), 70, 2, 9, 22)
    pen.box(wall, 9, 36, 82, 53)
    pen.box(shade(wall, 0.14), 9, 36, 82, 6)
    pen.shape(roof, "0,38 50,0 100,38" if look % 2 else "0,38 17,8 83,8 100,38")
    pen.oval(WHITE, 50, 23, 6.5)
    pen.oval("#6fa8cf", 50, 23, 4.6)
    pen.box(shade(BRIGHT[look], 0.3), 42, 57, 16, 32, 2)
    pen.oval(YELLOW, 54.5, 74, 1.2)
    for x in (16, 66):
        pen.box(WHITE, x, 52, 18, 20, 1)
        for dx, dy in ((2, 2), (10, 2), (2, 11), (10, 11)):
            pen.box("#6fa8cf", x + dx, 52 + dy, 6, 7)
    pen.box(shade(wall, 0.3), 7, 86, 86, 3)


def dog(pen: Pen, look: int) -> None:
    coat = ("#c98445", "#e0ac62", "#8a5a3b")[look % 3]
    pen.line(shade(coat), 7, "31,48 34,73")
    pen.line(shade(coat), 7, "58,48 55,73")
    pen.line(coat, 6, "18,36 7,27 3,14")
    pen.box(coat, 14, 29, 58, 26, 12)
    pen.line(coat, 8, "22,48 16,62 17,73 20,73")
    pen.line(coat, 8, "65,48 67,73 70,73")
    pen.line(coat, 18, "63,38 73,18")
    if look > 2:
        pen.pie(shade(coat, 0.4), 38, 29, 13, 14, (0, 180))
    pen.line(BRIGHT[look], 4, "60,25 76,33")
    pen.oval(coat, 76, 14, 14, 13)
    pen.box(tint(coat, 0.55), 80, 13, 18, 13, 6)
    pen.oval(INK, 96.5, 16, 3.4)
    pen.oval(INK, 81, 10, 2)
    pen.blob(shade(coat, 0.45), "66,-1 76,2 72,26 58,26")


def boat(pen: Pen, look: int) -> None:
    hull = shade(BRIGHT[look], 0.15)
    pen.line("#7a5238", 2.4, "48,2 48,84")
    pen.shape(RED, "49,0 62,4 49,8")
    pen.blob(WHITE, "45,9 45,9 45,75 45,75 7,75 7,75 20,38")
    pen.blob(tint(BRIGHT[(look + 2) % LOOKS], 0.2), "51,14 51,14 76,42 84,75 84,75 51,75 51,75")
    pen.blob(hull, "0,80 0,80 92,80 92,80 80,100 72,100 16,100 8,100")
    pen.line(WHITE, 2.2, "6,86 84,86")


def sheep(pen: Pen, look: int) -> None:
    wool, face = (WHITE, "#f3e9d8")[look % 2], ("#3b3644", "#55464a")[look // 3]
    for x in (22, 33, 55, 66):
        pen.line(face, 5.5, [(x, 50), (x, 71)])
    for x, y in ((22, 42), (39, 46), (56, 45), (69, 38)):
        pen.oval(shade(wool, 0.12), x, y, 13)
    for x, y in ((13, 29), (24, 17), (41, 13), (58, 16), (66, 30), (29, 36), (48, 36), (42, 24)):
        pen.oval(wool, x, y, 13)
    pen.oval(face, 71, 20, 8, 3.6)
    pen.blob(face, "74,8 94,8 103,36 84,40")
    pen.oval(wool, 83, 9, 9, 6.5)
    pen.oval(WHITE, 89, 21, 2)


def umbrella(pen: Pen, look: int) -> None:
    cloth = (RED, BLUE, PINK, TEAL, ORANGE, RED)[look]
    pen.line("#8d6a4a", 3, "49,2 49,98")
    for index, rx in enumerate((49, 31, 11)):
        pen.pie(WHITE if index % 2 else cloth, 49, 38, rx, 33, (180, 360))
    for index, (x, rx) in enumerate(((9, 9), (28, 10), (49, 11), (70, 10), (89, 9))):
        pen.pie(shade(WHITE if index % 2 else cloth, 0.1), x, 38, rx, 6, (0, 180))


def bench(pen: Pen, look: int) -> None:
    wood = ("#b9783f", "#9c5b38", "#d19a58")[look % 3]
    for x, out in ((14, -5), (86, 5)):
        pen.line(INK, 4, [(x, 3), (x, 38), (x + out, 53)])
    for y in (0, 9, 18):
        pen.box(wood, 5, y, 90, 6.5, 2)
    pen.box(tint(wood, 0.2), 0, 30, 100, 7, 2.5)
    pen.box(shade(wood), 2, 36, 96, 3, 1)


def ball(pen: Pen, look: int) -> None:
    colours = (BRIGHT[look], WHITE, PINK, WHITE, BRIGHT[(look + 1) % LOOKS], WHITE)
    pen.oval(shade(BRIGHT[look]), 50, 50, 50)
    for index, colour in enumerate(colours):
        start = 60 * index + 20 * look
        pen.pie(colour, 50, 50, 46, 46, (start, start + 60))
    pen.oval(WHITE, 50, 50, 10)


def bicycle(pen: Pen, look: int) -> None:
    for x in (20, 80):
        for dx, dy in ((17, 0), (0, 17), (12, 12), (12, -12)):
            pen.line(STEEL, 0.8, [(x - dx, 42 - dy), (x + dx, 42 + dy)])
        pen.ring(INK, x, 42, 20, 4)
    pen.line(BRIGHT[look], 3.8, "46,43 20,42 36,17 70,15 46,43 33,9")
    pen.line(BRIGHT[look], 3.8, "80,42 67,6")
    pen.line(INK, 3.2, "67,7 66,2 75,2")
    pen.line(INK, 4.5, "27,7 38,8")
    pen.oval(INK, 46, 43, 4)


def traffic_light(pen: Pen, look: int) -> None:
    pen.box("#596178", 48, 40, 4, 58)
    pen.box(INK, 44.5, 94, 11, 6, 1.5)
    pen.box(INK, 39, 0, 22, 48, 5)
    for index, colour in enumerate(("#ff5252", YELLOW, "#3ee08a")):
        pen.oval(colour if index == look % 3 else shade(colour, 0.35), 50, 9.5 + 14.5 * index, 5.8)


def bus(pen: Pen, look: int) -> None:
    paint = ("#f7b32b", "#d63b3b", "#2f9e77")[look % 3]
    pen.box(paint, 0, 0, 100, 40, 5)
    pen.box(WHITE if look > 2 else shade(paint), 0, 25, 100, 3.5)
    for x in (5, 22, 39, 56):
        pen.box("#41597f", x, 7, 14, 14, 2)
    pen.box("#41597f", 90, 7, 10, 16, 2)
    for door in (74, 80.5):
        pen.box(GLASS, door, 7, 5.5, 27, 1)
    pen.box(INK, 0, 36, 100, 4, 1.5)
    pen.oval("#fff2b0", 96.5, 32, 2.2)
    for x in (19, 62):
        _wheel(pen, x, 39, 7.5)


def kite(pen: Pen, look: int) -> None:
    first, second = ((PINK, YELLOW), (RED, YELLOW), (PURPLE, PINK))[look % 3]
    pen.line(INK, 1.2, "30,60 28,70 20,77 18,87 10,94 1,99")
    pen.shape(first, "46,0 66,29 30,62 18,18")
    pen.shape(second, "46,0 66,29 40,23")
    pen.shape(second, "18,18 30,62 40,23")
    for x, y in ((27, 71), (19, 83), (10, 94)):
        pen.shape(first, [(x - 6, y - 5), (x + 6, y + 5), (x + 6, y - 3), (x - 6, y + 3)])


def balloon(pen: Pen, look: int) -> None:
    cloth, stripe = BRIGHT[look], (YELLOW, WHITE, RED, YELLOW, WHITE, PINK)[look]
    for side in (-1, 1):
        pen.line(INK, 1, [(50 + 8 * side, 78), (50 + 6 * side, 90)])
    for colour, half in ((cloth, 36), (stripe, 24), (cloth, 9)):
        pen.oval(colour, 50, 34, half, 34)
        waist, neck = 0.82 * half, half / 4
        pen.shape(colour, [(50 - waist, 53), (50 + waist, 53), (50 + neck, 79), (50 - neck, 79)])
    pen.box(shade(cloth), 41, 77, 18, 4, 1)
    pen.box("#9c6a3c", 42, 88, 16, 12, 2.5)


SPRITES: dict[str, Callable[[Pen, int], None]] = {
    "person": person,
    "tree": tree,
    "car": car,
    "bird": bird,
    "house": house,
    "dog": dog,
    "boat": boat,
    "sheep": sheep,
    "umbrella": umbrella,
    "bench": bench,
    "ball": ball,
    "bicycle": bicycle,
    "traffic light": traffic_light,
    "bus": bus,
    "kite": kite,
    "balloon": balloon,
}

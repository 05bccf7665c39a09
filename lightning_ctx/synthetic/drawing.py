"""Synthetic scenes as pictures. No model reads them: they show a person what the boxes mean."""

from PIL import Image, ImageDraw

from lightning_ctx.synthetic.scenes import SHAPES, SIZE, SceneObject

SKY, GROUND, DARK, GLASS = "#bfe0f7", "#b5d398", "#2f3542", "#e9f4fb"
# Each part is a shape, a colour and its points, in hundredths of the object's box.
PARTS: dict[str, list[tuple[str, str, tuple[int, ...]]]] = {
    "sun": [("ellipse", "#f9c823", (0, 0, 100, 100))],
    "cloud": [
        ("ellipse", "white", (0, 35, 55, 100)),
        ("ellipse", "white", (20, 0, 75, 90)),
        ("ellipse", "white", (45, 30, 100, 100)),
    ],
    "airplane": [
        ("ellipse", "#66738a", (0, 35, 100, 68)),
        ("polygon", "#66738a", (0, 0, 10, 0, 28, 50, 5, 50)),
        ("polygon", "#49546a", (42, 50, 66, 50, 42, 100, 32, 100)),
    ],
    "building": [
        ("rectangle", "#a9785c", (0, 0, 100, 100)),
        *(("rectangle", GLASS, (x, y, x + 24, y + 16)) for x in (16, 60) for y in (12, 40, 68)),
    ],
    "tree": [("rectangle", "#6e4b2a", (42, 55, 58, 100)), ("ellipse", "#2f8a4c", (0, 0, 100, 72))],
    "car": [
        ("polygon", "#d6453a", (0, 82, 0, 42, 18, 38, 30, 0, 68, 0, 82, 38, 100, 46, 100, 82)),
        ("polygon", GLASS, (27, 38, 35, 10, 64, 10, 73, 38)),
        *(("ellipse", DARK, (x, 62, x + 20, 100)) for x in (12, 68)),
    ],
    "truck": [
        ("rectangle", "#3569b8", (0, 0, 68, 82)),
        ("polygon", "#eb9a2d", (70, 82, 70, 22, 90, 22, 100, 50, 100, 82)),
        *(("ellipse", DARK, (x, 68, x + 18, 100)) for x in (10, 72)),
    ],
    "person": [
        ("ellipse", "#e0ac86", (26, 0, 74, 24)),
        ("polygon", "#8257c5", (22, 24, 78, 24, 100, 62, 0, 62)),
        *(("rectangle", DARK, (x, 62, x + 20, 100)) for x in (24, 56)),
    ],
}


def foot(item: SceneObject) -> float:
    return item[2] + item[4]


def visible_horizon(scene: list[SceneObject]) -> float | None:
    """Where the scene's buildings and trees stand, if it has any."""
    return min((foot(item) for item in scene if SHAPES[item[0]][0] == "scenery"), default=None)


def picture(scene: list[SceneObject], zoom: int = 4) -> Image.Image:
    """An RGB picture of 128 * zoom pixels a side."""
    ground = [foot(item) - 10 for item in scene if SHAPES[item[0]][0] != "sky"]
    horizon = visible_horizon(scene) or min([SIZE * 2 / 3, *ground])
    image = Image.new("RGB", (SIZE * zoom, SIZE * zoom), SKY)
    canvas = ImageDraw.Draw(image)
    canvas.rectangle((0, horizon * zoom, SIZE * zoom, SIZE * zoom), GROUND)
    for name, x, y, width, height in sorted(scene, key=foot):  # the nearest last
        for shape, colour, points in PARTS[name]:
            placed = [
                (zoom * (x + width * across / 100), zoom * (y + height * down / 100))
                for across, down in zip(points[::2], points[1::2], strict=True)
            ]
            getattr(canvas, shape)(placed, colour)
    return image

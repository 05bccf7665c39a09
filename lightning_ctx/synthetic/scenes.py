"""The scenes of Bardool, Tuytelaars and Oramas (2019): boxes that obey known rules of context.

A scene is a town (buildings, and cars with a person just left of each) or an airfield (airplanes
and trucks). Both may have a sun, clouds and trees. On the ground, size grows toward the bottom.
"""

import numpy as np

from lightning_ctx.core.detections import Annotations, Classes, Images

SIZE = 128
FEWEST_OBJECTS, MOST_OBJECTS = 2, 15
SHAPES = {  # name: supercategory, usual width, usual height
    "sun": ("sky", 14, 14),
    "cloud": ("sky", 26, 12),
    "airplane": ("sky", 24, 11),
    "building": ("scenery", 18, 28),
    "tree": ("scenery", 14, 22),
    "car": ("vehicle", 30, 16),
    "truck": ("vehicle", 33, 19),
    "person": ("person", 10, 20),
}
NAMES = tuple(SHAPES)
CLASSES = Classes(
    tuple(range(1, len(NAMES) + 1)), NAMES, tuple(shape[0] for shape in SHAPES.values())
)

SceneObject = tuple[str, float, float, float, float]  # name, x, y, width, height


def depth_scale(foot: float) -> float:
    """The size of what stands on the ground at this height in the image, against its usual one."""
    return 0.4 + 0.9 * (foot - SIZE / 3) / (SIZE * 2 / 3)


def make_scenes(count: int, seed: int) -> Annotations:
    random = np.random.default_rng(seed)
    return annotate([draw_scene(random) for _ in range(count)])


def annotate(scenes: list[list[SceneObject]]) -> Annotations:
    objects = [item for scene in scenes for item in scene]
    boxes = np.array([item[1:] for item in objects], np.float64).reshape(-1, 4)
    return Annotations(
        images=Images.numbered(np.full((len(scenes), 2), SIZE)),
        classes=CLASSES,
        image=np.repeat(np.arange(len(scenes)), [len(scene) for scene in scenes]),
        label=np.array([NAMES.index(item[0]) for item in objects], np.int64),
        boxes=boxes,
        area=boxes[:, 2] * boxes[:, 3],
        crowd=np.zeros(len(objects), bool),
    )


def scene_of(annotations: Annotations, image: int) -> list[SceneObject]:
    """The reverse of `annotate`, for one image."""
    objects = annotations.take(annotations.image == image)
    names = [annotations.classes.names[label] for label in objects.label]
    return [(name, *box) for name, box in zip(names, objects.boxes.tolist(), strict=True)]


def draw_scene(random: np.random.Generator) -> list[SceneObject]:
    while True:
        scene = _draw_objects(random)
        if FEWEST_OBJECTS <= len(scene) <= MOST_OBJECTS:
            return scene


def _draw_objects(random: np.random.Generator) -> list[SceneObject]:
    horizon = random.uniform(SIZE / 3, SIZE * 2 / 3)
    town = random.random() < 0.5
    scene: list[SceneObject] = []

    def shape(name: str, scale: float = 1.0) -> tuple[float, float]:
        scale *= random.uniform(0.9, 1.1)
        return SHAPES[name][1] * scale, SHAPES[name][2] * scale * random.uniform(0.95, 1.05)

    def place(*group: SceneObject) -> None:
        if not any(_collide(new, old) for new in group for old in scene):
            scene.extend(group)

    def in_sky(name: str, lowest: float) -> None:
        width, height = shape(name)
        x, y = random.uniform(0, SIZE - width), random.uniform(0, lowest - height)
        place((name, x, y, width, height))

    def at_horizon(name: str, centre: float) -> None:
        width, height = shape(name)
        x = min(max(centre - width / 2, 0), SIZE - width)
        place((name, x, horizon + random.uniform(0, 3) - height, width, height))

    def on_ground(name: str) -> None:
        foot = random.uniform(horizon + 10, SIZE)
        width, height = shape(name, depth_scale(foot))
        x = random.uniform(20 if name == "car" else 0, SIZE - width)
        group = [(name, x, foot - height, width, height)]
        if name == "car":
            width, height = shape("person", depth_scale(foot))
            group.append(("person", x - random.uniform(1, 4) - width, foot - height, width, height))
        place(*group)

    for _ in range(random.integers(1, 4)):
        on_ground("car" if town else "truck")
    for _ in range(random.integers(1, 4)):
        if town:
            at_horizon("building", random.uniform(0, SIZE))
        else:
            in_sky("airplane", horizon - 8)
    if random.random() < 0.7:
        in_sky("sun", SIZE / 5)
    for _ in range(random.integers(0, 4)):
        in_sky("cloud", horizon - 8)
    grove = random.uniform(0, SIZE)
    for _ in range(random.integers(0, 5)):
        at_horizon("tree", grove + random.normal(0, 14))
    return scene


def _collide(first: SceneObject, second: SceneObject) -> bool:
    """Whether more than a fifth of the smaller box is covered."""
    _, x, y, w, h = first
    _, other_x, other_y, other_w, other_h = second
    width = min(x + w, other_x + other_w) - max(x, other_x)
    height = min(y + h, other_y + other_h) - max(y, other_y)
    return min(width, height) > 0 and width * height > 0.2 * min(w * h, other_w * other_h)

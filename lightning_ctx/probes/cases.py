"""Pairs of cases that differ in one rule of the scenes: the first keeps it, the second breaks it.

Where the rule is about neighbours, the subject's box is the same in both and the scene changes,
so nothing about the box alone gives the answer away.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from lightning_ctx.core.geometry import iou
from lightning_ctx.synthetic.drawing import foot, visible_horizon
from lightning_ctx.synthetic.scenes import NAMES, SHAPES, SIZE, SceneObject, depth_scale, draw_scene

TOWN, AIRFIELD = {"building", "car", "person"}, {"airplane", "truck"}
LEAST_CAR_SHIFT = 12  # pixels
LEAST_SIZE_RATIO = 1.5
MOST_OVERLAP = 0.1


@dataclass(frozen=True)
class ProbeScene:
    subject: SceneObject  # the object whose detection is judged
    others: list[SceneObject]
    quantity: float  # what the probe's plot runs along


Pair = tuple[ProbeScene, ProbeScene]


@dataclass(frozen=True)
class Probe:
    question: str
    quantity: str
    attempt: Callable[[Generator], Pair | None]  # None where the scene drawn does not suit

    def pairs(self, count: int, random: Generator) -> list[Pair]:
        found: list[Pair] = []
        while len(found) < count:
            pair = self.attempt(random)
            if pair and all(_has_room(case.subject, case.others) for case in pair):
                found.append(pair)
        return found


def out_of_place(random: Generator) -> Pair:
    """What belongs in the sky goes to the bottom third, and anything else to the top third."""
    subject, others = _pick(random, *NAMES)
    name, x, y, width, height = subject
    top = SIZE * 2 / 3 if SHAPES[name][0] == "sky" else 0
    wrong_y = top + random.uniform(0, SIZE / 3 - height)
    return (
        ProbeScene(subject, others, y + height / 2),
        ProbeScene((name, x, wrong_y, width, height), others, wrong_y + height / 2),
    )


def person_and_car(random: Generator) -> Pair | None:
    """The person stays, and their car stands anywhere else along the same line."""
    person, others = _pick(random, "person")
    cars = [item for item in others if item[0] == "car"]
    car = min(cars, key=lambda item: abs(foot(item) - foot(person)))
    rest = [item for item in others if item is not car]
    moved = ("car", random.uniform(0, SIZE - car[3]), *car[2:])
    if abs(moved[1] - car[1]) < LEAST_CAR_SHIFT or not _has_room(moved, rest):
        return None
    right, wrong = (
        ProbeScene(person, [*rest, c], c[1] - person[1] - person[3]) for c in (car, moved)
    )
    return right, wrong


def size_and_depth(random: Generator) -> Pair | None:
    """A truck near or far, at the size of its own depth or of the other.

    Both cases are as often large as small, and as often near as far. Trucks, because a car or a
    person could be measured against the other.
    """
    (name, x, *_), others = _pick(random, "truck")
    if (horizon := visible_horizon(others)) is None:
        return None
    far, near = random.uniform(horizon + 10, SIZE), random.uniform(horizon + 10, SIZE)
    if depth_scale(near) < LEAST_SIZE_RATIO * depth_scale(far):
        return None
    here, there = random.permutation([far, near])
    spread = random.uniform(0.9, 1.1)

    def sized_for(depth: float) -> ProbeScene:
        width, height = (side * spread * depth_scale(depth) for side in SHAPES[name][1:])
        truck = (name, min(x, SIZE - width), here - height, width, height)
        return ProbeScene(truck, others, spread * depth_scale(depth) / depth_scale(here))

    return sized_for(here), sized_for(there)


def co_occurrence(random: Generator) -> Pair | None:
    """The same box in its own kind of scene and in the other, on its own side of the horizon.

    Cars and people are left out, since each would also miss the other. In the other scene the box
    takes the place of an object, so that the number of neighbours tells nothing.
    """
    subject, others = _pick(random, "airplane", "truck", "building")
    strangers = AIRFIELD if subject[0] in TOWN else {"building"}
    lowest, highest = {"airplane": (-SIZE, -8), "truck": (10, SIZE), "building": (0, 3)}[subject[0]]
    for _ in range(20):
        _, scene = _pick(random, *strangers)
        horizon = visible_horizon(scene)
        if horizon is not None and lowest <= foot(subject) - horizon <= highest:
            right, wrong = (
                ProbeScene(subject, objects, sum(item[0] in TOWN | AIRFIELD for item in objects))
                for objects in (others, scene)
            )
            return right, wrong
    return None


def _pick(random: Generator, *names: str) -> tuple[SceneObject, list[SceneObject]]:
    """An object of one of these classes from a new scene, and the rest of that scene."""
    while True:
        scene = draw_scene(random)
        if found := [item for item in scene if item[0] in names]:
            chosen = found[random.integers(len(found))]
            return chosen, [item for item in scene if item is not chosen]


def _has_room(item: SceneObject, others: list[SceneObject]) -> bool:
    boxes = np.array([other[1:] for other in others]).reshape(-1, 4)
    return bool((iou(np.array(item[1:]), boxes) <= MOST_OVERLAP).all())


PROBES = {
    "out_of_place": Probe(
        "Is the object in its part of the image?", "centre, pixels from the top", out_of_place
    ),
    "person_and_car": Probe(
        "Does the person stand just left of a car?", "pixels from person to car", person_and_car
    ),
    "size_and_depth": Probe(
        "Does the truck's size suit its depth?", "size over the size at that depth", size_and_depth
    ),
    "co_occurrence": Probe(
        "Does the object belong in this scene?", "objects that tell the scene's kind", co_occurrence
    ),
}

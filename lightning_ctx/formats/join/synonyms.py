"""A detector may have its own names for some classes: Darknet's `sofa` is COCO's `couch`."""

from dataclasses import replace

import numpy as np

from lightning_ctx.core.detections import Array, Classes
from lightning_ctx.formats import evidence
from lightning_ctx.formats.evidence import Votes
from lightning_ctx.formats.table import ClassEntry

NEARLY_ALL = 0.8


def with_synonyms(
    classes: Classes, entries: list[ClassEntry], places: Array, votes: Votes | None
) -> Classes:
    """Give each unknown name (-1 in `places`) a class that no name claims.

    It is the class at the same position in the list if every known name keeps its position, else
    the one whose objects its boxes lie on. `votes` is None where they are not about `entries`.
    """
    names = list(classes.detector_names or classes.names)
    strangers = [place for place, entry in enumerate(entries) if entry.name and places[place] < 0]
    position = _positions(entries, len(classes))
    in_order = position is not None and (places == position)[places >= 0].all()
    claimed = set(places.tolist())
    for stranger in strangers:
        if in_order and position is not None:
            match = int(position[stranger])
        else:
            match = -1 if votes is None else _by_objects(votes.true[votes.said == stranger])
        if match >= 0 and match not in claimed:
            names[match] = entries[stranger].name or ""
            claimed.add(match)
    return (
        classes if tuple(names) == classes.names else replace(classes, detector_names=tuple(names))
    )


def _positions(entries: list[ClassEntry], classes: int) -> Array | None:
    """Each entry's rank by number, if there is one for each class, but perhaps for a parent."""
    numbers = [entry.number for entry in entries if entry.number is not None]
    if len(numbers) < len(entries) or classes - len(entries) not in (0, 1):
        return None
    return np.argsort(np.argsort(numbers)) + classes - len(entries)


def _by_objects(true: Array) -> int:
    counts = np.bincount(true, minlength=1)
    clear = counts.max() >= max(evidence.FEWEST_WINS, NEARLY_ALL * len(true))
    return int(counts.argmax()) if clear else -1


def borne_out(classes: Classes, places: Array, votes: Votes) -> bool:
    """Whether the boxes of renamed classes lie on those classes' objects."""
    renamed = np.array(classes.detector_names or classes.names) != np.array(classes.names)
    said = places[votes.said]
    theirs = (said >= 0) & renamed[said]
    cast = np.bincount(said[theirs], minlength=len(classes))
    right = np.bincount(said[theirs & (said == votes.true)], minlength=len(classes))
    if ((cast >= evidence.FEWEST_WINS) & (2 * right < cast)).any():
        return False
    return bool(right.sum() >= evidence.FEWEST_WINS or 2 * renamed.sum() < len(classes))

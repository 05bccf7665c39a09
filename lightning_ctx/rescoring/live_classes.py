"""Between a live detector's class numbers and names, and a model's classes."""

from collections.abc import Mapping
from functools import lru_cache
from itertools import count, repeat

import numpy as np

from lightning_ctx.core.detections import MAX_CLASSES, Array, Classes
from lightning_ctx.core.errors import InputError
from lightning_ctx.formats import live_numbers, places_by_name
from lightning_ctx.rescoring.live_objects import LiveImage

UNKNOWN = -1


class LiveClasses:
    """Names decide where a row has one, else numbers. Each pair is worked out once."""

    def __init__(self, classes: Classes) -> None:
        self.classes, self.numbers = classes, live_numbers(classes)
        self._by_number = {n: place for place, n in enumerate(self.numbers) if n >= 0}
        self._place = lru_cache(MAX_CLASSES)(self._find)
        self._spelling = lru_cache(1)(self._spell)  # a detector's names seldom change

    def __reduce__(self) -> tuple[type, tuple[Classes]]:
        return type(self), (self.classes,)  # for worker processes: a cache cannot be pickled

    def _find(self, number: int, name: str | None) -> int:
        place = self._by_number.get(number, UNKNOWN)
        # Two classes may share a name, and then the number tells them apart.
        if name is None or (place != UNKNOWN and self.classes.names[place] == name):
            return place
        return places_by_name(self.classes, {int(number): name}).get(number, UNKNOWN)

    def labels(self, image: LiveImage) -> Array:
        """(N,) each row's position in the model's classes."""
        numbers, names = image.numbers.tolist(), image.names
        label = np.fromiter(
            map(self._place, numbers, names or repeat(None), strict=False), np.int64, len(numbers)
        )
        if label.min(initial=0) == UNKNOWN:
            row = int(label.argmin())
            name = f" ({names[row]!r})" if names and names[row] else ""
            known = sorted(self._by_number.items())[:3]
            listed = ", ".join(f"{n}={self.classes.names[place]}" for n, place in known)
            raise InputError(
                f"row {row} has the class {numbers[row]:g}{name}, which is not among the model's "
                f"classes ({listed}, ...)"
            )
        return label

    def spelled(self, label: Array, own: Mapping[int, str]) -> tuple[Array, list[str]]:
        """The numbers and names of new labels, for an object with its `own` name for numbers."""
        entries = self._entries(own)
        try:
            found = [entries[place] for place in label.tolist()]
        except KeyError as error:
            name = self.classes.names[error.args[0]]
            raise InputError(f"cannot relabel a row as {name!r}: its number is unknown") from None
        return np.array([number for number, _ in found], np.int64), [name for _, name in found]

    def spelling_of_all(self, own: Mapping[int, str]) -> tuple[Array, dict[int, str]]:
        """(C,) each class's number, and each number's name. Those it lacks follow its last."""
        return self._spelling(tuple(own.items()))

    def _spell(self, pairs: tuple[tuple[int, str], ...]) -> tuple[Array, dict[int, str]]:
        own = dict(pairs)
        known, spare = self._entries(own), count(int(max(-1, *self.numbers, *own)) + 1)
        names = enumerate(self.classes.names)
        entries = [known.get(place) or (next(spare), name) for place, name in names]
        return np.array([number for number, _ in entries], np.int64), own | dict(entries)

    def _entries(self, own: Mapping[int, str]) -> dict[int, tuple[int, str]]:
        """The number and name of each class for which an object with `own` names has them."""
        entries = {self._place(number, name): (number, name) for number, name in own.items()}
        if all(
            self._by_number.get(number, UNKNOWN) == place for place, (number, _) in entries.items()
        ):
            names = self.classes.detector_names or self.classes.names
            return {place: (n, names[place]) for n, place in self._by_number.items()} | entries
        return entries

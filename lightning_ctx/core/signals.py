"""SIGTERM and Ctrl-C, which both end a run with the status 128 plus their number."""

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


def exit_for(number: int) -> None:
    sys.exit(128 + number)


@contextmanager
def on_stop_signal(act: Callable[[int], None] = exit_for) -> Iterator[None]:
    earlier = {n: signal.signal(n, lambda number, _: act(number)) for n in STOP_SIGNALS}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)

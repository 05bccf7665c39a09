"""Faults that the user can put right, and how a command reports them."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Bad input. The message names the file, the row and the cause, where there are any."""


def say(message: str) -> None:
    """Tell the user something, on stderr: stdout is kept for results."""
    print(message, file=sys.stderr, flush=True)


@contextmanager
def exit_on_error() -> Iterator[None]:
    """Turn bad input and file system faults into one line and exit status 1."""
    try:
        yield
    except InputError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        place = " -> ".join(str(name) for name in (error.filename, error.filename2) if name)
        sys.exit("error: " + f"{place}: " * bool(place) + str(error.strerror or error))

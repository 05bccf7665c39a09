"""Bytes, text and folder listings, within the limits on size."""

import gzip
import os
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from lightning_ctx.core.errors import InputError

MAX_FILE_BYTES = 4 << 30
MAX_TEXT_BYTES = 1 << 30
MAX_LINE = 1 << 20
MAX_EXPANSION = 100  # real detections pack 4 to 20 times; a bomb packs 1,000 times
FREE_EXPANSION_BYTES = 32 << 20


def refuse_size(path: Path, size: int, limit: int) -> None:
    if size > limit:
        raise InputError(f"{path}: holds more than the limit of {limit >> 20:,} MiB")


def refuse_bomb(path: Path, packed: int, unpacked: int, limit: int = MAX_EXPANSION) -> None:
    if unpacked > max(FREE_EXPANSION_BYTES, limit * packed):
        raise InputError(f"{path}: unpacks to more than the limit of {limit} times its size")


@contextmanager
def within_memory(path: Path) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise InputError(f"{path}: too large for the memory that is free") from None


def is_gzip(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def read_bytes(path: Path) -> bytes | bytearray:
    refuse_size(path, path.stat().st_size, MAX_FILE_BYTES)
    if not is_gzip(path):
        return path.read_bytes()
    content = bytearray()
    try:
        with path.open("rb") as packed, gzip.open(packed) as file:
            while block := file.read(1 << 22):
                content += block
                refuse_bomb(path, packed.tell(), len(content))
                refuse_size(path, len(content), MAX_FILE_BYTES)
    except EOFError:
        raise InputError(f"{path}: the file is cut off") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{path}: not a sound gzip file ({error})") from None
    return content


def read_lines(path: Path) -> Iterator[str]:
    refuse_size(path, path.stat().st_size, MAX_TEXT_BYTES)
    try:
        with path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(iter(partial(file.readline, MAX_LINE), ""), 1):
                if len(line) == MAX_LINE:
                    limit = f"{MAX_LINE:,} characters"
                    raise InputError(f"{path}, line {number}: longer than the limit of {limit}")
                yield line
    except UnicodeDecodeError:
        raise not_utf8(path) from None


def read_text(path: Path) -> str:
    return "".join(read_lines(path))


def not_utf8(path: Path) -> InputError:
    return InputError(f"{path}: not UTF-8 text; save it as UTF-8")


def listing(folder: Path, suffixes: Collection[str], nested: bool = False) -> list[Path]:
    """A folder's files of some kinds, in order. Hidden ones, like macOS's `._*`, are left out."""
    found = []
    with os.scandir(folder) as entries:
        shown = [entry for entry in entries if not entry.name.startswith(".")]
    for entry in sorted(shown, key=lambda entry: entry.name):
        if entry.is_dir():
            inner = folder / entry.name
            if nested and not folder.resolve().is_relative_to(inner.resolve()):
                found += listing(inner, suffixes, nested)
        elif entry.name.lower().endswith(tuple(suffixes)):
            found.append(folder / entry.name)
    return found

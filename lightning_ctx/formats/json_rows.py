"""JSON documents with millions of rows: found in one pass, then decoded a block at a time."""

import codecs
import gzip
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw

from lightning_ctx.core.errors import InputError
from lightning_ctx.core.outputs import atomic
from lightning_ctx.formats import files

ROWS_AT_ONCE = 1 << 12

# Python's json writes NaN and Infinity bare, which is not JSON. They are read as strings, with an
# escaped first letter that tells them from real strings when the file is written back.
_NON_FINITE = {
    b"NaN": rb'"\u004eaN"',
    b"Infinity": rb'"\u0049nfinity"',
    b"-Infinity": rb'"\u002dInfinity"',
}
_BARE_NON_FINITE = re.compile(rb"(?:NaN|Infinity|-Infinity)(?=\s*[,\]}])")
_FAULTS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_OUTLINE = msgspec.json.Decoder(list[Raw] | dict[str, Raw])


def outline(path: Path) -> list[Raw] | dict[str, Raw]:
    """The top level of a document, with its values still undecoded."""
    content = files.read_bytes(path)
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise files.not_utf8(path)
    text = memoryview(content)[3 * content.startswith(codecs.BOM_UTF8) :]
    try:
        try:
            return _OUTLINE.decode(text)
        except msgspec.DecodeError:
            return _OUTLINE.decode(_BARE_NON_FINITE.sub(lambda bare: _NON_FINITE[bare[0]], text))
    except _FAULTS as error:
        if "truncated" in str(error):
            raise InputError(f"{path}: the file is {'cut off' if text else 'empty'}") from None
        raise InputError(f"{path}: not a COCO JSON file ({error})") from None


def decode(path: Path, place: str, text: Raw, kind: Any) -> Any:
    """One value as the given type. Numbers written as strings count as numbers."""
    try:
        return msgspec.json.decode(text, type=kind, strict=False)
    except _FAULTS as error:
        if "utf-8" in str(error).lower():
            raise files.not_utf8(path) from None
        raise InputError(f"{path}, {place}: {error}") from None


def blocks[Row](path: Path, rows: list[Raw], kind: type[Row]) -> Iterator[tuple[slice, list[Row]]]:
    """Decode a few thousand rows at a time, so that their Python objects never pile up."""
    decoder = msgspec.json.Decoder(list[kind], strict=False)  # type: ignore[valid-type]
    for start in range(0, len(rows), ROWS_AT_ONCE):
        span = slice(start, start + ROWS_AT_ONCE)
        try:
            block = decoder.decode(b"[%b]" % b",".join(rows[span]))
        except _FAULTS:
            numbered = enumerate(rows[span], start + 1)  # again one by one, to name the row
            block = [decode(path, f"row {number}", row, kind) for number, row in numbered]
        yield span, block


def encode_list(row_blocks: Iterable[list[Any]]) -> Iterator[bytes]:
    yield b"["
    for number, block in enumerate(filter(None, row_blocks)):
        yield b"," * (number > 0) + msgspec.json.encode(block)[1:-1]
    yield b"]"


def encode_object(members: dict[str, Iterable[bytes]]) -> Iterator[bytes]:
    yield b"{"
    for number, (key, pieces) in enumerate(members.items()):
        yield b"," * (number > 0) + msgspec.json.encode(key) + b":"
        yield from pieces
    yield b"}"


def write(path: Path, pieces: Iterable[bytes]) -> None:
    with (
        atomic(path) as draft,
        gzip.GzipFile(draft, "wb", 4, mtime=0) if files.is_gzip(path) else draft.open("wb") as file,
    ):
        for piece in pieces:
            for bare, quoted in _NON_FINITE.items():
                piece = piece.replace(quoted, bare)
            file.write(piece)

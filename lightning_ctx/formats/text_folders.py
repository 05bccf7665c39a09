"""Write a folder of text files, and know such a folder again."""

import hashlib
from pathlib import Path

from lightning_ctx.core.errors import InputError
from lightning_ctx.core.outputs import atomic, folder_contents

SIGNATURE = ".lightning-ctx"  # a digest of the folder as it was written


def write(out: Path, texts: dict[str, list[str]], signed: bool = False) -> None:
    """`texts` has each file's lines. A `signed` folder may be replaced while it is unchanged."""
    for name in texts:
        if Path(name).anchor or ".." in Path(name).parts:
            raise InputError(f"{out}: the file {name} would lie outside it")
    with atomic(out) as draft:
        for subfolder in {"", *(name.rpartition("/")[0] for name in texts)}:
            (draft / subfolder).mkdir(parents=True, exist_ok=True)
        for name, lines in texts.items():
            (draft / name).write_text(joined(lines), encoding="utf-8", newline="\n")
        if signed:
            (draft / SIGNATURE).write_bytes(_digest(draft))


def joined(lines: list[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def files_under(folder: Path) -> list[Path]:
    found = []
    for path in folder_contents(folder):
        found += files_under(path) if path.is_dir() and not path.is_symlink() else [path]
    return found


def is_replaceable(folder: Path) -> bool:
    """Whether it is empty, or signed and unchanged."""
    signature = folder / SIGNATURE
    if signature.is_file():
        return signature.read_bytes() == _digest(folder)
    return not files_under(folder)


def _digest(folder: Path) -> bytes:
    digest = hashlib.sha256()
    for path in files_under(folder):
        if path.name != SIGNATURE:
            digest.update(bytes(path.relative_to(folder)) + b"\0")
            digest.update(path.read_bytes() if path.is_file() else b"")
    return digest.hexdigest().encode()

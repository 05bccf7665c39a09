"""Class names in a detector's order: a text file, an Ultralytics `data.yaml` or a COCO file."""

from pathlib import Path
from typing import Any

from lightning_ctx.core.errors import InputError
from lightning_ctx.formats import checks, coco, files
from lightning_ctx.formats.table import ClassEntry, as_key

YAML_SUFFIXES = (".yaml", ".yml")
MAX_LIST_BYTES = 1 << 20  # PyYAML takes seconds for each megabyte


def read_class_list(path: Path) -> list[ClassEntry]:
    if path.suffix.lower() in YAML_SUFFIXES:
        return names_in_yaml(path, read_yaml(path))
    if path.suffix.lower() in (".json", ".gz"):
        entries = coco.read_categories(path)
    else:
        files.refuse_size(path, path.stat().st_size, MAX_LIST_BYTES)
        names = [line.strip() for line in files.read_text(path).rstrip().split("\n")]
        checks.check_class_count(path, len(names))
        if any(names) and "" in names:
            raise InputError(f"{path}, line {names.index('') + 1}: empty, where a name belongs")
        entries = [ClassEntry(number, name) for number, name in enumerate(names) if name]
    if not entries:
        raise InputError(f"{path}: names no classes")
    return entries


def read_yaml(path: Path) -> dict[str, Any]:
    """Every scalar stays text, so that classes called `no`, `on` or `007` keep their names."""
    import yaml

    files.refuse_size(path, path.stat().st_size, MAX_LIST_BYTES)
    try:
        document = yaml.load(files.read_text(path), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(document, dict):
        raise InputError(f"{path}: not a data.yaml: it has no `names`")
    return document


def names_in_yaml(path: Path, document: dict[str, Any]) -> list[ClassEntry]:
    names = document.get("names")
    if not names or isinstance(names, str):
        raise InputError(f"{path}: has no list of class `names`")
    checks.check_class_count(path, len(names))
    entries = []
    for key, name in names.items() if isinstance(names, dict) else enumerate(names):
        number = as_key(key)
        if not isinstance(number, int) or not isinstance(name, str):
            raise InputError(f"{path}: `names` must give a name for each number, but has {key!r}")
        entries.append(ClassEntry(number, name))
    return sorted(entries, key=lambda entry: entry.number or 0)

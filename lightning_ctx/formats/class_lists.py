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


def keypoint_numbers(*paths: Path | None) -> int | None:
    """How many numbers follow a YOLO row's box, by the first data.yaml that says. 0: polygons."""
    for path in paths:
        if path and path.suffix.lower() in YAML_SUFFIXES:
            document = read_yaml(path)
            match document.get("kpt_shape"):
                case [str(points), "2" | "3" as numbers] if points.isdecimal():
                    return int(points[:9]) * int(numbers)
                case None if document.get("task") == "segment":
                    return 0
                case None:
                    continue
            raise InputError(f"{path}: `kpt_shape` must be [keypoints, 2 or 3]")
    return None


def names_in_yaml(path: Path, document: dict[str, Any]) -> list[ClassEntry]:
    """With `nc` and no `names`, the classes go by their numbers."""
    names, count = document.get("names"), as_key(str(document.get("nc")))
    if not names and isinstance(count, int) and count > 0:
        checks.check_class_count(path, count)
        return [ClassEntry(number) for number in range(count)]
    if isinstance(names, list) and all(isinstance(one, dict) for one in names):  # [0: a, 1: b]
        names = {key: name for one in names for key, name in one.items()}
    if not names or isinstance(names, str):
        raise InputError(f"{path}: has neither a list of class `names` nor `nc`")
    checks.check_class_count(path, len(names))
    entries = []
    for key, name in names.items() if isinstance(names, dict) else enumerate(names):
        number = as_key(key)
        if not isinstance(number, int) or not isinstance(name, str):
            raise InputError(f"{path}: `names` must give a name for each number, but has {key!r}")
        entries.append(ClassEntry(number, name))
    return sorted(entries, key=lambda entry: entry.number or 0)

import json
import os
from dataclasses import replace

import numpy as np
import pytest

from lightning_ctx import formats
from lightning_ctx.core.data_settings import DataSettings
from lightning_ctx.core.detections import IMAGES_AT_ONCE
from lightning_ctx.core.errors import InputError, exit_on_error
from lightning_ctx.data import cache, sources
from lightning_ctx.data.labelled import LabelledSet
from lightning_ctx.data.sources import load_sets
from lightning_ctx.synthetic.detector import SimulatedDetector
from lightning_ctx.synthetic.scenes import make_scenes
from tests.run.jobs import Job, contents, limit_file_size


@pytest.fixture(scope="module")
def defaults():
    return DataSettings(scenes=30, detector={})


@pytest.fixture
def scenes(defaults, tmp_path):
    return replace(defaults, cache=str(tmp_path / "cache"))


@pytest.fixture
def files(scenes, tmp_path):
    box = {"image_id": 1, "category_id": 1, "bbox": [10, 10, 20, 20]}
    images = [{"id": 1, "width": 100, "height": 100}]
    truth = {"images": images, "categories": [{"id": 1, "name": "cat"}]}
    paths = {"annotations": tmp_path / "truth.json", "detections": tmp_path / "found.json"}
    paths["annotations"].write_text(json.dumps(truth | {"annotations": [box | {"id": 1}]}))
    paths["detections"].write_text(json.dumps([box | {"score": 0.25}]))
    return replace(scenes, scenes=None, detector=None, **{k: str(v) for k, v in paths.items()})


def load(settings):
    return load_sets(settings)[0]


def columns(labelled):
    parts = (labelled.annotations, labelled.annotations.images, labelled.ranked.detections)
    values = [value for part in parts for value in vars(part).values()]
    values += [labelled.ranked.offsets, *labelled.targets.values()]
    return [value.tolist() for value in values if isinstance(value, np.ndarray)]


def edit_unnoticeably(path, old, new):
    """The file keeps its size and its time."""
    before = path.stat()
    path.write_text(path.read_text().replace(old, new))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_a_set_cached_in_parts_is_the_set_made_whole(scenes):
    annotations = make_scenes(IMAGES_AT_ONCE + 7, 0)
    whole = LabelledSet.of(annotations, SimulatedDetector().detect(annotations))
    cached = load(replace(scenes, scenes=IMAGES_AT_ONCE + 7))
    assert columns(cached) == columns(whole)
    vectors = cached.ranked.detections.class_scores
    assert vectors.dtype == np.float16 and isinstance(vectors.base, np.memmap)


def test_a_warm_cache_reads_no_file_again(files, monkeypatch):
    first = load(files)
    monkeypatch.setattr(sources, "_read", None)
    assert columns(load(replace(files, flip=True, val_share=0.5))) == columns(first)


def test_an_edited_file_is_never_served_stale(files, tmp_path):
    assert load(files).targets["labels"].tolist() == [0]
    edit_unnoticeably(tmp_path / "found.json", "0.25", "0.75")
    assert load(files).ranked.detections.scores.tolist() == [0.75]
    edit_unnoticeably(tmp_path / "truth.json", "[10, 10", "[70, 70")
    assert load(files).targets["labels"].tolist() == [1]


@pytest.mark.parametrize(
    "change",
    [
        {"scenes": 31},
        {"seed": 1},
        {"detector": {"seed": 1}},
        {"only_classes": ["car"]},
        {"most_images": 9},
    ],
    ids=str,
)
def test_changed_settings_are_never_served_stale(change, scenes, tmp_path):
    before, changed = load(scenes), replace(scenes, **change)
    fresh = load(replace(changed, cache=str(tmp_path / "cold")))
    assert columns(load(changed)) == columns(fresh) != columns(before)


def test_changed_code_builds_anew(scenes, tmp_path, monkeypatch):
    load(scenes)
    monkeypatch.setattr(cache, "_makers_digest", lambda: "another release")
    load(scenes)
    assert len(list(tmp_path.glob("cache/*/set"))) == 2


def test_a_file_that_changes_while_it_is_read_is_not_cached(files, tmp_path, monkeypatch):
    read_sources = formats.read_sources

    def racing(*paths, **options):
        edit_unnoticeably(tmp_path / "found.json", "0.25", "0.75")
        return read_sources(*paths, **options)

    monkeypatch.setattr(formats, "read_sources", racing)
    with pytest.raises(InputError, match="changed while it was read"):
        load(files)
    assert not list(tmp_path.glob("cache/*/set"))


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("detections.boxes", lambda content: content[:-8]),
        ("index.json", lambda content: content[:-8]),
        ("index.json", lambda content: content.replace(b'"<f8"', b'"|O"')),
    ],
)
def test_a_damaged_entry_is_built_again(name, damage, scenes, tmp_path):
    before = columns(load(scenes))
    (file,) = tmp_path.glob(f"cache/*/set/{name}")
    file.write_bytes(damage(file.read_bytes()))
    assert columns(load(scenes)) == before


def load_with_little_room(settings):
    limit_file_size(20_000)
    with exit_on_error():
        load(settings)


def test_a_full_disk_leaves_no_entry_and_spares_the_others(scenes, tmp_path):
    load(scenes)
    before = contents(tmp_path)
    Job(load_with_little_room, replace(scenes, scenes=500)).fail("/set: File too large")
    assert {path: data for path, data in contents(tmp_path).items() if data} == {
        path: data for path, data in before.items() if data
    }


def test_past_its_limit_the_cache_loses_the_sets_unused_for_longest(scenes, tmp_path):
    def entries():
        return {path.parent for path in tmp_path.glob("cache/*/set")}

    (mine := tmp_path / "cache" / ("0" * 32) / "notes.txt").parent.mkdir(parents=True)
    mine.write_text("mine")
    load(scenes)
    (first,) = entries()
    size = sum(path.stat().st_size for path in first.rglob("*"))
    limited = replace(scenes, cache_gigabytes=2.5 * size / 1e9)
    in_use = load(replace(limited, seed=1))
    (second,), before = entries() - {first}, columns(in_use)
    os.utime(first, (1, 1))
    os.utime(second, (2, 2))
    load(limited)  # now the first is the one used last
    load(replace(limited, seed=2))
    assert len(entries()) == 2 and first in entries() and second not in entries()
    assert columns(in_use) == before

    load(replace(limited, seed=3, cache_gigabytes=0))
    assert len(entries()) == 1 and mine.exists()

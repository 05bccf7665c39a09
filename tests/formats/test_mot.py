"""MOTChallenge text."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from lightning_ctx import formats
from lightning_ctx.core.errors import InputError
from tests.formats.forms import content, save
from tests.formats.videos import labelled_every, make_videos, save_mot

COCO, RESULTS = make_videos(classes=("person",))


@pytest.fixture
def mot(tmp_path):
    return save_mot(tmp_path / "train", COCO, RESULTS)


@pytest.fixture
def clean(tmp_path):
    return formats.read_pair(save(tmp_path / "a.json", COCO), save(tmp_path / "d.json", RESULTS))


def edit(path, change):
    rows = [line.split(",") for line in path.read_text().splitlines()]
    path.write_text("".join(",".join(map(str, change(row))) + "\n" for row in rows))


def test_a_folder_of_sequences_equals_its_coco_form(mot, clean):
    read = formats.read_video(mot, mot)
    assert list(map(content, read)) == list(map(content, clean))
    assert read[1].images.frames.tolist() == [*range(30)] * 2


def test_one_sequence_is_read_from_its_folder_or_its_files(mot, tmp_path):
    whole = list(map(content, formats.read_pair(mot / "day", mot / "day")))
    (tmp_path / "loose").mkdir()
    loose = [
        shutil.copy(mot / f"day/{part}/{part}.txt", tmp_path / "loose") for part in ("gt", "det")
    ]
    for paths, images in (
        ((mot / "day/gt/gt.txt", mot / "day/det/det.txt"), None),
        ((mot / "day", mot), None),
        (map(Path, loose), Path("400x300")),
        ((tmp_path / "loose", tmp_path / "loose"), Path("400x300")),
    ):
        assert list(map(content, formats.read_pair(*paths, images=images))) == whole


@pytest.mark.parametrize("line", ["{};", "{}\t", '"{}",', "{}, "])
def test_other_separators_change_nothing(mot, clean, line):
    edit(mot / "day/det/det.txt", lambda row: ["".join(map(line.format, row))])
    assert content(formats.read_pair(mot, mot)[1]) == content(clean[1])


def test_a_file_for_each_sequence_joins_coco_labels_by_name(mot, clean, tmp_path):
    (tmp_path / "results").mkdir()
    for name in "day", "night":
        shutil.copy(mot / name / "det/det.txt", tmp_path / f"results/{name}.txt")
    truth, rows = formats.read_video(
        save(tmp_path / "sparse.json", labelled_every(10, COCO)), tmp_path / "results"
    )
    assert content(rows) == content(clean[1]) and len(truth.images) == 6


def test_distractors_are_crowds_and_other_things_are_left_out(mot):
    with (mot / "day/gt/gt.txt").open("a") as file:
        file.writelines(f"1,9,301,{kind},20,20,0,{kind},1\n" for kind in (1, 3, 7, 9, 12))
    truth = formats.read_annotations(mot / "day")
    assert truth.boxes[truth.crowd, 1].tolist() == [0, 6, 11] and len(truth) == 93


def test_classes_are_read_where_a_column_has_them(tmp_path):
    coco, results = make_videos()
    mot = save_mot(tmp_path / "train", coco, results)
    (mot / "day/gt/labels.txt").write_text("cat\ndog\n")
    clean = formats.read_pair(save(tmp_path / "a.json", coco), save(tmp_path / "d.json", results))
    assert list(map(content, formats.read_pair(mot, mot))) == list(map(content, clean))


def test_margins_go_through_a_sigmoid_and_come_back_as_margins(mot, clean, tmp_path):
    path = mot / "day/det/det.txt"
    edit(path, lambda row: [*row[:6], round(8 * float(row[6]) - 4.5, 3), *row[7:]])
    margins = np.loadtxt(path, delimiter=",")[:, 6]
    source = formats.open_for_rescoring(path, clean[1].classes, images=None)
    rows = source.detections
    assert rows.scores == pytest.approx(1 / (1 + np.exp(-margins)))
    source.write(tmp_path / "out.txt", replace(rows, scores=np.append(0.5, rows.scores[1:])))
    assert np.loadtxt(tmp_path / "out.txt", delimiter=",")[:, 6].tolist() == [0, *margins[1:]]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda row: [int(row[0]) - 1, *row[1:]], "line 1: the frame 0 is not a whole number"),
        (lambda row: [int(row[0]) + 1, *row[1:]], "the frame 31 is past the seqLength"),
        (lambda row: row[:6], "line 1: 6 columns"),
        (lambda row: [*row[:6], -1, *row[7:]], "every score is -1"),
        (lambda row: [*row[:6], 100 * float(row[6]), *row[7:]], "neither from 0 to 1 nor a logit"),
        (lambda row: [";".join(row).replace(".", ",")], "write decimal points"),
    ],
)
def test_bad_rows_are_refused(mot, change, cause):
    edit(mot / "day/det/det.txt", change)
    with pytest.raises(InputError, match=cause):
        formats.read_pair(mot / "day", mot / "day")


def test_an_absurd_frame_is_refused_where_no_length_is_given(mot, clean):
    (mot / "day/seqinfo.ini").unlink()
    edit(mot / "day/det/det.txt", lambda row: [1_500_000 if row[0] == "30" else row[0], *row[1:]])
    with pytest.raises(InputError, match="the frame 1500000 is absurdly late"):
        formats.open_for_rescoring(mot / "day", clean[1].classes, images=Path("400x300"))


def test_swapped_files_other_videos_and_repeated_ones_are_refused(mot):
    with pytest.raises(InputError, match="swapped"):
        formats.read_pair(mot / "day/det/det.txt", mot / "day/gt/gt.txt")
    with pytest.raises(InputError, match="no detection is on an image of the annotations"):
        formats.read_pair(mot / "day", mot / "night")
    info = shutil.copytree(mot / "day", mot / "day-DPM") / "seqinfo.ini"
    info.write_text(info.read_text().replace("day", "day-DPM"))
    assert len(formats.read_annotations(mot).images) == 60
    with pytest.raises(InputError, match="holds a video more than once"):
        formats.read_pair(mot, mot)


def test_the_real_sample_equals_the_coco_form_of_its_video(shared):
    sample = shared / "formats/mot-sample"
    truth, rows = formats.read_video(sample, sample)
    assert (len(truth.images), np.count_nonzero(~truth.crowd)) == (525, 5325)
    for split in "fit", "test":
        coco = formats.read_annotations(shared / f"data/video/mot17/annotations.{split}.json.gz")
        own = np.flatnonzero(np.char.startswith(coco.images.file_names, "MOT17-09"))
        if len(own):
            break
    assert content(formats.read_detections(sample, coco))[0][2:] == content(rows)[0][2:]
    same = coco.on_images(own)
    same = replace(same, boxes=same.boxes - (1, 1, 0, 0))  # that file kept MOT's pixels from 1
    assert [row[2:] for row in content(truth)] == [row[2:] for row in content(same)]

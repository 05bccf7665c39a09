"""The order of frames, and frames without labels."""

from pathlib import Path

import numpy as np
import pytest

from lightning_ctx import formats
from lightning_ctx.core.errors import InputError
from tests.formats.forms import (
    content,
    make_scene,
    save,
    save_pictures,
    save_voc,
    save_yolo,
    without,
)
from tests.formats.videos import MISSED, labelled_every, make_videos

COCO, RESULTS = make_videos()
UNNUMBERED = COCO | {"images": without(COCO["images"], "video_id", "frame_id")}
SIZE = Path("400x300")


@pytest.fixture
def read(tmp_path):
    def read(annotations=COCO, detections=RESULTS, reader=formats.read_video, **options):
        given = {"annotations": annotations, "detections": detections}
        paths = [
            one if isinstance(one, Path) else save(tmp_path / f"{name}.json", one)
            for name, one in given.items()
        ]
        return reader(*paths, **options)

    return read


def as_stills(annotations, detections):
    return formats.read_sources(annotations, [detections], for_training=True)


def with_images(change, coco=COCO):
    return coco | {"images": [image | change(image) for image in coco["images"]]}


def in_time(rows):
    """Each row's score, with its frame and the number of rows in its video before it."""
    images = rows.images
    start = np.array([images.frames[rows.image][images.groups[rows.image] == group].min()
                      for group in images.groups[rows.image]])  # fmt: skip
    return list(
        zip(rows.scores.tolist(), (images.frames[rows.image] - start).tolist(), strict=True)
    )


EXPECTED = sorted((row["score"], (row["image_id"] - 1) % 30) for row in RESULTS)


def named(pattern):
    def change(image):
        video, _, frame = image["file_name"].removesuffix(".jpg").partition("_")
        return {"file_name": pattern.format(video=video, frame=int(frame), id=image["id"])}

    return with_images(change, UNNUMBERED)


@pytest.mark.parametrize(
    ("annotations", "group"),
    [
        (COCO, None),
        (UNNUMBERED, None),
        (COCO | {"images": without(COCO["images"], "video_id")}, None),
        (COCO | {"images": without(COCO["images"], "frame_id")}, None),
        (with_images(lambda image: {"frame_id": str(7 + 5 * image["frame_id"])}), None),
        (with_images(lambda image: {"file_name": f"{100 - image['id']}.jpg"}), None),
        (named("{video}/{frame:06}.jpg"), None),
        (named("{video}_{frame}0.jpg"), None),
        (named("{video}_{frame:04}_cam2.png"), None),
        (named("{video}_mp4-{frame:04}_jpg.rf.a{id}f.jpg"), None),
        (named("{video}_{frame}.jpg"), "^([a-z]+)_"),
    ],
)
def test_frames_are_put_in_order(read, annotations, group):
    truth, rows = read(annotations | {"images": annotations["images"][::-1]}, group=group)
    assert rows.images.frames.tolist() == [*range(30)] * 2
    assert len(set(rows.images.groups[:30])) == 1 and len(set(rows.images.groups)) == 2
    assert len(truth.images) == 60 and len(rows) == len(RESULTS)


@pytest.mark.parametrize("seed", range(5))
def test_the_order_holds_whatever_the_step_the_start_and_the_dropped_frames(read, seed):
    random = np.random.default_rng(seed)
    steps, starts = random.integers(1, 40, (2, 2)).tolist()
    kept = [image for image in COCO["images"] if image["frame_id"] == 1 or random.random() < 0.8]

    def renumbered(image):
        video = image["video_id"]
        number = starts[video] + steps[video] * image["frame_id"]
        return {"frame_id": number if seed % 2 else None, "file_name": f"{video}/{number}.jpg"}

    _, rows = read(
        with_images(renumbered, labelled_every(1, COCO | {"images": kept})),
        [row for row in RESULTS if row["image_id"] in {image["id"] for image in kept}],
    )
    assert rows.images.frames.tolist() == [image["frame_id"] - 1 for image in kept]


def test_a_dropped_frame_leaves_a_gap(read):
    annotations = labelled_every(1, COCO | {"images": COCO["images"][:11] + COCO["images"][12:]})
    assert read(annotations)[1].images.frames[9:13].tolist() == [9, 10, 12, 13]


@pytest.mark.parametrize("number", [4, -1, 2.5, "x", 2**40, [1]])
def test_a_repeated_or_absurd_frame_is_refused(read, number):
    with pytest.raises(InputError, match=r"day_3\.jpg.*(both frame 4|a whole number)"):
        read(with_images(lambda image: {"frame_id": number} if image["id"] == 3 else {}))


def test_images_without_an_order_are_refused(read):
    with pytest.raises(InputError, match="have no order"):
        read(with_images(lambda image: {"file_name": "x" * image["id"] + ".jpg"}, UNNUMBERED))


def sparse_forms(folder):
    sparse, listing_all = labelled_every(10, COCO), labelled_every(10, COCO, listing_all=True)
    names = {image["id"]: image["file_name"] for image in COCO["images"]}
    with_names = [row | {"file_name": names[row["image_id"]]} for row in RESULTS]
    marked = with_images(lambda image: {"labelled": image["frame_id"] % 10 == 0}, listing_all)

    def text():
        return save_yolo(folder / "predicted", COCO, RESULTS)

    def labels(coco):
        return save_yolo(folder / "labels", coco, sparse["annotations"])

    return {
        "marked": lambda: (marked, RESULTS, None),
        "listed as if empty": lambda: (listing_all, RESULTS, None),
        "a list of all frames": lambda: (sparse, RESULTS, save(folder / "all.json", COCO)),
        "named rows": lambda: (sparse, with_names, None),
        "a full file": lambda: (sparse, COCO | {"annotations": RESULTS}, None),
        "text": lambda: (sparse, text(), None),
        "text and pictures": lambda: (sparse, text(), save_pictures(folder / "frames", COCO)),
        "yolo": lambda: (labels(sparse), text(), save_pictures(folder / "frames", COCO)),
        "voc": lambda: (save_voc(folder / "xml", sparse), text(), None),
        "yolo and its own pictures": lambda: (
            labels(sparse),
            text(),
            save_pictures(folder / "own", sparse),
        ),
        "yolo and a size": lambda: (labels(sparse), text(), SIZE),
    }


@pytest.mark.parametrize("form", sparse_forms(Path()))
def test_frames_without_labels_are_context_only(read, tmp_path, form):
    annotations, detections, images = sparse_forms(tmp_path)[form]()
    truth, rows = read(annotations, detections, images=images)
    assert truth.counts().tolist() == [3] * 6 and sorted(truth.images.frames) == [
        9,
        9,
        19,
        19,
        29,
        29,
    ]
    assert sorted(in_time(rows)) == EXPECTED
    assert np.isin(truth.images.ids, rows.images.ids).all()


def test_a_frame_is_not_taken_for_one_of_its_name_in_another_video(read):
    coco = named("{video}/img1/{frame:06}.jpg")
    images = [image for image in coco["images"] if image["id"] % 7 == 0]
    objects = [row for row in coco["annotations"] if row["image_id"] % 7 == 0]
    names = {image["id"]: image["file_name"] for image in coco["images"]}
    results = [row | {"file_name": names[row["image_id"]]} for row in RESULTS]
    truth, rows = read(coco | {"images": images, "annotations": objects}, results)
    assert sorted(in_time(rows)) == EXPECTED and len(truth.images) == 8


def test_bare_ids_between_labelled_frames_are_frames(read):
    truth, rows = read(labelled_every(10, COCO))
    assert rows.images.ids.tolist() == [*range(10, 31), *range(40, 61)]
    assert rows.images.frames.tolist() == [*range(21)] * 2 and len(truth.images) == 6


def test_bare_ids_that_show_no_order_are_refused(read):
    uneven = with_images(
        lambda image: {"frame_id": image["frame_id"] // 10}, labelled_every(10, COCO)
    )
    with pytest.raises(InputError, match="lists every frame"):
        read(uneven)


def test_frames_that_are_truly_empty_stay_labelled(read):
    """Objects come for a third of the time, and a sure false alarm stays throughout."""

    def early(rows):
        return [row for row in rows if (row["image_id"] - 1) % 30 < 10]

    alarm = {"category_id": 1, "bbox": [350, 5, 30, 30], "score": 0.99}
    alarms = [alarm | {"image_id": image["id"]} for image in COCO["images"]]
    files = COCO | {"annotations": early(COCO["annotations"])}, early(RESULTS) + alarms
    assert len(read(*files)[0].images) == len(read(*files, reader=as_stills)[0].images) == 60


def test_a_stretch_that_nobody_labelled_is_not_empty(read):
    objects = [row for row in COCO["annotations"] if row["image_id"] <= 40]
    assert read(COCO | {"annotations": objects})[0].images.ids.tolist() == [*range(1, 41)]
    vouched = with_images(lambda _: {"labelled": True}, COCO | {"annotations": objects})
    assert len(read(vouched)[0].images) == 60


def test_an_empty_label_file_is_a_labelled_frame(read, tmp_path):
    sparse = labelled_every(10, COCO)
    labels = save_yolo(tmp_path / "labels", sparse, sparse["annotations"])
    (labels / f"day_{MISSED}.txt").touch()
    truth, _ = read(labels, save_yolo(tmp_path / "predicted", COCO, RESULTS), images=SIZE)
    assert sorted(truth.counts()) == [0] + [3] * 6


def test_marked_frames_are_left_out_of_stills(read):
    marked = with_images(lambda image: {"labeled": image["frame_id"] % 10 == 0})
    truth, rows = read(marked, reader=formats.read_pair)
    assert content(rows) == content(read(labelled_every(10, COCO), reader=formats.read_pair)[1])
    assert len(truth.images) == 6


def test_training_on_stills_looks_out_for_video(read, capsys):
    read(*make_scene(40), reader=as_stills)
    assert "--video" not in capsys.readouterr().err
    read(UNNUMBERED, reader=as_stills)
    assert "look like consecutive frames" in capsys.readouterr().err
    with pytest.raises(InputError, match=r"40 frames .* seem unlabelled; give --video"):
        read(labelled_every(3, COCO, listing_all=True), reader=as_stills)


def test_the_text_of_yolo_predict_has_frames_without_a_file(read, tmp_path):
    text = save_yolo(tmp_path / "labels", COCO, RESULTS)
    for name in "day", "night":
        (text / f"{name}_{MISSED}.txt").unlink(missing_ok=True)
    rows = formats.open_for_rescoring(text, read()[1].classes, images=SIZE, video=True).detections
    assert sorted(in_time(rows)) == EXPECTED and len(rows.images) == 60

"""Two short videos as plain COCO objects, and MOTChallenge's form of them."""

import numpy as np

SIZE = {"width": 400, "height": 300}
MISSED = 12  # the frame in which the detector finds nothing


def make_videos(frames=30, names=("day", "night"), classes=("cat", "dog")):
    """Three objects drift through each. Frames count from 1, and ids run through the videos."""
    random = np.random.default_rng(0)
    categories = [{"id": id, "name": name} for id, name in enumerate(classes, 1)]
    coco, results = {"images": [], "annotations": [], "categories": categories}, []
    for video, name in enumerate(names):
        for frame in range(1, frames + 1):
            id, order = len(coco["images"]) + 1, {"video_id": video, "frame_id": frame}
            coco["images"].append({"id": id, "file_name": f"{name}_{frame}.jpg", **SIZE, **order})
            for track in range(3):
                box = [20 + 60 * track + 2 * frame, 10 + 90 * track + 40 * (video % 2), 40, 50]
                row = {"image_id": id, "category_id": 1 + track % len(classes), "bbox": box}
                coco["annotations"].append(row | {"id": len(coco["annotations"]) + 1, "iscrowd": 0})
                near = (box + random.integers(-6, 7, 4) / 4).tolist()
                found = row | {"bbox": near, "score": round(random.uniform(0.5, 1), 4)}
                results += [] if frame == MISSED else [found]
    return coco, results


def labelled_every(step, coco, listing_all=False):
    kept = [image for image in coco["images"] if image["frame_id"] % step == 0]
    ids = {image["id"] for image in kept}
    objects = [row for row in coco["annotations"] if row["image_id"] in ids]
    return coco | {"images": coco["images"] if listing_all else kept, "annotations": objects}


def save_mot(folder, coco, results):
    """A folder of sequences."""
    images, texts = {image["id"]: image for image in coco["images"]}, {}

    def add(row, part, track, *rest):
        image, (x, y, width, height) = images[row["image_id"]], row["bbox"]
        name = f"{image['file_name'].partition('_')[0]}/{part}/{part}"
        fields = image["frame_id"], track, x + 1, y + 1, width, height, *rest
        texts.setdefault(name, []).append(",".join(map(str, fields)))

    for row in coco["annotations"]:
        add(row, "gt", 1 + row["id"] % 3, 1, row["category_id"], 1.0)
    for row in results:
        add(
            row,
            "det",
            -1,
            row["score"],
            row["category_id"] if coco["categories"][1:] else -1,
            -1,
            -1,
        )
    for name, lines in texts.items():
        (folder / name).parent.mkdir(parents=True)
        (folder / f"{name}.txt").write_text("\n".join(lines) + "\n")
    length = max(image["frame_id"] for image in coco["images"])
    for home in folder.iterdir():
        (home / "seqinfo.ini").write_text(
            f"[Sequence]\nname={home.name}\nimDir=img1\nseqLength={length}\n"
            f"imWidth={SIZE['width']}\nimHeight={SIZE['height']}\nimExt=.jpg\n"
        )
    return folder

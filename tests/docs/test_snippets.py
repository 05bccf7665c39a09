"""Runs the README's and each page's snippets in order, in a folder with the files that they name.

A snippet that needs a GPU, a network or a toolkit has `<!-- not run: REASON -->` above it.
"""

import json
import re
import shlex
import shutil
import sys
from dataclasses import replace

import pytest
from PIL import Image

from lightning_ctx import formats
from lightning_ctx.cli import main
from lightning_ctx.synthetic.detector import SimulatedDetector
from lightning_ctx.synthetic.scenes import make_scenes
from tests.formats.forms import save_yolo
from tests.formats.videos import labelled_every, make_videos, save_mot
from tests.run.jobs import ROOT, Job, start, succeed
from tests.scenes import write_coco_files

# test_new_variant.py follows the page that adds files to a checkout.
PAGES = [p for p in (ROOT / "README.md", *ROOT.glob("docs/*.md")) if p.name != "new-variant.md"]
SNIPPET = re.compile(r"(<!-- not run: .+ -->\n)?^```(python|sh)\n((?s:.*?))^```", re.MULTILINE)
SCENES = 80
SMALL = ["data.scenes=40", "report.resamples=2", "logger=none"]


def snippets(page):
    found = SNIPPET.findall(page.read_text("utf-8"))
    return [(language, code) for not_run, language, code in found if not not_run]


def command(*words):
    if words[0] == "run" and "--help" not in words:
        words = (*words, *SMALL)
    if any(word.startswith("trainer=ddp") for word in words):  # it starts processes of its own
        return succeed(start("-m", "lightning_ctx", *words, folder="."))
    Job(call_main, words).succeed()


def call_main(words):
    sys.argv = ["lightning-ctx", *words]
    main()


def run_shell(code):
    for line in code.replace("\\\n", " ").splitlines():
        match shlex.split(line, comments=True):
            case ["lightning-ctx", *words]:
                command(*words)
            case ["python", "run.py", *words]:
                command("run", *words)
            case []:
                pass
            case _:
                pytest.fail(f"cannot run {line!r}; mark its snippet as not run")


def run_python(codes):
    namespace = {"__name__": "__main__"}
    for code in codes:
        exec(code, namespace)


def write_second_detector(folder, val, test):
    for seed, (name, split) in enumerate({"val-yolo": val, "test-yolo": test}.items()):
        rows = SimulatedDetector(seed + 2).detect(make_scenes(SCENES, seed))
        images = formats.read_annotations(split.annotations).images
        formats.write_detections(folder / name, replace(rows, images=images))


def write_videos(folder):
    coco, results = make_videos()
    save_yolo(folder / "clip-labels", coco, labelled_every(5, coco)["annotations"])
    for name in "clip-rows", "new-clip-rows":
        save_yolo(folder / name, coco, results)
    for name in "train", "test":
        save_mot(folder / "MOT17" / name, *make_videos(classes=("person",)))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    val, test = (write_coco_files(folder / str(seed), SCENES, seed) for seed in (0, 1))
    for source, names in (
        (val.annotations, ["val.json"]),
        (val.detections, ["val-results.json", "results.json", "detections.json", "rescored.json"]),
        (test.annotations, ["test.json"]),
        (test.detections, ["test-results.json", "new-results.json"]),
    ):
        for name in names:
            shutil.copy(source, folder / name)
    write_second_detector(folder, val, test)
    write_videos(folder)
    (folder / "new-images").mkdir()
    for image in json.loads(test.annotations.read_text())["images"]:
        size = int(image["width"]), int(image["height"])
        Image.new("RGB", size).save(folder / f"new-images/{image['id']}.png")
    command("fit", *val.options, "--no-flip", f"--out={folder}/model")
    return folder


@pytest.mark.parametrize("page", [page for page in PAGES if snippets(page)], ids=lambda p: p.name)
def test_the_snippets_run(page, files, tmp_path, monkeypatch):
    if page.name == "export.md":
        pytest.importorskip("onnxscript")
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "page"))
    for language, code in snippets(page):
        if language == "sh":
            run_shell(code)
    Job(run_python, [code for language, code in snippets(page) if language == "python"]).succeed()


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")], ids=lambda p: p.name
)
def test_each_link_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{name}#{anchor}"

"""`fit` on several sources and on video: what it chooses, what it says, and what the model does."""

from dataclasses import replace

import numpy as np
import pytest

from lightning_ctx import InputError, Rescorer
from lightning_ctx.fit.guard import fit_fusion, fit_video
from lightning_ctx.fit.options import Goals
from lightning_ctx.fit.video import video_inputs
from lightning_ctx.fit.wording import describe
from lightning_ctx.linking.labelled_frames import STRETCH_GAP
from lightning_ctx.linking.sources import link_sources
from lightning_ctx.metrics.bootstrap import average_precision
from lightning_ctx.rescoring.saved_model import save_model
from lightning_ctx.synthetic.detector import SimulatedDetector
from lightning_ctx.synthetic.scenes import annotate, draw_scene, make_scenes
from lightning_ctx.training.config import compose_config

QUICK = ["trainer=cpu", "data.flip=false", "recipe.epochs=3", "guard.folds=2"]
NAMES = ["first", "second", "noise"]


def config(*overrides):
    return compose_config("relation", [*QUICK, *overrides])


def detected(scenes, seed, **settings):
    return replace(
        SimulatedDetector(seed, background=3, **settings).detect(scenes), class_scores=None
    )


def sources(count, seed):
    """A good detector that knows no suns, a looser one on another scale, and one of noise."""
    scenes = make_scenes(count, seed)
    first, noise = detected(scenes, seed), detected(scenes, seed + 50)
    first = first.take(first.label != 0)
    noise = replace(noise, image=np.random.default_rng(0).permutation(count)[noise.image])
    return scenes, [
        replace(first, scores=first.scores**0.5),
        detected(scenes, 9, jitter=0.09),
        noise,
    ]


def loaded(fitted, folder):
    save_model(folder / "model", fitted.card, fitted.network)
    return Rescorer.load(folder / "model").model


@pytest.fixture(scope="module")
def fusion(tmp_path_factory):
    fitted = fit_fusion(config(), *sources(200, 0), NAMES)
    return fitted.verdict, loaded(fitted, tmp_path_factory.mktemp("fusion"))


def test_the_gain_over_the_best_source_holds_on_new_images(fusion):
    (verdict, model), (scenes, given) = fusion, sources(200, 1)
    gain = average_precision(scenes, model.fuse(given)) - average_precision(scenes, given[0])
    assert model.card.fusion.best == 0 and "`fuse` uses the network." in describe(verdict, Goals())
    assert gain == pytest.approx(verdict.boxes.gain.change, abs=0.04)
    assert gain > verdict.plain_average.change > 0.02


def test_fused_scores_are_on_the_best_sources_scale_and_keep_the_class_it_lacks(fusion):
    _, given = sources(200, 1)
    fused = fusion[1].fuse(given)
    shared = fused.take(fused.label != 0)
    for threshold in (0.5, 0.7, 0.9):
        expected = (given[0].scores >= threshold).sum()
        assert (shared.scores >= threshold).sum() == pytest.approx(expected, rel=0.1)
    assert (fused.scores[fused.label == 0] >= 0.5).sum() > 30


def test_the_verdict_shows_which_source_does_not_pay(fusion):
    first, second, noise = fusion[0].sources
    assert [source.name for source in (first, second, noise)] == NAMES
    assert first.adds > second.adds > 0.02 > 0.005 > noise.adds


def test_a_network_that_learns_nothing_leaves_the_plain_average(tmp_path):
    scenes, given = sources(60, 0)
    fitted = fit_fusion(config("recipe.epochs=1", "recipe.learning_rate=0"), scenes, given, NAMES)
    assert "`fuse` uses the plain average" in " ".join(describe(fitted.verdict, Goals()))
    fused = loaded(fitted, tmp_path).fuse(given)
    gain = average_precision(scenes, fused) - average_precision(scenes, given[0])
    assert gain == pytest.approx(fitted.verdict.plain_average.change, abs=1e-3)


@pytest.mark.parametrize("count", [4, 60])
def test_without_a_gain_the_best_source_comes_back(count, tmp_path):
    scenes, (first, _, noise) = sources(count, 0)
    given = [replace(noise, boxes=noise.boxes / 20), first]
    fitted = fit_fusion(
        config("recipe.epochs=1", "recipe.learning_rate=0"), scenes, given, NAMES[:2]
    )
    assert "Keep your best source, second" in " ".join(describe(fitted.verdict, Goals()))
    fused = loaded(fitted, tmp_path).fuse(given)
    assert np.array_equal(fused.scores, first.scores) and np.array_equal(fused.boxes, first.boxes)


def videos(count, length, seed):
    """Each is one scene, of which the detector takes a new look in every frame."""
    random = np.random.default_rng(seed)
    scenes = annotate([scene for _ in range(count) for scene in [draw_scene(random)] * length])
    group, frame = np.divmod(np.arange(count * length), length)
    scenes = replace(scenes, images=replace(scenes.images, groups=group, frames=frame))
    rows = detected(scenes, seed)
    return scenes, rows.take(random.random(len(rows)) > 0.2)


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    """Fitted on labels for every third frame."""
    scenes, rows = videos(30, 18, 0)
    fitted = fit_video(config(), scenes.on_images(np.arange(0, 540, 3)), rows)
    return fitted.verdict, loaded(fitted, tmp_path_factory.mktemp("video"))


def test_scores_boxes_and_filled_gaps_each_gain_on_new_videos(video):
    (verdict, model), (scenes, rows) = video, videos(10, 18, 1)
    results = [model.rescore_video(rows, *options) for options in ((), (True,), (True, True))]
    aps = [average_precision(scenes, each) for each in (rows, *results)]
    assert (np.diff(aps) > 0.01).all() and verdict.images == 180
    assert aps[-1] - aps[0] > verdict.boxes.gain_with_gaps_filled.change / 2
    scores, moved, filled = results
    assert scores.boxes is rows.boxes and np.array_equal(moved.image, rows.image)
    assert len(filled) > len(rows) and np.array_equal(filled.scores[: len(rows)], moved.scores)


def test_stills_keep_the_detectors_rows(video):
    scenes = make_scenes(100, 2)
    frames = np.arange(100)
    rows = detected(
        replace(scenes, images=replace(scenes.images, groups=0 * frames, frames=frames)), 0
    )
    after = video[1].rescore_video(rows, refine_boxes=True, fill_gaps=True)
    assert np.array_equal(after.scores, rows.scores) and np.array_equal(after.boxes, rows.boxes)


def test_one_long_video_is_cut_into_stretches_that_share_no_member():
    inputs = video_inputs(*videos(1, 400, 0), live=False)
    images = inputs.annotations.images
    starts = np.flatnonzero(np.diff(images.groups))
    assert inputs.stretched and len(starts) >= 6 and len(images) > 200
    assert (np.diff(images.frames)[starts] > STRETCH_GAP).all()


def test_each_kind_of_model_refuses_the_others_jobs(fusion, video, tmp_path):
    _, given = sources(4, 0)
    with pytest.raises(InputError, match="give them all to `fuse`"):
        fusion[1].rescore(given[0])
    with pytest.raises(InputError, match="nothing to fuse"):
        video[1].fuse(given)
    save_model(tmp_path / "model", video[1].card, video[1].network)
    with pytest.raises(InputError, match="cannot be exported: it reads the neighbouring frames"):
        pytest.importorskip("lightning_ctx.rescoring.export").export_model(
            tmp_path / "model", tmp_path / "model.onnx"
        )
    with pytest.raises(InputError, match="mlp cannot read several sources"):
        fit_fusion(compose_config("mlp"), *sources(4, 0), NAMES)


def test_a_class_of_one_object_does_not_outvote_the_others():
    scenes, (first, second, _) = sources(60, 0)
    sun = scenes.take(np.flatnonzero(scenes.label == 0)[:1])
    scenes = scenes.take((scenes.label != 0) | (scenes.image == sun.image))
    # The best source finds the one sun; the other is surer of many that are not labelled.
    first = first.followed_by(
        replace(
            first.take([0]),
            image=sun.image,
            label=sun.label,
            boxes=sun.boxes,
            scores=np.array([0.02]),
        )
    )
    fitted = fit_fusion(config("recipe.epochs=1"), scenes, [first, second], NAMES[:2])
    fused = link_sources([first, second], fitted.card.fusion)
    assert average_precision(scenes, fused) < average_precision(scenes, first)
    assert fitted.card.blend is not None and fitted.verdict.plain_average.low > 0
    assert "Left out of the gains below, with under 10 unrelated examples: sun." in describe(
        fitted.verdict, Goals()
    )

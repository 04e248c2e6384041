"""Adaptive inference against inference on every frame, on drawn footage of the toy model's squares."""

import json
import logging
from dataclasses import replace

import cv2
import numpy as np
import pytest

from edgeyolo import Detections, Detector
from edgeyolo.core.boxes import iou
from edgeyolo.errors import UsageError
from edgeyolo.runtime.adaptive import PATIENCE_S, REFRESH_S, Adaptive
from edgeyolo.runtime.regions import Canvas, joined
from edgeyolo.sources import Frame
from edgeyolo.sources.stored import Stills
from edgeyolo.tracking import Zone
from tests.footage import FPS, GREEN, RED, SHAPE, picture, write_video
from tests.toy_tasks import write_toy_task

SOURCE = Stills("drawn", [])


@pytest.fixture(scope="module")
def detector(toy):
    with Detector(toy, imgsz=max(SHAPE), threads=1) as detector:
        yield detector


def adapt(detector, pictures, places=(), fps=FPS):
    step, worker = Adaptive(None, places), detector.workers(1)[0]
    return [step(worker, Frame(SOURCE, "", n, n / fps, image, 0)).result for n, image in enumerate(pictures)]


def holds(found, x, y, side=32):
    return bool((iou(found.xyxy, np.array([x, y, x + side, y + side])) > 0.5).any())


def work(results):
    return np.mean([result.work for result in results])


def test_a_still_picture_is_inferred_only_at_each_refresh_and_its_object_stays(detector):
    results = adapt(detector, [picture([(40, 40, RED)])] * 160)
    assert [n / FPS for n, result in enumerate(results) if result.work] == [0, REFRESH_S, 2 * REFRESH_S]
    assert all(np.array_equal(result.found.xyxy, results[0].found.xyxy) for result in results)
    assert holds(results[-1].found, 40, 40)


def test_a_moving_object_is_carried_between_looks_at_its_region_and_is_kept_when_it_stops(detector):
    places = [40 + 3 * min(n, 40) for n in range(100)]
    results = adapt(detector, [picture([(x, 40, RED), (300, 170, GREEN)]) for x in places])
    for result, x in zip(results, places, strict=True):
        assert len(result.found) == 2
        assert holds(result.found, x, 40)
        assert holds(result.found, 300, 170)
    assert sum(result.work == 0 for result in results[:40]) >= 20
    assert any(0 < result.work < 0.4 for result in results)
    assert work(results[50:75]) == 0


def test_an_object_that_has_gone_is_dropped(detector):
    results = adapt(detector, [picture([(40, 40, RED)] if n < 12 else []) for n in range(20)])
    assert [len(result.found) for result in results] == [1] * 12 + [0] * 8


@pytest.mark.parametrize("again", range(20, 25))
def test_a_brief_newcomer_is_seen_at_once_where_another_object_has_been(detector, again):
    there = {8, 9, again, again + 1}
    results = adapt(detector, [picture([(40 + n, 40, RED), *[(250, 150, GREEN)] * (n in there)]) for n in range(28)])
    assert {n for n, result in enumerate(results) if holds(result.found, 250, 150)} >= there


def in_regions(monkeypatch, change):
    """Have every look at a region give `change(found)`, as a real network's may for want of context."""
    detect = Canvas.detect

    def without_context(*arguments):
        result = detect(*arguments)
        return replace(result, found=change(result.found))

    monkeypatch.setattr(Canvas, "detect", without_context)


def test_a_small_newcomer_that_is_named_only_in_the_whole_picture_is_found(detector, monkeypatch):
    in_regions(monkeypatch, lambda found: found[:0])
    empty, full = picture([]), picture([])
    full[96:120, 96:120] = RED
    monkeypatch.setattr("edgeyolo.runtime.adaptive.urgency._LARGE", 0.1)  # The toy's squares are large for its picture.
    results = adapt(detector, [empty] * 3 + [full] * 5)
    assert [len(result.found) for result in results] == [0] * 3 + [len(detector(full))] * 5
    assert len(results[-1].found)
    assert results[3].work == 1


@pytest.mark.parametrize(("side", "whole"), [(40, True), (12, False)])
def test_a_dim_patch_is_looked_at_in_the_whole_picture_unless_it_is_a_speck(detector, side, whole):
    still, spotted = picture([]), picture([])
    spotted[100 : 100 + side, 100 : 100 + side] += 8
    looked = adapt(detector, [still] * 9 + [spotted])[-1].work
    assert looked == 1 if whole else 0 < looked < 1


def test_a_dim_object_that_goes_is_not_taken_for_one_that_sways(detector, monkeypatch):
    empty = np.full((*SHAPE, 3), 16, np.uint8)
    full = cv2.rectangle(empty.copy(), (100, 100), (163, 163), (19, 19, 19), cv2.FILLED)
    worker, dim = detector.workers(1)[0], Detections([[100, 100, 164, 164]], [0.8], [0])
    [result] = worker.several(empty, [detector.selection])
    monkeypatch.setattr(worker, "several", lambda image, *_: [replace(result, found=dim[: int(image.max() > 16)])])
    assert [len(result.found) for result in adapt(detector, [full] * 9 + [empty] * 3)] == [1] * 9 + [0] * 3


def test_the_faintest_change_gets_a_look_while_an_object_moves_elsewhere(detector, monkeypatch):
    detect, regions = Canvas.detect, []
    monkeypatch.setattr(Canvas, "detect", lambda *arguments: regions.append(arguments[2]) or detect(*arguments))
    pictures = [picture([(20 + 2 * n, 20, RED)]) for n in range(18)]
    for image in pictures[9:]:
        image[170:200, 320:350] += 2
    adapt(detector, pictures)
    assert any(region.left < 320 and region.right > 350 for region in regions)


def test_a_weak_newcomer_in_its_own_region_is_judged_in_the_whole_picture(detector, monkeypatch):
    in_regions(monkeypatch, lambda found: replace(found, confidence=np.where(found.class_id, 0.3, found.confidence)))
    monkeypatch.setattr("edgeyolo.runtime.adaptive.scene._LEAST_CELLS", 1000)  # As if it had faded in.
    monkeypatch.setattr("edgeyolo.runtime.adaptive.urgency._LARGE", 0.1)
    pictures = [picture([(20 + 2 * n, 20, RED), *[(330, 180, GREEN)] * (n >= 9)]) for n in range(18)]
    scores = [result.found.confidence[result.found.class_id == 1] for result in adapt(detector, pictures)]
    assert len(scores[-1])
    assert np.concatenate(scores).min() > 0.5


def noisy(image, n):
    grain = np.random.default_rng(n).normal(0, 6, (*SHAPE, 1))
    return np.clip(image + grain, 0, 255).astype(np.uint8)


def clocked(image, n):
    return cv2.putText(image, f"12:00:{n // 5:02}", (250, 20), 0, 0.6, (255, 255, 255))


TROUBLES = {
    "noise": (noisy, 0.1),
    "a clock": (clocked, 0.15),
    "dawn": (lambda image, n: cv2.add(image, (n // 4,) * 3), 0.15),
    "key frames": (lambda image, n: cv2.imdecode(cv2.imencode(".jpg", image, [1, 60 + n // 15 * 9])[1], 1), 0.2),
}


@pytest.mark.parametrize("trouble", TROUBLES)
def test_trouble_costs_little_and_hides_no_newcomer(detector, trouble):
    spoil, most_work = TROUBLES[trouble]
    results = adapt(detector, [spoil(picture([(100, 150, RED)] if n >= 23 else []), n) for n in range(45)])
    assert all(holds(result.found, 100, 150) for result in results[23 + round(PATIENCE_S * FPS) :])
    assert work(results) < most_work


@pytest.mark.parametrize("comes", range(11, 17))
def test_a_newcomer_is_found_in_time_while_the_camera_moves(detector, comes):
    pictures = [picture([(40 + n, 40, RED), *[(200 + n, 150, GREEN)] * (n >= comes)], pan=n) for n in range(24)]
    results = adapt(detector, pictures)
    found = [n for n, result in enumerate(results) if holds(result.found, 200 + n, 150)]
    assert found == list(range(found[0], 24))
    assert (found[0] - comes) / FPS <= PATIENCE_S
    assert all(holds(result.found, 40 + n, 40) for n, result in enumerate(results))


@pytest.mark.parametrize("way", ["fades in", "creeps in"])
def test_a_slow_newcomer_is_found_as_soon_as_on_every_frame(detector, way):
    if way == "fades in":
        pictures = [cv2.addWeighted(picture([(100, 100, RED)]), n / 70, picture([]), 1 - n / 70, 0) for n in range(70)]
    else:
        pictures = [picture([(n // 2 - 32, 100, RED)]) for n in range(70)]
    first = next(n for n, image in enumerate(pictures) if len(detector(image)))
    adaptive = next(n for n, result in enumerate(adapt(detector, pictures)) if len(result.found))
    assert (adaptive - first) / FPS <= PATIENCE_S


def test_in_a_still_picture_the_faintest_change_in_one_place_gets_a_look(detector):
    still, spotted = picture([]), picture([])
    spotted[100:140, 100:130] += 2
    assert [result.work > 0 for result in adapt(detector, [still] * 9 + [spotted] * 2)][1:] == [False] * 8 + [
        True,
        False,
    ]


def test_with_tracking_one_fluke_is_not_carried_into_a_track(toy, monkeypatch):
    with Detector(toy, imgsz=max(SHAPE), threads=1) as detector:
        worker, looks = detector.workers(1)[0], []
        worker.recipe.backend.any_shape = False
        several = worker.several

        def with_a_fluke(*arguments):
            [result] = several(*arguments)
            looks.append(result)
            fluke = Detections(np.float32([[300, 170, 340, 210]]), np.float32([0.3]), np.int32([1]))
            return [replace(result, found=joined([result.found, fluke])) if len(looks) == 3 else result]

        monkeypatch.setattr(worker, "several", with_a_fluke)
        pictures = (picture([(40 + 2 * n, 40, RED)]) for n in range(25))
        assert [len(found) for _, found in detector.stream(pictures, adaptive=True, track=True)] == [1] * 25
    assert 3 < len(looks) < 12


def test_an_object_as_bright_as_its_background_is_seen_by_its_colour(detector, tmp_path):
    empty = np.full((*SHAPE, 3), cv2.cvtColor(np.uint8([[RED]]), cv2.COLOR_BGR2GRAY).item(), np.uint8)
    full = cv2.rectangle(empty.copy(), (100, 100), (131, 131), RED, cv2.FILLED)
    video = write_video(tmp_path / "colour.mp4", [empty] * 10 + [full] * 10)
    assert [len(found) for _, found in detector.stream(video, adaptive=True)] == [0] * 10 + [1] * 10


def test_change_far_from_the_zones_costs_nothing_and_an_object_is_known_as_it_enters(detector):
    zone = Zone("right", [(0.7, 0), (1, 0), (1, 1), (0.7, 1)])
    places = [4 * n for n in range(70)]
    results = adapt(detector, [picture([(x, 100, RED)] if x else []) for x in places], [zone])
    assert work(results[1:45]) == 0
    assert all(holds(result.found, x, 100) for result, x in zip(results, places, strict=True) if x + 32 > 0.7 * 384)


def test_a_back_end_with_one_shape_skips_frames_and_is_given_no_region(toy):
    with Detector(toy, imgsz=max(SHAPE), threads=1) as detector:
        detector.workers(1)[0].recipe.backend.any_shape = False
        results = adapt(detector, [picture([(40 + 2 * n, 40, RED)]) for n in range(40)])
    assert {result.work for result in results} == {0, 1}
    assert work(results) < 0.4
    assert all(holds(result.found, 40 + 2 * n, 40) for n, result in enumerate(results))


@pytest.mark.parametrize("task", ["segment", "pose", "obb"])
def test_every_tasks_shapes_go_with_their_object(toy, task, tmp_path):
    pictures = [picture([(40 + 3 * n, 40, RED), (300, 170, GREEN)]) for n in range(16)]
    with Detector(write_toy_task(toy, task, tmp_path), imgsz=max(SHAPE), threads=1) as detector:
        results = adapt(detector, pictures)
        for result, image in zip(results, pictures, strict=True):
            exact = detector(image)
            assert exact.task.similarity(exact, result.found).max(axis=1).min() > 0.6
    assert {0, 1} < {result.work for result in results}


def test_a_cut_a_new_size_and_new_options_take_effect_at_once(toy, caplog):
    both = picture([(40, 40, RED), (200, 150, GREEN)])
    with Detector(toy, imgsz=max(SHAPE), threads=1) as detector, caplog.at_level(logging.WARNING):
        assert [len(each.found) for each in adapt(detector, [picture([]) // 3, both, both[:128], both])] == [0, 2, 1, 2]
        counts = []
        for _, found in detector.stream(iter([both] * 4), adaptive=True):
            counts.append(len(found))
            detector.max_det = 1
    assert counts == [2, 1, 1, 1]
    assert "--max-det" in caplog.text


def test_what_the_caller_does_to_a_result_does_not_reach_the_next(detector):
    for _, found in detector.stream(iter([picture([(40, 40, RED)])] * 3), adaptive=True):
        assert holds(found, 40, 40)
        assert found.confidence.min() > 0
        found.xyxy[:], found.confidence[:] = 0, 0


def test_a_file_gives_the_same_results_on_one_lane_and_on_several(toy, detector, tmp_path):
    video = write_video(tmp_path / "long.mp4", [picture([(40 + 7 * n, 40, RED)]) for n in range(40)], fps=5)
    with Detector(toy, imgsz=max(SHAPE)) as several:
        runs = [
            [(seen.index, seen.inferred, seen[1].to_list()) for seen in each.stream(video, adaptive=True, track=True)]
            for each in (detector, several)
        ]
    assert runs[0] == runs[1]
    assert [index for index, *_ in runs[0]] == list(range(40))
    assert {found[0]["track_id"] for *_, found in runs[0]} == {1}


def test_a_folders_pictures_are_each_inferred_unless_they_are_called_a_video(detector, tmp_path):
    for n in range(4):
        cv2.imwrite(str(tmp_path / f"{n}.png"), picture([(40, 40, RED)]))
    assert [seen.inferred for seen in detector.stream(tmp_path, adaptive=True)] == [True] * 4
    assert [seen.inferred for seen in detector.stream(tmp_path, adaptive=True, fps=10)] == [True] + [False] * 3


def test_json_says_which_frames_were_inferred_with_the_flag_and_with_a_site(cli, toy, clip, tmp_path):
    site = tmp_path / "site.yaml"
    site.write_text(json.dumps({"model": str(toy), "cameras": {"door": {"source": str(clip), "adaptive": True}}}))
    for arguments in (toy, clip, "--adaptive"), (site,):
        run = cli("run", *arguments, "--jsonl", "-")
        records = list(map(json.loads, run.out.splitlines()))
        assert len(records) == 60
        assert records[0]["inferred"]
        assert sum(record["inferred"] for record in records) < 5
        assert all(record["detections"] for record in records)
        assert "The network saw" in run.err
    assert "inferred" not in cli("run", toy, clip, "--jsonl", "-").out


def test_a_camera_is_served_from_what_is_known(toy, camera, scene):
    with Detector(toy) as detector, detector.stream(camera.url, adaptive=True) as stream:
        skipped = next(seen for seen in stream if not seen.inferred)
    assert scene.is_in({"detections": skipped[1].to_list()})


def test_there_is_nothing_to_tune(detector):
    with pytest.raises(UsageError, match="True or False"):
        detector.stream([picture([])], adaptive=0.5)

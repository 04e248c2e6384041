import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from edgeyolo import Detector
from edgeyolo.core.boxes import iou
from edgeyolo.errors import ModelError, UsageError
from edgeyolo.readers.loading import load_network
from tests.footage import write_video
from tests.toy import NAMES, toy_scene, write_toy_model


@pytest.mark.parametrize("shape", [(192, 192), (108, 192), (192, 108), (133, 201)])
def test_finds_each_square_where_it_is(toy, shape):
    image, xyxy, class_id = toy_scene(3, shape)
    with Detector(toy) as detector:
        found = detector(image)
    best = iou(xyxy[:, None], found.xyxy)
    assert detector.names == NAMES
    assert len(found) == len(xyxy) and best.max(1).min() > 0.9
    assert np.array_equal(found.class_id[best.argmax(1)], class_id)


def test_results_are_the_callers_own_and_threads_can_share_a_detector(toy):
    images = [toy_scene(seed)[0] for seed in range(12)]
    with Detector(toy) as detector, ThreadPoolExecutor(4) as pool:
        alone = [detector(image).xyxy.tolist() for image in images]
        assert [found.xyxy.tolist() for found in list(pool.map(detector, images))] == alone


def test_a_class_filter_equals_a_mask(toy):
    with Detector(toy) as everything, Detector(toy, classes="GRÜN,2") as some:
        for seed in range(6):
            found, kept = (detector(toy_scene(seed)[0]) for detector in (everything, some))
            np.testing.assert_allclose(kept.xyxy, found[found.class_id > 0].xyxy, atol=1e-3)
            assert np.array_equal(kept.class_id, found[found.class_id > 0].class_id)


def test_an_empty_picture_gives_empty_arrays(toy):
    with Detector(toy) as detector:
        found = detector(np.full((50, 80), 128, np.uint8))
    assert (found.xyxy.shape, found.confidence.shape, found.class_id.shape) == ((0, 4), (0,), (0,))


@pytest.mark.parametrize("part", ["cls", "box"])
def test_results_that_are_not_numbers_are_an_error(toy, part):
    network = load_network(toy)
    graph = network.graph.copy()
    for level in network.head.levels:
        bias = graph.producers()[getattr(level, part)].inputs[2]
        graph.constants[bias] = graph.constants[bias] * np.nan
    with Detector(replace(network, graph=graph)) as detector, pytest.raises(ModelError, match="not numbers"):
        detector(toy_scene(0)[0])


def test_wrong_use_is_explained(toy):
    for options in ({"conf": 25}, {"iou": -1}, {"classes": ["mauve"]}, {"target": "tpu"}, {"max_det": 0}):
        with pytest.raises(UsageError):
            Detector(toy, **options)
    with Detector(toy) as detector:
        pass
    with pytest.raises(UsageError, match="closed"):
        detector(toy_scene(0)[0])


def test_the_cache_follows_content_and_survives_damage(toy, tmp_path, monkeypatch):
    monkeypatch.setenv("EDGEYOLO_CACHE", str(tmp_path / "cache"))
    path, image = shutil.copy(toy, tmp_path / "model.onnx"), toy_scene(0)[0]
    expected = Detector(path)(image).xyxy
    (entry,) = (tmp_path / "cache").rglob("*.bin")
    for damaged in (entry.read_bytes()[:-9], b"", b'{"format_version": 2}\n'):
        entry.write_bytes(damaged)
        assert np.array_equal(Detector(path)(image).xyxy, expected)
    write_toy_model(path, names=("a", "b", "c"))
    assert Detector(path).names == ("a", "b", "c")
    monkeypatch.setenv("EDGEYOLO_CACHE", str(path))  # Not a folder, so nothing can be cached.
    assert len(Detector(path)(image)) == len(expected)


def test_a_readers_warning_comes_from_the_cache_too(toy, caplog):
    for _ in range(2):
        Detector(toy, head="one-to-one").close()
    first, second = caplog.messages
    assert first == second and "--head" in first


def test_a_warm_start_is_light_and_telemetry_is_off(toy):
    program = (
        "import os, sys, edgeyolo; assert 'numpy' not in sys.modules; edgeyolo.Detector(sys.argv[1]);"
        "heavy = {'onnx', 'av', 'torch', 'yaml', 'PIL', 'pydantic'};"
        "print(os.environ['ORT_DISABLE_TELEMETRY'], heavy & set(sys.modules))"
    )
    Detector(toy).close()
    environment = {key: value for key, value in os.environ.items() if key != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.check_output([sys.executable, "-c", program, toy], env=environment, text=True) == "1 set()\n"


@pytest.mark.parametrize("adaptive", [False, True])
def test_a_stream_that_is_left_open_has_no_thread_running_when_python_shuts_down(toy, tmp_path, adaptive):
    program = f"""
import atexit, sys, threading
atexit.register(lambda: print([each.name for each in threading.enumerate()]))  # The first is called last.
import edgeyolo
stream = edgeyolo.Detector(sys.argv[1]).stream(sys.argv[2], adaptive={adaptive})
next(stream)
"""
    video = write_video(tmp_path / "long.mp4", [toy_scene(0)[0]] * 1000)
    assert subprocess.check_output([sys.executable, "-c", program, toy, video], text=True) == "['MainThread']\n"


def test_converts_to_supervision_in_one_line(toy):
    supervision = pytest.importorskip("supervision")
    found = Detector(toy)(toy_scene(0)[0])
    converted = supervision.Detections(**vars(found))
    assert len(converted) == len(found) > 0 and np.array_equal(converted.class_id, found.class_id)

"""Cameras and lanes, and stopping while an engine is built."""

import signal
import threading
import time
from contextlib import closing
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest

from edgeyolo.runtime.pipeline import detect
from edgeyolo.sources.live import Capture, LiveSource
from tests.backends.conftest import machine  # noqa: F401


def endless_camera():
    while True:
        time.sleep(0.001)
        yield Capture(np.zeros((8, 8, 3), np.uint8), "")


@pytest.mark.parametrize("cameras", [1, 2, 3])
def test_each_camera_is_on_a_lane_at_the_same_time(cameras):
    all_busy, asked = threading.Barrier(cameras, timeout=40), []

    class Lanes:
        selection = SimpleNamespace(tile=None)

        def prepare(self, *_):
            pass

        def workers(self, count):
            asked.append(count)
            return [lambda _: all_busy.wait()] * count

    sources = [LiveSource(str(number), endless_camera) for number in range(cameras)]
    with closing(detect(Lanes(), sources)) as results:
        served = {detected.frame.source for detected in islice(filter(None, results), 5 * cameras)}
        all_busy.abort()
    assert asked == [cameras] and served == set(sources)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize(("source", "status"), [("photo", 130), ("clip", 130), ("camera", 0)])
def test_a_signal_stops_a_run_while_its_engine_is_built(source, status, number, machine, model, cli, request):  # noqa: F811
    def steps():
        signal.pthread_kill(threading.main_thread().ident, number)
        for step in range(1000):  # The limit is only there to end a build that is never stopped.
            yield step
            time.sleep(0.01)

    given = request.getfixturevalue(source)
    remaining = machine().seen.steps = steps()
    result = cli("run", model, getattr(given, "url", given), "--target", "tensorrt")
    assert (result.status, result.out) == (status, "") and "Error" not in result.err
    assert remaining.gi_frame is not None  # It did not run to the end.

"""A process that forks while it has a detector open. Each case has a process of its own, as the fault is a hang."""

import os
import subprocess
import sys

import pytest

from tests.parts import ROOT

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system does not fork")

PRELUDE = """
import os, signal, sys, threading
import numpy as np
from edgeyolo import Detector
from edgeyolo.demo import MODEL, scenes
from edgeyolo.errors import UsageError

os.sched_getaffinity = lambda _: range(4)  # On one core there would be no threads to lose.
image = scenes.still(0).image

def in_a_child(action):
    if not (pid := os.fork()):
        signal.alarm(60)  # Only to end a child that hangs.
        action()
        sys.exit(0)
    assert os.waitpid(pid, 0)[1] == 0

with Detector(MODEL, target="cpu") as detector:
    expected = detector(image).xyxy
    assert len(expected)

    def detect():
        np.testing.assert_allclose(detector(image).xyxy, expected, atol=0.01)
"""
CASES = {
    "exits": "in_a_child(lambda: None)",
    "detects": "in_a_child(detect)",
    "detects while the parent does": """
    from edgeyolo.core import ort

    inside, go_on, run = threading.Event(), threading.Event(), ort.Session.run

    def pause_once(*arguments):
        ort.Session.run = run
        inside.set(), go_on.wait()
        return run(*arguments)

    ort.Session.run = pause_once
    threading.Thread(target=detect, daemon=True).start()
    inside.wait()
    in_a_child(detect)
    go_on.set()
    """,
    "goes on with the parent's loop": """
    results = detector.map(lambda worker, item: worker(item), [image] * 20)
    next(results)

    def go_on():
        try:
            next(results)
        except UsageError as error:
            sys.exit("spawn" not in str(error))
        sys.exit(1)

    in_a_child(go_on)
    assert len(list(results)) == 19
    """,
    "frees no frame of the parent's decoder": """
    import weakref
    from pathlib import Path
    from edgeyolo.sources.video import VideoFile

    scenes.write_video(Path(sys.argv[1]), seed=0, frames=2)
    frames = [frame for _, frame in VideoFile(Path(sys.argv[1]))]
    first = weakref.ref(frames[0])
    in_a_child(lambda: frames.clear() or sys.exit(first() is None))
    frames.clear()
    assert first() is None
    """,
    "exits inside a stream": """
    from pathlib import Path

    scenes.write_video(Path(sys.argv[1]), seed=0, frames=30)
    for index, _ in enumerate(detector.stream(sys.argv[1])):
        if index == 2:
            in_a_child(lambda: None)
    assert index == 29
    """,
}


@pytest.mark.parametrize("case", CASES)
def test_a_forked_child(case, tmp_path):
    program = f"{PRELUDE}\n    {CASES[case].strip()}\n    detect()"
    done = subprocess.run([sys.executable, "-c", program, tmp_path / "a.mp4"], capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 0, done.stderr

"""The scripts that users copy, and exports as whole processes that are killed, starved or run side by side."""

import random
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

import edgeyolo
from edgeyolo import demo
from edgeyolo.demo.scenes import write_dataset

ROOT = Path(__file__).parents[2]


def test_example_scripts(tmp_path):
    model, data = shutil.copy(demo.MODEL, tmp_path), write_dataset(tmp_path / "data", range(100, 300))
    pictures = write_dataset(tmp_path / "calibration", range(60)).parent

    def run(script, *arguments):
        return subprocess.check_output([sys.executable, ROOT / script, *arguments], cwd=tmp_path, text=True)

    assert "points of mAP50-95" in run("export/to_int8.py", model, pictures, data)
    assert (tmp_path / "report.html").stat().st_size
    assert run("calibration/sensitive_layers.py", model, pictures).count("%") == 10


@pytest.fixture
def export(toy, tmp_path):
    edgeyolo.export_model(toy, fp16=True, out=tmp_path, imgsz=96, target="cpu")
    command = [sys.executable, "-m", "edgeyolo", "export", toy, "--fp16", "--out", tmp_path, "--target", "cpu"]
    return lambda **options: subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, **options
    )


def sides(folder):
    """Each visible file's input size, which also shows that it is whole."""
    return [edgeyolo.Detector(path, target="cpu").spec.shape[0] for path in sorted(folder.glob("[!.]*"))]


def test_a_killed_export_leaves_whole_files(export, tmp_path):
    for delay in (random.Random(seed).uniform(0, 0.06) for seed in range(4)):
        earlier = set(tmp_path.iterdir())
        with export() as process:
            while process.poll() is None and set(tmp_path.iterdir()) == earlier:
                time.sleep(0.001)
            time.sleep(delay)
            process.kill()
        assert len(sides(tmp_path)) == 2 and set(sides(tmp_path)) <= {96, 192}


def test_a_full_disk_leaves_the_old_files(export, tmp_path):
    with export(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))) as process:
        assert "Cannot write" in process.stderr.read() and process.wait() == 1
    assert sides(tmp_path) == [96, 96] and len(list(tmp_path.iterdir())) == 2


def test_two_exports_at_once(export, tmp_path):
    with export() as first, export() as second:
        assert (first.wait(), second.wait()) == (0, 0)
    assert sides(tmp_path) == [192, 192] and len(list(tmp_path.iterdir())) == 2

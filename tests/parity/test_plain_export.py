"""`export --plain` files, run by Ultralytics."""

import numpy as np
import pytest

import edgeyolo
from tests.toy import NAMES, toy_scene

pytestmark = pytest.mark.parity


def test_ultralytics_finds_what_edgeyolo_finds(oracle, toy, toy_pictures, tmp_path, monkeypatch):
    from ultralytics import YOLO

    # Its warm-up is all that imports torchvision, which has no build for this environment's PyTorch.
    monkeypatch.setattr("ultralytics.nn.autobackend.AutoBackend.warmup", lambda *_, **__: None)
    paths = edgeyolo.export_model(toy, int8=True, calib=toy_pictures, target="cpu", out=tmp_path, plain=True)
    image = toy_scene(1000)[0]
    for ours, plain in zip(paths[::2], paths[1::2], strict=True):
        expected, result = edgeyolo.Detector(ours, target="cpu")(image), YOLO(plain)(image, device="cpu")[0]
        found = result.boxes.data.numpy()
        assert tuple(result.names.values()) == NAMES and len(found) == len(expected) > 0
        for xyxy, class_id in zip(expected.xyxy, expected.class_id, strict=True):
            assert np.abs(found[found[:, 5] == class_id, :4] - xyxy).max(1).min() < 2

"""Ultralytics' side of versus.py, through its Python API with its defaults."""

import json
from pathlib import Path

import cv2
from method import serve, time_nms, time_video
from ultralytics import YOLO, settings

settings.update(sync=False)


def export(model: str, **arguments: object) -> dict:
    return {"path": Path(YOLO(model).export(**arguments)).resolve()}


def video(model: str, video: str, imgsz: int | list[int]) -> dict:
    detector, options = YOLO(model, task="detect"), {"imgsz": imgsz, "device": "cpu", "verbose": False}

    def host_ms(frame: object) -> float:
        speed = detector(frame, **options)[0].speed
        return speed["preprocess"] + speed["postprocess"]

    return time_video(video, detector(video, stream=True, **options), lambda frame: detector(frame, **options), host_ms)


def detections(model: str, imgsz: int) -> dict:
    """Its own validation's detections, as a COCO results file with classes counted from 0."""
    options = {
        "data": "data.yaml",
        "imgsz": imgsz,
        "device": "cpu",
        "plots": False,
        "project": str(Path.cwd() / "runs"),
    }
    path = YOLO(model, task="detect").val(save_json=True, **options).save_dir / "predictions.json"
    rows = json.loads(path.read_text())
    for row in rows:
        row.update(image_id=Path(row.pop("file_name")).stem, category_id=row["category_id"] - 1)
    path.write_text(json.dumps(rows))
    return {"path": path}


def nms() -> dict:
    import torch
    from torchvision.ops import batched_nms

    def opencv(xyxy, scores, class_id):
        xywh = xyxy.astype(float)
        xywh[:, 2:] -= xywh[:, :2]
        return cv2.dnn.NMSBoxesBatched(xywh, scores, class_id, 0, 0.7)

    return {
        "opencv": time_nms(lambda *arrays: arrays, opencv),
        "torchvision": time_nms(lambda *arrays: (*map(torch.from_numpy, arrays), 0.7), batched_nms),
    }


serve(export, video, detections, nms)

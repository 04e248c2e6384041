"""Ultralytics' side of adaptive.py: `track` on video files, through its Python API."""

import time
from itertools import islice

from method import WARM_UP, serve
from ultralytics import YOLO, settings

settings.update(sync=False)


def track(model: str, video: str, frames: int | None, **options: object) -> dict:
    """The frames a second after warming up, counting those that `vid_stride` passes over."""
    stride = options.get("vid_stride", 1)
    results = YOLO(model, task="detect").track(video, stream=True, device="cpu", verbose=False, **options)
    stamps = [time.perf_counter() for _ in islice(results, frames and WARM_UP + frames // stride)]
    return {"fps": stride * (len(stamps) - 1 - WARM_UP) / (stamps[-1] - stamps[WARM_UP])}


serve(track)

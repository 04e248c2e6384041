"""How each side is timed, so that both are timed alike."""

import json
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import median

import cv2
import numpy as np

WARM_UP = 20


def peak_mb() -> float:
    """Unlike getrusage, this does not count the memory of the process that started this one."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1000


def time_video(video: str, results: Iterable, call: Callable, host_ms: Callable) -> dict:
    """From file to detections; then single calls on frames in memory; then their time outside the network."""
    stamps = [time.time() for _ in results]
    figures = {"first_at": stamps[0], "fps": (len(stamps) - 1 - WARM_UP) / (stamps[-1] - stamps[WARM_UP])}
    figures["peak_mb"] = peak_mb()
    capture = cv2.VideoCapture(video)
    frames = [capture.read()[1] for _ in range(WARM_UP)]
    capture.release()
    large = [cv2.resize(frame, (1920, 1080)) for frame in frames]
    figures["latency_ms"] = median([1e3 * timed(call, frame) for frame in frames * 3][WARM_UP:])
    figures["host_ms"] = median(map(host_ms, large))
    return figures


def timed(job: Callable, *arguments: object) -> float:
    start = time.perf_counter()
    job(*arguments)
    return time.perf_counter() - start


def time_nms(prepare: Callable, suppress: Callable) -> dict[str, float]:
    """Microseconds from corners, scores and classes to the kept rows; 20 candidates an object, best first."""
    times = {}
    for classes in (1, 20):
        for count in (100, 1000, 10_000):
            rng, objects = np.random.default_rng(0), count // 20
            centres, sizes = rng.uniform(0, 640, (objects, 2)), rng.uniform(20, 200, (objects, 2))
            owner = rng.integers(objects, size=count)
            xyxy = np.hstack([centres - sizes / 2, centres + sizes / 2])[owner]
            xyxy += rng.normal(0, 0.05, (count, 4)) * np.tile(sizes[owner], 2)
            scores, class_id = np.sort(rng.random(count))[::-1], rng.integers(classes, size=objects)[owner]
            given = prepare(xyxy.astype(np.float32), scores.astype(np.float32), class_id.astype(np.int32))
            times[f"{count} boxes, {classes} classes"] = 1e6 * median(
                timed(suppress, *given) for _ in range(200_000 // count)
            )
    return times


def serve(*jobs: Callable) -> None:
    """Run the job that the command line names, and print its result."""
    result = {job.__name__: job for job in jobs}[sys.argv[1]](**json.loads(sys.argv[2]))
    print("\nRESULT", json.dumps({"peak_mb": peak_mb()} | result, default=str))

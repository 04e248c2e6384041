"""edgeyolo against Ultralytics: the same weights, video and threshold, in turn, over several rounds.

    python benchmarks/versus.py yolov8n.pt yolo26n.pt --video 720p.mp4 --data data.yaml --peer PYTHON

PYTHON has ultralytics, onnx, onnxslim, onnxruntime, openvino and nncf as pip installs them. Each measurement is a new
process. Both tools calibrate on the train split of data.yaml, and edgeyolo's metric scores both on its val split.

With `--before CHECKOUT` in place of `--peer`, the other side is an earlier edgeyolo, through its own `sides/`. On a
shared machine, it takes some 20 rounds to tell a few percent from noise.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import yaml

import edgeyolo
from edgeyolo.datasets import load_dataset

CHECKOUT = Path(__file__).resolve().parents[1]
PEER_EXPORTS = {
    "ONNX FP32": {"format": "onnx"},
    "ONNX INT8": {"format": "onnx", "quantize": 8, "data": "data.yaml", "split": "train"},
    "OpenVINO INT8": {"format": "openvino", "quantize": 8, "data": "data.yaml", "split": "train"},
    "OpenVINO INT8 384x640": {
        "format": "openvino",
        "quantize": 8,
        "data": "data.yaml",
        "split": "train",
        "imgsz": [384, 640],
    },
}
# The measure, our set-up, the peer's set-ups of which the best counts, and whether more is better.
ROWS = [
    ("frames a second", "INT8", ["OpenVINO INT8"], True),
    ("frames a second", "INT8", ["OpenVINO INT8 384x640"], True),
    ("frames a second", "INT8", ["ONNX INT8"], True),
    ("frames a second", "INT8 with BGR frames", ["OpenVINO INT8"], True),
    ("frames a second", "INT8 640x640", ["OpenVINO INT8"], True),
    ("frames a second", "FP32", ["PyTorch", "ONNX FP32"], True),
    ("frames a second", "FP32", ["ONNX FP32"], True),
    ("latency, ms", "INT8", ["OpenVINO INT8"], False),
    ("latency, ms", "INT8", ["OpenVINO INT8 384x640"], False),
    ("host time at 1080p, ms", "INT8", ["OpenVINO INT8"], False),
    ("start to first detection, s", "FP32", ["ONNX FP32"], False),
    ("peak memory on video, MB", "INT8", ["ONNX FP32"], False),
    ("peak memory on video, MB", "FP32", ["ONNX FP32"], False),
    ("export, s", "INT8", ["OpenVINO INT8"], False),
    ("export memory, MB", "INT8", ["OpenVINO INT8"], False),
]


class Side:
    """One tool, run through its script in `sides/`."""

    def __init__(self, python: str, script: str, work: Path, checkout: Path = CHECKOUT) -> None:
        self.command, self.work, self.checkout = [python, str(checkout / "benchmarks/sides" / script)], work, checkout
        self.figures: dict[tuple[str, str], list[float]] = defaultdict(list)

    def call(self, job: str, **arguments: object) -> dict:
        """The job's own results, with the process's time and peak memory."""
        environment = os.environ | {
            "EDGEYOLO_CACHE": str(self.work / "cache"),
            "PYTHONPATH": str(self.checkout),
            "YOLO_CONFIG_DIR": str(self.work),
            "YOLO_OFFLINE": "1",
            "YOLO_AUTOINSTALL": "false",
            "ORT_DISABLE_TELEMETRY": "1",
            "CI": "true",  # Switches off OpenVINO's and NNCF's telemetry.
            "PYTHONDONTWRITEBYTECODE": "",
        }
        with (self.work / "log").open("w+") as log:
            start = time.time()
            command = [*self.command, job, json.dumps(arguments, default=str)]
            process = subprocess.run(command, cwd=self.work, env=environment, stdout=log, stderr=log)
            seconds = time.time() - start
            log.seek(0)
            text = log.read()
        if process.returncode:
            sys.exit(text)
        result = json.loads(text.rpartition("RESULT ")[2].splitlines()[0])
        return result | {"seconds": seconds, "first_s": result.get("first_at", start) - start}

    def export(self, name: str, **arguments: object) -> str:
        result = self.call("export", **arguments)
        self.figures["export, s", name].append(result["seconds"])
        self.figures["export memory, MB", name].append(result["peak_mb"])
        return result["path"]

    def measure(self, name: str, video: Path, **model: object) -> None:
        result = self.call("video", video=video, **model)
        for measure, key in (
            ("frames a second", "fps"),
            ("start to first detection, s", "first_s"),
            ("peak memory on video, MB", "peak_mb"),
            ("latency, ms", "latency_ms"),
            ("host time at 1080p, ms", "host_ms"),
        ):
            self.figures[measure, name].append(result[key])


def copy_dataset(data: Path, work: Path) -> None:
    """Ultralytics writes a cache beside the labels."""
    config = {"path": str(work)}
    for split in ("train", "val"):
        dataset = load_dataset(data, split)
        for part in ("images", "labels"):
            shutil.copytree(dataset.images[0].parents[1] / part, work / split / part, dirs_exist_ok=True)
        (work / split).chmod(0o755)
        config |= {split: f"{split}/images", "names": dict(enumerate(dataset.names))}
    (work / "data.yaml").write_text(yaml.safe_dump(config))


def figure(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def spread(values: list[float]) -> str:
    return figure(median(values)) + (f" ({figure(min(values))} to {figure(max(values))})" if len(values) > 1 else "")


def worse_by(costs: list[float], others: list[float]) -> str:
    """The median of each round's own ratio, as a machine's speed drifts between rounds, with a 95% interval."""
    excess = np.divide(costs, others) - 1
    resampled = np.random.default_rng(0).choice(excess, (2000, len(excess)))
    low, high = np.percentile(np.median(resampled, axis=1), [2.5, 97.5])
    return f"{np.median(excess):+.1%} ({low:+.1%} to {high:+.1%})"


def export_ours(ours: Side, checkpoint: object, **options: object) -> dict[str, dict]:
    """Our set-ups, by name."""
    int8 = ours.export("INT8", model=checkpoint, int8=True, calib="data.yaml", target="cpu", **options)
    our_models = {"INT8": {"model": int8}, "INT8 640x640": {"model": int8, "imgsz": [640, 640]}}
    our_models["INT8 with BGR frames"] = {"model": int8, "full_frames": True}
    our_models["FP32"] = {"model": int8.replace(".int8.", ".fp32.")}
    return our_models


def against_before(options: argparse.Namespace, work: Path) -> None:
    """Every figure of ours, now and in an earlier checkout. The order of the two changes from round to round."""
    for checkpoint in options.checkpoints:
        sides = [Side(sys.executable, "ours.py", work, checkout) for checkout in (CHECKOUT, options.before)]
        models = {}
        for turn in range(options.exports):
            for number, side in list(enumerate(sides))[:: -1 if turn % 2 else 1]:
                models[side] = export_ours(side, checkpoint.resolve(), out=f"side{number}")
        for side in sides:
            for model in models[side].values():  # Fills the cache.
                side.call("video", video=options.video, **model)
        for turn in range(options.rounds):
            for name in models[sides[0]]:
                for side in sides[:: -1 if turn % 2 else 1]:
                    side.measure(name, options.video, **models[side][name])
            for side in sides if checkpoint == options.checkpoints[0] else ():
                for case, microseconds in side.call("nms")["edgeyolo"].items():
                    side.figures["NMS, microseconds", case].append(microseconds)
        print(f"\n{checkpoint.name}\n\n| Measure | | Now | Before | Worse by |\n" + "| --- " * 5 + "|")
        shown = {row[:2] for row in ROWS} | {key for key in sides[0].figures if key[0].startswith("NMS")}
        for measure, name in sorted(shown):
            now, before = (side.figures[measure, name] for side in sides)
            worse = worse_by(before, now) if measure == "frames a second" else worse_by(now, before)
            print(f"| {measure} | {name} | {spread(now)} | {spread(before)} | {worse} |", flush=True)


def contest(checkpoint: Path, options: argparse.Namespace, work: Path) -> None:
    ours, theirs = Side(sys.executable, "ours.py", work), Side(options.peer, "theirs.py", work)
    record = work / f"{checkpoint.stem}.json"
    if not record.exists():
        files = {"PyTorch": shutil.copy(checkpoint, work)}
        for name, arguments in PEER_EXPORTS.items():
            (folder := work / checkpoint.stem / name).mkdir(parents=True, exist_ok=True)
            files[name] = theirs.export(name, model=shutil.copy(checkpoint, folder), **arguments)
        record.write_text(json.dumps([files, list(theirs.figures.items())]))
    files, figures = json.loads(record.read_text())
    theirs.figures.update({tuple(key): values for key, values in figures})
    our_models = export_ours(ours, files["PyTorch"])
    their_models = {
        name: {"model": file, "imgsz": PEER_EXPORTS.get(name, {}).get("imgsz", 640)} for name, file in files.items()
    }
    for model in our_models.values():  # Fills the cache.
        ours.call("video", video=options.video, **model)
    for _ in range(options.rounds):
        for side, models in ((ours, our_models), (theirs, their_models)):
            for name, model in models.items():
                side.measure(name, options.video, **model)

    print(f"\n{checkpoint.name}\n\n| Measure | edgeyolo | | Ultralytics | | Lead |\n" + "| --- " * 6 + "|")
    for measure, name, rivals, more_is_better in ROWS:
        rival = (max if more_is_better else min)(rivals, key=lambda rival: median(theirs.figures[measure, rival]))
        a, b = ours.figures[measure, name], theirs.figures[measure, rival]
        lead = (median(a) / median(b)) ** (1 if more_is_better else -1)
        print(f"| {measure} | {name} | {spread(a)} | {rival} | {spread(b)} | {lead:.2f}x |", flush=True)
    if not options.no_map:
        scored = {f"edgeyolo {name}": our_models[name]["model"] for name in ("FP32", "INT8")}
        for name in ("ONNX FP32", "ONNX INT8", "OpenVINO INT8"):
            scored[f"Ultralytics {name}"] = theirs.call("detections", **their_models[name])["path"]
        comparison = edgeyolo.compare(list(scored.values()), work / "data.yaml", imgsz=(640, 640), target="cpu")
        for name, model in zip(scored, comparison.models, strict=True):
            print(f"mAP50-95 at 640x640, {name}: {model.score.map:.2f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkpoints", nargs="+", type=Path)
    parser.add_argument("--video", required=True, type=lambda text: Path(text).resolve())
    parser.add_argument("--data", required=True, type=Path)
    other_side = parser.add_mutually_exclusive_group(required=True)
    other_side.add_argument("--peer")
    other_side.add_argument("--before", type=lambda text: Path(text).resolve())
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--exports", type=int, default=3, help="how often each side exports, with --before")
    parser.add_argument("--no-map", action="store_true")
    parser.add_argument("--work", type=Path, help="keep the peer's exports here for the next run")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        work = (options.work or Path(scratch)).resolve()
        copy_dataset(options.data, work)
        if options.before:
            against_before(options, work)
            return
        for checkpoint in options.checkpoints:
            contest(checkpoint, options, work)
        print("\n| NMS, microseconds | edgeyolo | OpenCV | torchvision |\n" + "| --- " * 4 + "|")
        ours, theirs = (
            Side(sys.executable, "ours.py", work).call("nms"),
            Side(options.peer, "theirs.py", work).call("nms"),
        )
        for case in ours["edgeyolo"]:
            times = ours["edgeyolo"][case], theirs["opencv"][case], theirs["torchvision"][case]
            print(f"| {case} | " + " | ".join(f"{value:.0f}" for value in times) + " |")


if __name__ == "__main__":
    main()

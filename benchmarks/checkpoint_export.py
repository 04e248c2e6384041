"""Time from a .pt checkpoint to an FP32 ONNX file: edgeyolo against Ultralytics, each as a whole command.

    python benchmarks/checkpoint_export.py yolov8n.pt yolo26n.pt --peer-python /path/to/python-with-ultralytics

Both run with their defaults, in turn, on a copy of the checkpoint. A first run of each, which warms the disk cache and
compiles the libraries' bytecode, is not counted. edgeyolo's time includes running the written file against the
original, which Ultralytics does not do.
"""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

PEER = """
import sys
from ultralytics import YOLO, settings
settings.update(sync=False)
YOLO(sys.argv[1]).export(format="onnx")
"""
QUIET = {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "false", "ORT_DISABLE_TELEMETRY": "1"}


def cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def timed(command, checkpoint):
    """Wall and CPU seconds for one export, with no file or cache left from the last."""
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copy(checkpoint, folder)
        environment = os.environ | QUIET | {"EDGEYOLO_CACHE": folder, "YOLO_CONFIG_DIR": folder}
        start, spent = time.perf_counter(), cpu_seconds()
        result = subprocess.run([*command, copy], env=environment, capture_output=True, text=True)
        times = time.perf_counter() - start, cpu_seconds() - spent
        if result.returncode or not any(Path(folder).glob("*.onnx")):
            sys.exit(f"{command[0]} did not export {checkpoint}:\n{result.stdout}{result.stderr}")
        return times


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkpoints", nargs="+", type=Path)
    parser.add_argument("--peer-python", required=True, help="a Python with ultralytics, onnx and onnxslim")
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    commands = [sys.executable, "-m", "edgeyolo", "export", "--target", "cpu"], [arguments.peer_python, "-c", PEER]

    # Some installers compile bytecode and some do not, which would otherwise decide the result.
    bytecode = tempfile.TemporaryDirectory()
    os.environ.update(PYTHONDONTWRITEBYTECODE="", PYTHONPYCACHEPREFIX=bytecode.name)

    print("| Checkpoint | Clock | edgeyolo (s) | Ultralytics (s) | Ratio |\n| --- | --- | --- | --- | --- |")
    for checkpoint in arguments.checkpoints:
        runs = [[timed(command, checkpoint) for command in commands] for _ in range(arguments.runs + 1)][1:]
        for index, clock in enumerate(("wall", "CPU")):
            ours, theirs = (median(run[tool][index] for run in runs) for tool in (0, 1))
            print(f"| {checkpoint.name} | {clock} | {ours:.2f} | {theirs:.2f} | {ours / theirs:.2f} |", flush=True)
    bytecode.cleanup()


if __name__ == "__main__":
    main()

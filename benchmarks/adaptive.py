"""Adaptive inference: what it loses, how fast it tracks beside Ultralytics, and how many cameras it keeps up with.

Run from the repository's root. MODEL is our INT8 export, and SEQUENCES holds MOTChallenge sequences, of which those
with footage count as the busy videos.

    python -m benchmarks.adaptive accuracy MODEL --videos FOLDER --sequences SEQUENCES
    python -m benchmarks.adaptive speed MODEL --videos FOLDER --sequences SEQUENCES
        [--peer PYTHON --weights MODEL.pt --data data.yaml] [--work FOLDER]
    python -m benchmarks.adaptive cameras MODEL --footage VIDEO [--work FOLDER]

Several parts can be named at once. Only `accuracy` gives the same figures on a busy machine. `cameras` needs ffmpeg and
mediamtx, which run on the same cores. `--work` keeps the peer's exports and the cameras' clip for the next run.
"""

import argparse
import re
import shutil
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import av
import cv2
import numpy as np

from benchmarks.tracking import crossings
from benchmarks.versus import PEER_EXPORTS, Side, copy_dataset, spread
from edgeyolo import Detector, Tracker
from edgeyolo.datasets.mot import find_sequences, read_sequence
from edgeyolo.errors import InputError
from edgeyolo.evaluation.adaptive.losses import Echo, arrivals
from edgeyolo.evaluation.adaptive.passes import run_pass
from edgeyolo.evaluation.tracks import pool, score_tracks
from edgeyolo.runtime.adaptive import PATIENCE_S
from edgeyolo.runtime.pipeline import detect
from edgeyolo.runtime.view import View, ViewConfig, Views
from edgeyolo.sources import open_sources
from tests.parts import RtspCamera, ffmpeg

CONF, STRONG, PERSON = 0.25, 0.5, 0
KEEPS_UP = 0.95
"""The share of each camera's frames that must get a result."""
CONNECT_S, SETTLE_S = 20, 1.5


def table(header, rows):
    print("", *(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)), sep="\n", flush=True)


def agreement(every_frame, adaptive):
    both = Echo.of(every_frame, adaptive, STRONG), Echo.of(adaptive, every_frame, STRONG)
    return " / ".join("-" if echo.percent is None else f"{echo.percent:.1f}" for echo in both)


def accuracy(model, videos, sequences):
    rows, scores, counts = [], [], []
    with Detector(model, conf=CONF, target="cpu") as detector:
        for name, video in videos.items():
            # One pass with every frame's weak boxes serves with and without tracking.
            every_frame = run_pass(detector, video, ViewConfig({"conf": Tracker().detect_from}))
            tracker = Tracker(CONF)
            reference = list(map(tracker.update, every_frame.boxes, every_frame.time_s))
            every_frame.boxes = [found[found.confidence >= CONF] for found in every_frame.boxes]
            plain, tracked = (run_pass(detector, video, ViewConfig(track=on, adaptive=True)) for on in (False, True))
            delays = [each.delay_s for each in arrivals(every_frame, plain, CONF, STRONG)]
            in_time = sum(delay is not None and delay <= PATIENCE_S + 1e-3 for delay in delays)
            rows.append([name, f"{np.mean(tracked.work):.0%}", agreement(every_frame.boxes, plain.boxes)])
            rows[-1] += [agreement(reference, tracked.boxes), f"{in_time} of {len(delays)}", "", ""]
            if sequence := sequences.get(name):
                people = [[found[found.class_id == PERSON] for found in each] for each in (reference, tracked.boxes)]
                scores.append([score_tracks(sequence.labels, each) for each in people])
                counts = [crossings(each, sequence.frame_rate, shape_and_rate(video)[0]) for each in people]
                rows[-1][-2] = " to ".join(f"{score.mota:.1f}" for score in scores[-1])
                rows[-1][-1] = f"{counts[0].sum()} to {counts[1].sum()}; {np.abs(counts[0] - counts[1]).sum()} differ"
    header = "Video", "Work", "Agreement, %", "With --track", f"Objects within {PATIENCE_S} s", "MOTA", "Crossings"
    table(header, rows)
    if scores:
        print(
            "\nPooled MOTA: {:.2f} on every frame, {:.2f} adaptive".format(
                *(pool(s).mota for s in zip(*scores, strict=True))
            )
        )


def our_rate(model, video, *flags):
    """Frames a second as `edgeyolo run --track` reports them, with its JSON written."""
    command = sys.executable, "-m", "edgeyolo", "run", model, video, "--target", "cpu", "--track", "--jsonl", "-"
    run = subprocess.run([*command, *flags], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, check=True)
    return float(re.search(r"at ([\d.]+) FPS", run.stderr)[1])


def peer_export(options, name):
    folder = options.work / options.weights.stem / name
    if not any(folder.glob("*_openvino_model/*.xml")):
        folder.mkdir(parents=True, exist_ok=True)
        copy_dataset(options.data, options.work)
        side = Side(options.peer, "theirs.py", options.work)
        side.export(name, model=shutil.copy(options.weights, folder), **PEER_EXPORTS[name])
    return next(folder.glob("*_openvino_model"))


def peer_timers(options):
    """By set-up, a function that gives a video's frames a second."""
    default, tuned = (peer_export(options, name) for name in ("OpenVINO INT8", "OpenVINO INT8 384x640"))
    setups = {
        "Default": {"model": default, "imgsz": 640},
        "384x640, ByteTrack": {"model": tuned, "imgsz": [384, 640], "tracker": "bytetrack.yaml"},
    }
    setups[f"The same, vid_stride={options.stride}"] = setups["384x640, ByteTrack"] | {"vid_stride": options.stride}
    (folder := options.work / "tracking").mkdir(exist_ok=True)
    side = Side(options.peer, "theirs_tracking.py", folder)

    def rate(setup, video):
        return side.call("track", video=video, frames=options.peer_frames, **setup)["fps"]

    return {name: partial(rate, setup) for name, setup in setups.items()}


def speed(options, videos, busy):
    """A machine's speed drifts, so each rival's run is followed at once by an adaptive one."""
    rivals = {"Ours, every frame": partial(our_rate, options.model)} | (peer_timers(options) if options.peer else {})
    rows, leads = [], {}
    for name, video in videos.items():
        adaptive, rates = [], {rival: [] for rival in rivals}
        for _, (rival, timer) in product(range(options.rounds), rivals.items()):
            rates[rival].append(timer(video))
            adaptive.append(our_rate(options.model, video, "--adaptive"))
        leads[name] = [median(adaptive) / median(each) for each in rates.values()]
        cells = (f"{spread(each)}, {lead:.2f}x" for each, lead in zip(rates.values(), leads[name], strict=True))
        rows.append([name, spread(adaptive), *cells])
    if ordinary := [leads[name] for name in videos if name not in busy]:
        rows.append(["Median, busy videos apart", "", *(f"{lead:.2f}x" for lead in np.median(ordinary, axis=0))])
    table(["Frames a second", "Adaptive", *rivals], rows)


def shape_and_rate(video):
    with av.open(str(video)) as container:
        stream = container.streams.video[0]
        return (stream.codec_context.height, stream.codec_context.width), float(stream.average_rate)


def share_kept(detector, urls, config, seconds, rate):
    """The least share of any camera's frames that got a result, once all of them have settled."""
    views = Views({source: View(detector, config) for source in open_sources(urls)})
    heard, count, begin = set(), Counter(), time.monotonic() + CONNECT_S
    with closing(detect(detector, list(views), views.infer, admit=views.admit)) as results:
        for detected in results:
            if (now := time.monotonic()) > begin + seconds:
                break
            if detected:
                views.follow(detected)
                heard.add(detected.frame.source)
                count[detected.frame.source] += now > begin
                if len(heard) == len(urls):
                    begin = min(begin, now + SETTLE_S)
    return min(count[source] for source in views) / (seconds * rate)


def cameras(options):
    clip, rate = options.work / f"{options.footage.stem}-720p.mp4", shape_and_rate(options.footage)[1]
    if not clip.exists():
        encoding = "-c:v", "libx264", "-preset", "veryfast", "-bf", 0, "-g", round(2 * rate), "-b:v", "2M", "-an"
        ffmpeg("-i", options.footage, "-vf", "scale=1280:720", *encoding, clip)
    with av.open(str(clip)) as container:
        length_s = container.duration / av.time_base
    rows = []
    with Detector(options.model, target="cpu") as detector, TemporaryDirectory() as scratch:
        for mode, most in ("every frame", options.most_cameras // 2), ("adaptive", options.most_cameras):
            good, bad = 0, most + 1
            while bad - good > 1:
                count = (good + bad) // 2
                with ExitStack() as stack:
                    urls = []
                    for number in range(count):  # Each starts at another place in the footage.
                        part = Path(scratch, f"{number}.mp4")
                        if not part.exists():
                            ffmpeg("-ss", 0.8 * length_s * (number * 0.618 % 1), "-i", clip, "-c", "copy", part)
                        urls.append(stack.enter_context(RtspCamera(Path(scratch), part)).url)
                    config = ViewConfig(track=True, adaptive=mode == "adaptive")
                    share = share_kept(detector, urls, config, options.seconds, rate)
                print(f"{count} cameras, {mode}: the worst served got {share:.0%} of its frames", flush=True)
                good, bad = (count, bad) if share >= KEEPS_UP else (good, count)
            rows.append([mode, f"{good}{' or more' * (good == most)}"])
    table(["Tracking", f"720p RTSP cameras of {rate:g} FPS"], rows)


def filmed(folder):
    """By name, the sequences that have footage."""
    sequences = {}
    for sequence in map(read_sequence, find_sequences(folder) if folder else ()):
        with suppress(InputError):
            sequence.footage()
            sequences[sequence.name] = sequence
    return sequences


def main():
    def absolute(text):
        return Path(text).resolve()

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=["accuracy", "speed", "cameras"])
    parser.add_argument("model", type=absolute)
    for name in ("--videos", "--sequences", "--weights", "--data", "--work", "--footage"):
        parser.add_argument(name, type=absolute)
    parser.add_argument("--peer")
    parser.add_argument("--only", default="", help="the videos whose names match this pattern")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peer-frames", type=int, help="time the peer on only so many frames of each video")
    parser.add_argument("--stride", type=int, default=3)
    parser.add_argument("--most-cameras", type=int, default=31)
    parser.add_argument("--seconds", type=float, default=8, help="for each number of cameras")
    options = parser.parse_args()
    sequences = filmed(options.sequences)
    videos = {path.stem: path for path in sorted(options.videos.glob("*.mp4"))} if options.videos else {}
    videos |= {name: Path(sequence.footage()) for name, sequence in sequences.items()}
    videos = {name: path for name, path in videos.items() if re.search(options.only, name)}
    if not videos and options.parts != ["cameras"]:
        parser.error("give --videos or --sequences")
    if "cameras" in options.parts and not options.footage:
        parser.error("give --footage for the cameras to show")
    if options.peer and not (options.weights and options.data):
        parser.error("give --weights and --data with --peer")
    cv2.setNumThreads(0)  # As the command line does.
    with TemporaryDirectory() as scratch:
        options.work = options.work or Path(scratch)
        options.work.mkdir(parents=True, exist_ok=True)
        if "accuracy" in options.parts:
            accuracy(options.model, videos, sequences)
        if "speed" in options.parts:
            speed(options, videos, sequences)
        if "cameras" in options.parts:
            cameras(options)


if __name__ == "__main__":
    main()

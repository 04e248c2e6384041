"""Settings of the whole process, which the library never touches."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any


def one_thread_each() -> None:
    """Keep the thread pools of OpenCV and numpy, whose idle workers spin, off the cores that inference needs."""
    if "numpy" not in sys.modules:  # It is read as numpy loads.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    import cv2

    cv2.setNumThreads(0)


def silence_opencv() -> None:
    """Its warnings repeat ours, at every retry, and can quote a password. `$OPENCV_LOG_LEVEL` brings them back."""
    import cv2

    if "OPENCV_LOG_LEVEL" not in os.environ:
        home: Any = getattr(cv2.utils, "logging", cv2)  # The function has moved between releases.
        home.setLogLevel(0)


@contextmanager
def stop_on_signals() -> Iterator[threading.Event]:
    """An event that Ctrl-C or SIGTERM sets. The same signal a second time ends the process at once."""
    stop = threading.Event()

    def handle(number: int, _: FrameType | None) -> None:
        signal.signal(number, signal.SIG_DFL)
        stop.set()

    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)

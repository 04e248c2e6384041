"""Settings of the whole process, which the library never touches."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


def one_thread_each() -> None:
    """Keep the thread pools of OpenCV and numpy, whose idle workers spin, off the cores that inference needs."""
    if "numpy" not in sys.modules:  # These are read as the libraries load.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")  # Its warnings repeat ours, and can quote a password.
    import cv2

    cv2.setNumThreads(0)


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

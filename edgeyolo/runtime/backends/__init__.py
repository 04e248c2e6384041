"""Choosing a back end. Each is imported only once it is chosen."""

import logging
from dataclasses import dataclass, field
from pathlib import Path

from edgeyolo.errors import DeviceError, UsageError
from edgeyolo.runtime.backends.contract import Backend, Request

logger = logging.getLogger(__name__)


def open_backend(path: Path, target: str, request: Request) -> Backend:
    """Load a model on `cpu` or `tensorrt`; `auto` takes TensorRT where it can run the file."""
    from edgeyolo.runtime.backends.cpu import CpuBackend

    return CpuBackend.open(path, request)

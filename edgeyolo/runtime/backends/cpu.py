"""ONNX Runtime on the CPU."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from edgeyolo import ort
from edgeyolo.detections import Detections
from edgeyolo.images import Image
from edgeyolo.runtime.backends.contract import Lane, Request
from edgeyolo.spec import IMAGE, OUTPUTS, Shape


class CpuBackend:
    def __init__(self, network, request):
        self.network, self.spec, self.name = network, network.spec, "onnxruntime-cpu"

    @classmethod
    def open(cls, path: Path, request: Request) -> CpuBackend:
        from edgeyolo.models.loading import load_network

        return cls(load_network(path, request.options), request)

    def lanes(self, *, throughput: bool) -> list[Lane]:
        return [_Lane(self.network, 1) for _ in range(ort.cpu_count())] if throughput else [_Lane(self.network, 0)]

    def close(self) -> None:
        pass


class _Lane:
    def __init__(self, network, threads):
        self.network, self.threads, self.sessions = network, threads, {}

    def canvas(self, shape: Shape) -> Image:
        from edgeyolo.models.stored import to_model

        if shape not in self.sessions:
            self.sessions[shape] = (
                ort.open_session(to_model(self.network, shape).SerializeToString(), threads=self.threads),
                np.empty((1, *shape, 3), np.uint8),
            )
        self.session, self.input = self.sessions[shape]
        return self.input[0]

    def infer(self) -> Detections:
        return Detections(*(output[0] for output in self.session.run(OUTPUTS, {IMAGE: self.input})))

"""What every back end provides."""

from typing import Protocol

from edgeyolo.detections import Detections
from edgeyolo.images import Image
from edgeyolo.spec import ModelSpec, Shape


class Lane(Protocol):
    """One inference at a time, from one thread at a time. Different lanes run side by side."""

    def canvas(self, shape: Shape) -> Image:
        """The buffer that the network reads. The lane owns it, and it keeps its content while `shape` stays the same."""

    def infer(self) -> Detections:
        """Run on the last canvas: the top candidates, best first, in network pixels. Valid until the next call."""


class Backend(Protocol):
    """A loaded model."""

    spec: ModelSpec
    """For an engine that was built at one shape, `spec.resizable` is false."""
    name: str
    """What really runs the model, for people to read."""

    def lanes(self, *, throughput: bool) -> list[Lane]:
        """One lane with the lowest latency, or as many as give the most frames a second. Made once and then reused."""

    def close(self) -> None:
        """Free everything. Closing twice is harmless."""

"""What calibration learns from images, in memory that does not grow with their number."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from math import prod

import numpy as np
from threadpoolctl import threadpool_limits

from edgeyolo.calibration.gradients import add_gradients, add_seeds
from edgeyolo.calibration.ranges import BINS, to_bins
from edgeyolo.core import ort
from edgeyolo.core.images import Image
from edgeyolo.core.parallel import ordered_map
from edgeyolo.core.spec import IMAGE
from edgeyolo.errors import ModelError
from edgeyolo.graph import decode
from edgeyolo.graph.evaluate import Shapes, tensor_shapes
from edgeyolo.graph.graph import FLOAT16, Array
from edgeyolo.graph.layers import Convolution, Layer, find_layers
from edgeyolo.graph.network import Network, image_input
from edgeyolo.graph.operators import copied_inputs
from edgeyolo.runtime.letterbox import letterbox
from edgeyolo.tasks import task_for
from edgeyolo.tasks.ending import SCORES, decoded

_POSITIONS = 8192
"""Positions sampled from each tensor, over all images."""
_UNIFORM = 0.2
"""The share of them that is spread evenly; the rest go where the detections are sensitive."""
_UNSEEN = 1e-12
"""The importance of each value of a tensor that no detection depended on, such as a level for large objects where the
pictures hold none. Other pictures will need it, so its range must still cover its values."""
_BLOCK = 300
"""Inputs are correlated in blocks of at most this many, so that memory grows with the weights, not their square."""
_WIDENED = np.nan_to_num(np.arange(2**16, dtype=np.uint16).view(np.float16), nan=np.nan).astype(np.float32)
"""Each float16 by its bits, as a float32 with no infinities. This is several times as fast as numpy's conversion."""


class Moments:
    """The mean and covariance of the patches that a convolution reads, in blocks of whole channels."""

    def __init__(self, channels: int, groups: int, taps: int) -> None:
        per_group = channels // groups
        per_block = max(n for n in range(1, per_group + 1) if per_group % n == 0 and (n == 1 or n * taps <= _BLOCK))
        self.count = 0
        self._sum = np.zeros((channels // per_block, per_block * taps))
        self._products = np.zeros((*self._sum.shape, per_block * taps), np.float32)
        self._origin: Array | None = None
        self._waiting: list[Array] = []

    def add(self, patches: Array) -> None:
        """Take in [channels * taps, N] patches, as float16."""
        self._waiting.append(patches.reshape(*self._sum.shape, -1))
        self.count += patches.shape[-1]
        if sum(waiting.shape[2] for waiting in self._waiting) >= 200:
            self._flush()

    def mean_and_covariance(self) -> tuple[Array, Array]:
        """Shaped [blocks, size] and [blocks, size, size]."""
        self._flush()
        assert self._origin is not None
        shift = self._sum / self.count
        return self._origin[..., 0] + shift, self._products / self.count - shift[:, :, None] * shift[:, None]

    def _flush(self) -> None:
        if self._waiting:
            halves, self._waiting = np.concatenate(self._waiting, 2, dtype=np.float16), []
            patches = _WIDENED.take(halves.view(np.uint16))
            if self._origin is None:  # Sums of squares about a rough mean keep their precision in float32.
                self._origin = patches.mean(2, keepdims=True)
            patches -= self._origin
            self._sum += patches.sum(2)
            self._products += patches @ patches.swapaxes(1, 2)


@dataclass
class Statistics:
    """Importance is the error in the detections that noise of variance 1 would cause."""

    shapes: Shapes
    """Every tensor's, at the spec's input shape."""
    histograms: dict[str, Array]
    """Importance by value. A layer's convolution is weighted by the importance after its activation."""
    channel_importance: dict[str, Array]
    """For each layer, by output channel."""
    moments: dict[str, Moments]
    """For each layer."""


@dataclass
class _Observation:
    mass: float
    samples: dict[str, tuple[Array, Array]]
    """[channels, N] values, and their importance."""
    patches: dict[str, Array]


def collect(network: Network, images: Iterable[Image], count: int, seed: int) -> Statistics:
    """Run a float network forwards and backwards over `count` images."""
    probe = _Probe(network, max(48, min(512, _POSITIONS // count)), seed)
    result = Statistics(probe.shapes, {}, {}, {})
    for layer in probe.layers.values():
        conv = Convolution.of(network.graph, layer.conv)
        result.moments[layer.name] = Moments(conv.inputs, conv.groups, prod(conv.kernel))
        result.channel_importance[layer.name] = np.zeros(conv.outputs)
    mass = 0.0
    counts: defaultdict[str, Array] = defaultdict(lambda: np.zeros(BINS))
    with threadpool_limits(1):
        # One image at a time, on every core: its activations and gradients are most of an export's memory.
        for seen in ordered_map([probe.observe], enumerate(images), ahead=1):
            mass += seen.mass
            for name, (values, importance) in seen.samples.items():
                histogram = result.histograms.setdefault(name, np.zeros(BINS))
                histogram += np.bincount(to_bins(values).ravel(), importance.ravel(), BINS)
                if not histogram.any():
                    counts[name] += np.bincount(to_bins(values).ravel(), minlength=BINS)
            for name, patches in seen.patches.items():
                result.moments[name].add(patches)
                result.channel_importance[name] += seen.samples[name][1].sum(1)
    for totals in (*result.histograms.values(), *result.channel_importance.values()):
        totals /= max(mass, 1e-30)
    for name, count_of in counts.items():
        if not result.histograms[name].any():
            result.histograms[name] = _UNSEEN * count_of / count_of.sum()
    return result


class _Probe:
    """The network with its backward pass, giving out the tensors that are sampled."""

    def __init__(self, network: Network, positions: int, seed: int) -> None:
        self._network, self._positions, self._seed = network, positions, seed
        spec, task, graph = network.spec, task_for(network.spec), network.graph.copy()
        rows = decode.every_row(graph, network, spec.shape)
        outputs = decoded(graph, network, rows)
        self.shapes = tensor_shapes(graph, {IMAGE: np.zeros((1, *spec.shape, 3), np.uint8)})
        self.layers = {layer.output: layer for layer in find_layers(network.graph)}

        forward = list(graph.nodes)
        row_shapes = dict(zip(task.outputs, task.row_shapes(network), strict=True)) | {SCORES: (spec.num_classes,)}
        signs = {name: graph.fresh(f"{name}.signs") for name in row_shapes}
        self._geometry, self._signs = rows.geometry, {signs[name]: shape for name, shape in row_shapes.items()}
        del graph.constants[rows.geometry]
        seeds, self._mass = add_seeds(graph, network, outputs, signs)
        gradients = add_gradients(graph, forward, seeds, self.shapes)
        self._watched = {name: gradients.get(name) or graph.add("Mul", name, 0.0) for name in self._origins()}
        extra = (name for layer in self.layers.values() for name in (layer.name, layer.conv.inputs[0]))
        halved = {name: graph.add("Cast", name, to=FLOAT16) for name in dict.fromkeys([*self._watched, *extra])}
        self._outputs = halved | {name: name for name in (self._mass, *self._watched.values())}
        inputs = {**image_input(None), **dict.fromkeys((self._geometry, *self._signs), (np.float32, None))}
        self._session = ort.open_session(
            graph.to_onnx(inputs, list(self._outputs.values())).SerializeToString(), frugal=True
        )

    def _origins(self) -> list[str]:
        """The tensors whose values reach a convolution or an addition unchanged, and every layer's output."""
        graph = self._network.graph
        wanted = {name for node in graph.nodes if node.op in ("Conv", "Add") for name in (*node.inputs, node.output)}
        wanted = (wanted - {layer.name for layer in self.layers.values()}) | set(self.layers)
        found: list[str] = []
        for node in reversed(graph.nodes):
            if wanted.intersection(node.outputs) and len(self.shapes[node.output]) == 4:
                wanted.update(copied_inputs(node))
                found += [] if copied_inputs(node) else node.outputs
        return found

    def observe(self, numbered: tuple[int, Image]) -> _Observation:
        """Sample one image."""
        number, image = numbered
        spec, rng = self._network.spec, np.random.default_rng([self._seed, number])
        shape = spec.input_shape(None, (image.shape[0], image.shape[1]))
        geometry = decode.geometry_table(self._network.head, shape)
        feeds = {IMAGE: letterbox(image, spec, shape)[None], self._geometry: geometry}
        for name, row_shape in self._signs.items():
            feeds[name] = rng.integers(0, 2, (len(geometry), *row_shape), np.int8) * np.float32(2) - 1
        tensors = dict(zip(self._outputs, self._session.run(None, feeds), strict=True))
        seen = _Observation(float(tensors[self._mass]), {}, {})
        for name, gradient_name in self._watched.items():
            gradient = _by_position(tensors[gradient_name])
            positions, weights = _choose(np.einsum("cp,cp->p", gradient, gradient), self._positions, rng)
            importance = np.square(gradient[:, positions]) * weights
            if not np.isfinite(importance).all():
                raise ModelError(f"The model's values overflow at {name}. Check that its weights are intact.")
            seen.samples[name] = _by_position(tensors[name])[:, positions], importance
            if layer := self.layers.get(name):
                seen.samples[layer.name] = _by_position(tensors[layer.name])[:, positions], importance
                cells = np.divmod(positions, tensors[name].shape[3])
                seen.patches[layer.name] = self._patches(layer, tensors[layer.conv.inputs[0]][0], cells)
        return seen

    def _patches(self, layer: Layer, source: Array, cells: tuple[Array, Array]) -> Array:
        conv = Convolution.of(self._network.graph, layer.conv)
        kernel, (strides, pads, reach) = conv.kernel, conv.window
        taps = np.stack(np.meshgrid(*map(np.linspace, (0, 0), reach - 1, kernel), indexing="ij")).reshape(2, -1, 1)
        rows, columns = (np.stack(cells) * strides[:, None] - pads[0][:, None])[:, None] + taps.astype(np.intp)
        channels, height, width = source.shape
        inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
        patches: Array = source.reshape(channels, -1).take((rows * width + columns) * inside, axis=1)
        patches[:, ~inside] = 0
        return patches


def _by_position(tensor: Array) -> Array:
    return tensor.reshape(tensor.shape[1], -1)


def _choose(importance: Array, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Positions drawn mostly by importance, and the weights that make sums over them unbiased."""
    if len(importance) <= count:
        return np.arange(len(importance)), np.ones(len(importance))
    odds = np.nan_to_num(importance.astype(np.float64)) + 1e-30
    odds = (1 - _UNIFORM) * odds / odds.sum() + _UNIFORM / len(odds)
    positions = np.searchsorted(np.cumsum(odds), (np.arange(count) + rng.random()) / count).clip(max=len(odds) - 1)
    return positions, 1 / (count * odds[positions])

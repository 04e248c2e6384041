"""Freeing a body that was exported at one input size to run at others."""

from collections.abc import Mapping
from math import prod

import numpy as np

from edgeyolo.errors import ModelError
from edgeyolo.models.evaluate import tensor_shapes
from edgeyolo.models.graph import Graph, Node
from edgeyolo.models.head import Head

Shapes = Mapping[str, tuple[int, ...]]


def make_resizable(graph: Graph, source: str, shapes: Shapes, head: Head, stride: int) -> Graph | None:
    """The body with no input size written into it, or None where its architecture fixes that size."""
    result = graph.blank()
    spatial = {source: {2, 3}}  # The axes that grow with the picture.
    maps: dict[tuple[int, ...], str] = {}  # The latest feature map of each size.
    for node in graph.nodes:
        axes = _spatial_axes(node, spatial, shapes)
        spatial.update(dict.fromkeys(node.outputs, axes))
        before, after = shapes[node.inputs[0]], shapes[node.output]
        if node.op == "Reshape" and axes:
            target = _free_target(result, after, sorted(axes), maps)
            if target is None:
                return None
            result.add("Reshape", node.inputs[0], target, out=node.output)
        elif node.op == "Resize":
            scales = np.divide(after, before).astype(np.float32)
            attrs = {key: value for key, value in node.attrs.items() if key != "axes"}
            result.add("Resize", node.inputs[0], "", scales, out=node.output, **attrs)
        else:
            result.nodes.append(node)
        if node.op == "Conv":
            maps[after[2:]] = node.output
    return result if _runs_at_another_shape(result, source, shapes[source], head, stride) else None


def _spatial_axes(node: Node, spatial: Mapping[str, set[int]], shapes: Shapes) -> set[int]:
    rank = len(shapes[node.output])
    first = spatial.get(node.inputs[0], set())
    if node.op == "Reshape":
        return _reshaped_axes(shapes[node.inputs[0]], shapes[node.output], first)
    if node.op == "Transpose":
        return {axis for axis, old in enumerate(node.attrs.get("perm", range(rank)[::-1])) if old in first}
    if node.op == "MatMul":
        return (first - {rank - 1}) | (spatial.get(node.inputs[1], set()) - {rank - 2})
    if node.op == "Gather" and rank < len(shapes[node.inputs[0]]):
        return {axis - (axis > node.attrs.get("axis", 0)) for axis in first}
    return {
        axis for name in node.inputs for axis in spatial.get(name, ()) if axis < rank and shapes[node.output][axis] > 1
    }


def _reshaped_axes(before: tuple[int, ...], after: tuple[int, ...], spatial: set[int]) -> set[int]:
    """The new axes that cover the same stretch of the flattened index as the old spatial ones."""
    spans = [(prod(before[:axis]), prod(before[: axis + 1])) for axis in spatial]
    return {
        axis
        for axis in range(len(after))
        if any(max(start, prod(after[:axis])) < min(end, prod(after[: axis + 1])) for start, end in spans)
    }


def _free_target(
    graph: Graph, shape: tuple[int, ...], axes: list[int], maps: Mapping[tuple[int, ...], str]
) -> str | None:
    """A Reshape target that follows the input's size."""
    first, last = axes[0], axes[-1]
    if len(axes) == 2 and last == first + 1 and shape[first : last + 1] in maps:
        size = graph.add("Shape", maps[shape[first : last + 1]], start=2)
        parts = (np.array(shape[:first], np.int64), size, np.array(shape[last + 1 :], np.int64))
        return graph.add("Concat", *(part for part in parts if len(part)), axis=0)
    if len(axes) == 1 or (
        len(axes) == 2 and first <= 1 and last == first + 1
    ):  # Area attention: a fixed count of areas.
        return graph.constant([-1 if axis == last else size for axis, size in enumerate(shape)])
    return None


def _runs_at_another_shape(graph: Graph, source: str, shape: tuple[int, ...], head: Head, stride: int) -> bool:
    height, width = 3 * stride, 5 * stride
    try:
        shapes = tensor_shapes(graph, {source: np.zeros((*shape[:2], height, width), np.float32)})
    except ModelError:
        return False
    return all(shapes[level.box][2:] == (height / level.stride, width / level.stride) for level in head.levels)

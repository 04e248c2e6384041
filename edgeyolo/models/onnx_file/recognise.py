"""Finding a head by its structure, and confirming the reading against the graph's own output."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import permutations, product
from pathlib import Path

import numpy as np

from edgeyolo.errors import ModelError
from edgeyolo.models.decode import decode_all
from edgeyolo.models.evaluate import evaluate
from edgeyolo.models.graph import Array, Graph
from edgeyolo.models.head import Head, Level
from edgeyolo.models.network import Network
from edgeyolo.models.resizing import Shapes
from edgeyolo.spec import ModelSpec


def recognise(
    graph: Graph, feeds: Mapping[str, Array], shapes: Shapes, outputs: Sequence[str], path: Path
) -> tuple[Head, int]:
    """The head, and the number of classes."""
    _, _, height, width = next(iter(feeds.values())).shape
    ends = _last_convolutions(graph)
    grids = defaultdict(list)
    for name in ends:
        grids[shapes[name][2]].append(name)
    if grids and all(len(names) == 2 for names in grids.values()) and len(shapes[outputs[0]]) == 3:
        values = evaluate(graph, feeds, [*ends, outputs[0]])
        rows = values.pop(outputs[0])[0].T
        expected = np.hstack([rows[:, :2] - rows[:, 2:4] / 2, rows[:, :2] + rows[:, 2:4] / 2, rows[:, 4:]])
        classes = rows.shape[1] - 4
        for choice in product(*(permutations(grids[size]) for size in sorted(grids, reverse=True))):
            levels = tuple(Level(box, cls, None, height / shapes[box][2]) for box, cls in choice)
            if any(shapes[level.cls][1] != classes for level in levels):
                continue
            head, tail = Head(levels, bins=shapes[levels[0].box][1] // 4), graph.copy()
            decoded = decode_all(tail, Network(tail, head, ModelSpec(classes, None, (height, width))), (height, width))
            found = np.hstack(list(evaluate(tail, values, decoded).values()))
            if found.shape == expected.shape and np.allclose(found, expected, rtol=1e-3, atol=1e-2):
                return head, classes
    raise ModelError(f"{path} is not a YOLO detector that edgeyolo knows.")


def _last_convolutions(graph: Graph) -> list[str]:
    """The convolutions that no other follows. One that only averages box bins belongs to the decode."""
    feeds_conv: set[str] = set()
    found = []
    for node in reversed(graph.nodes):
        weight = graph.constants.get(node.inputs[1]) if node.op == "Conv" else None
        learned = weight is not None and not np.array_equal(weight.ravel(), np.arange(weight.size))
        if learned and node.output not in feeds_conv:
            found.append(node.output)
        if learned or feeds_conv.intersection(node.outputs):
            feeds_conv.update(node.inputs)
    return found

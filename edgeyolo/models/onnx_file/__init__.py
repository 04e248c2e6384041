"""Reading ONNX files: our own as they are, and other people's by recognising their head."""

import ast
from pathlib import Path

import numpy as np
import onnx
import onnx.version_converter
from google.protobuf.message import DecodeError

from edgeyolo.errors import ModelError
from edgeyolo.models import stored
from edgeyolo.models.evaluate import fold_constants, tensor_shapes
from edgeyolo.models.graph import OPSET, Graph
from edgeyolo.models.network import Network
from edgeyolo.models.onnx_file.recognise import recognise
from edgeyolo.models.precision import with_float_type
from edgeyolo.models.resizing import make_resizable
from edgeyolo.spec import IMAGE, OUTPUTS, ModelSpec, ReadOptions


def read(path: Path, options: ReadOptions) -> Network:
    """The network in an ONNX file."""
    try:
        model = onnx.load(path, format="protobuf")
    except (DecodeError, OSError, onnx.checker.ValidationError) as error:
        raise ModelError(f"{path} is damaged or is not an ONNX file ({error}). Copy or export it again.") from error
    if not model.graph.node:
        raise ModelError(f"{path} holds no graph. Copy or export it again.")
    return stored.from_model(model, path) or _foreign(model, path, options)


def _foreign(model: onnx.ModelProto, path: Path, options: ReadOptions) -> Network:
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    graph = with_float_type(Graph.from_onnx(onnx.version_converter.convert_version(model, OPSET)), np.float32)
    inputs = [value for value in model.graph.input if value.name not in graph.constants]
    sides = [dim.dim_value for dim in inputs[0].type.tensor_type.shape.dim]
    if len(inputs) != 1 or len(sides) != 4 or sides[1] not in (1, 3):
        raise ModelError(f"{path} is not a YOLO detector: it does not take one [1, 3, H, W] image.")
    default = ast.literal_eval(metadata.get("imgsz", "[640, 640]"))
    shape = sides[2] or default[0], sides[3] or default[1]
    names = {name: graph.fresh(f"{name}.source") for name in (IMAGE, *OUTPUTS)}
    graph = graph.renamed(names)
    source, *outputs = (names.get(value.name, value.name) for value in (*inputs, *model.graph.output))
    feeds = {source: np.random.default_rng(0).random((1, sides[1], *shape), np.float32)}
    graph = fold_constants(graph, feeds, outputs)
    shapes = tensor_shapes(graph, feeds)
    head, classes = recognise(graph, feeds, shapes, outputs, path)
    graph = graph.pruned(head.tensors)
    stride = round(max(level.stride for level in head.levels))
    resizable = make_resizable(graph, source, shapes, head, stride)
    spec = ModelSpec(
        num_classes=classes,
        names=tuple(ast.literal_eval(metadata["names"]).values()) if "names" in metadata else None,
        shape=shape,
        stride=stride,
        resizable=resizable is not None,
        family="YOLOv8 / 11 / 26",
        recognised_by="the structure of its head, confirmed against its own output",
    )
    return Network.from_float_input(resizable or graph, source, head, spec, "rgb" if sides[1] == 3 else "grey")

"""Reading ONNX files: our own as they are, and other people's by recognising their head."""

from pathlib import Path

from edgeyolo.models import stored
from edgeyolo.models.network import Network
from edgeyolo.models.onnx_file import container
from edgeyolo.models.onnx_file.foreign import read_foreign
from edgeyolo.spec import ReadOptions


def read(path: Path, options: ReadOptions) -> Network:
    """The network in an ONNX file."""
    model = container.load(path)
    return stored.from_model(model, path) or read_foreign(model, path, options)

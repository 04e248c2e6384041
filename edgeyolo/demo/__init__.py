"""A small grid YOLO that ships with edgeyolo, and the rendered inspection line that it knows."""

from pathlib import Path

MODEL = Path(__file__).with_name("parts.onnx")
"""Finds the parts in `edgeyolo.demo.scenes`, and nothing in real pictures."""

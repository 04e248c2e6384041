"""Calibrate on a folder or a video, and list the layers that cause most of INT8's error.

python calibration/sensitive_layers.py best.pt recording.mp4
"""

import sys

import edgeyolo

model, pictures = sys.argv[1:]
paths = edgeyolo.export_model(model, int8=True, calib=pictures, target="cpu")
with edgeyolo.Detector(paths[-1], target="cpu") as detector:
    record = detector.spec.quantisation
for layer, share in record.sensitivity[:10]:
    print(f"{share:6.1%}  {layer}  ({'float' if layer in record.float_layers else 'INT8'})")

"""Export a model to INT8, and stop a release if it loses too much.

python export/to_int8.py best.pt calibration/ data.yaml
"""

import sys

import edgeyolo

model, pictures, dataset = sys.argv[1:]
paths = edgeyolo.export_model(model, int8=True, calib=pictures)
comparison = edgeyolo.compare([model, paths[-1]], data=dataset, max_drop=1.0)
comparison.save("report.html")
print(f"{paths[-1]} loses {comparison.models[1].drop.points:.2f} points of mAP50-95; see report.html")
comparison.require_budget()

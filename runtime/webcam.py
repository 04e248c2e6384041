"""Say when objects come into view and when they leave.

python runtime/webcam.py MODEL [SOURCE]

SOURCE is camera 0 unless you give another camera, a URL or a video. Ctrl-C stops.
"""

import sys
from contextlib import suppress

import edgeyolo

model, source = sys.argv[1], sys.argv[2] if len(sys.argv) > 2 else 0
before: set[str] = set()

with edgeyolo.Detector(model, conf=0.4) as detector, suppress(KeyboardInterrupt):
    for _frame, found in detector.stream(source):  # The frame is a BGR array; found.xyxy is in its pixels.
        now = {detector.names[class_id] for class_id in found.class_id}
        for name in sorted(now ^ before):
            print(f"{name} {'appeared' if name in now else 'left'}", flush=True)
        before = now

"""edgeyolo's side of versus.py, through the Python API with its defaults."""

from method import serve, time_nms, time_video, timed

import edgeyolo


def export(**arguments: object) -> dict:
    return {"path": edgeyolo.export_model(**arguments)[-1]}


def video(model: str, video: str, imgsz: list[int] | None = None) -> dict:
    with edgeyolo.Detector(model, imgsz=imgsz, target="cpu") as detector:

        def host_ms(frame: object) -> float:
            results = []
            total_s = timed(lambda: results.append(detector.workers(throughput=False)[0](frame)))
            return 1e3 * total_s - results[0].infer_ms

        return time_video(video, detector.stream(video), detector, host_ms)


def nms() -> dict:
    from edgeyolo.runtime.nms import nms

    return {"edgeyolo": time_nms(lambda *arrays: (edgeyolo.Detections(*arrays), 0.7), nms)}


serve(export, video, nms)

"""Running a model: letterbox, back ends, NMS, sources and sinks."""

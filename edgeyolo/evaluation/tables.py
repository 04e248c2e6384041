"""A comparison's tables as text cells, for the terminal and the report alike."""

from collections.abc import Callable, Iterable

from edgeyolo.evaluation.results import Comparison, ModelResult
from edgeyolo.evaluation.verdicts import class_losses

Table = list[list[str]]
"""The header, and then the rows."""
Column = tuple[str, Callable[[ModelResult], str | None]]

_BLANK = "-"


def summary(comparison: Comparison) -> Table:
    """Accuracy, speed and size."""
    columns: list[Column] = [("Precision", lambda model: model.precision)]
    if metric := comparison.metric:
        columns.append((metric.label, lambda model: _fixed(model.score and model.score.map)))
        if len(metric.ious) > 1:
            columns.append(("mAP50", lambda model: _fixed(model.score and model.score.map_at(0.5))))
    columns += [
        ("Drop", lambda model: _fixed(model.drop and model.drop.points)),
        ("95% interval", lambda model: model.drop and model.drop.ci95 and " to ".join(map(_points, model.drop.ci95))),
        ("Agreement", lambda model: _fixed(model.agreement, 1)),
        ("Latency", lambda model: None if model.simulated else _fixed(model.latency_ms, 1, " ms")),
        ("Size", lambda model: _fixed(model.size_bytes and model.size_bytes / 1e6, 1, " MB")),
        ("Back end", lambda model: model.backend),
    ]
    return _by_model(comparison, columns)


def at_threshold(comparison: Comparison) -> Table:
    """What each model does at the deployed confidence."""
    columns: list[Column] = [
        ("Precision", lambda model: _fixed(model.at_conf and model.at_conf.precision, 1)),
        ("Recall", lambda model: _fixed(model.at_conf and model.at_conf.recall, 1)),
        ("F1", lambda model: _fixed(model.at_conf and model.at_conf.f1, 1)),
        ("Score shift", lambda model: _fixed(model.drift and model.drift.shift, 3)),
        ("Matching --conf", lambda model: _fixed(model.drift and model.drift.matched_conf, 3)),
    ]
    return _by_model(comparison, columns)


def by_size(comparison: Comparison) -> Table:
    """mAP on small, medium and large objects."""

    def column(size: str) -> Column:
        return size.capitalize(), lambda model: _fixed(model.score and model.score.per_size[size])

    return _by_model(comparison, map(column, ("small", "medium", "large")))


def by_class(comparison: Comparison) -> Table:
    """Each class's AP, beginning with those where the worst model loses most."""
    scores = [model.score for model in comparison.models if model.score]
    if not scores:
        return []
    worst = min(scores[1:], key=lambda score: score.map, default=scores[0])
    boxes, aps = dict(zip(worst.per_class, worst.boxes, strict=True)), [score.per_class for score in scores]
    rows = [["Class", "Boxes", *(model.name for model in comparison.models)]]
    for key, _ in class_losses(scores[0], worst):
        changes = (f"{ap[key]:.1f} ({round(ap[key] - aps[0][key], 1) + 0:+.1f})" for ap in aps[1:])
        rows.append([comparison.name_of(key), str(boxes[key]), f"{aps[0][key]:.1f}", *changes])
    return rows


def _by_model(comparison: Comparison, columns: Iterable[Column]) -> Table:
    """A row for each model, less the columns that are empty."""
    cells = [[title, *(cell(model) or _BLANK for model in comparison.models)] for title, cell in columns]
    cells = [column for column in cells if set(column[1:]) != {_BLANK}]
    names = ["Model", *(model.name for model in comparison.models)]
    return [list(row) for row in zip(names, *cells, strict=True)] if cells else []


def _points(value: float) -> str:
    return f"{round(value, 2) + 0:.2f}"


def _fixed(value: float | None, digits: int = 2, unit: str = "") -> str | None:
    return None if value is None else f"{round(value, digits) + 0:.{digits}f}{unit}"  # Adding 0 turns -0.0 into 0.0.

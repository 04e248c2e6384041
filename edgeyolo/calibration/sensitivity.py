"""Which layers cause the error, and the order in which keeping them in float buys the most for its time."""

from collections import Counter
from collections.abc import Iterator

from edgeyolo.calibration.plan import Plan, Planner

_MOST_FLOAT = 0.75
"""A model with more of its work in float than this is hardly INT8."""
_TRIED = 12


def shares(plan: Plan) -> tuple[tuple[str, float], ...]:
    """Each INT8 layer's share of a plan's error, worst first."""
    totals: Counter[str] = Counter()
    for layers, error in plan.errors.items():
        totals.update(dict.fromkeys(sorted(layers), error / max(len(layers), 1) / max(plan.error, 1e-30)))
    return tuple((name, round(share, 4)) for name, share in totals.most_common())


def ladder(planner: Planner) -> Iterator[Plan]:
    """Plans with ever more layers in float, starting with none."""
    plan = planner.plan()
    while planner.float_share(plan.float_layers) <= _MOST_FLOAT:
        yield plan
        # The estimate leaves out the nodes between layers, so the most promising moves are planned in full.
        gains = {
            move: sum(error for layers, error in plan.errors.items() if layers <= move) for move in plan.errors if move
        }
        moves = sorted(gains, key=lambda move: -gains[move] / planner.float_share(move))[:_TRIED]
        options = [planner.plan(plan.float_layers | move) for move in moves]
        if not options:
            return
        plan = max(
            options,
            key=lambda new: (plan.error - new.error) / planner.float_share(new.float_layers - plan.float_layers),
        )

"""Running a program in stages, with its INT8 activations looked up in tables between them.

ONNX Runtime spends a third of an INT8 network's time on activations. Each is a map from byte to byte, which StringZilla
applies with the CPU's shuffle instructions.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import inf
from sys import getswitchinterval
from time import perf_counter, thread_time
from typing import Any

import stringzilla
from numpy.typing import NDArray

from edgeyolo.backends.cpu.workspace import Kind, Workspace
from edgeyolo.core import forks, ort

Tensors = Mapping[str, NDArray[Any]]

_MOST_THREADS = 2
"""Each stage has threads of its own, and one thread does the lookups. With more cores, the whole program runs."""
_FEWEST_TO_SHARE = 1_000_000
"""With fewer values to look up, stages suit one thread only: waking a second for each costs more than the tables save,
and a small model would run slower on two cores than on one."""
_TRIALS, _WORTH_THREADS_S = 2, 80e-6
_MOST_STALLS, _PAUSE_S = 6, 30
"""After so many waits for the GIL in a row, the whole program, which needs it once, runs for that long."""


@dataclass(frozen=True)
class Stage:
    """An ONNX model, and for each of its outputs a table of 256 bytes to pass it through, or no bytes."""

    model: bytes
    tables: Sequence[bytes]


@dataclass(frozen=True)
class Program:
    """One computation in two forms, which give the same results. With nothing to look up there are no stages."""

    whole: bytes
    stages: Sequence[Stage]
    outputs: Sequence[str]
    looked_up: int = 0
    """How many values pass through the tables, at the model's own input size."""
    optimised: bool = False
    """Whether `whole` has been through `ort.optimised`."""

    def pays_in_stages(self, threads: int) -> bool:
        """Whether the stages are the faster form for one frame on this many cores."""
        return threads == 1 or (threads <= _MOST_THREADS and self.looked_up >= _FEWEST_TO_SHARE)


class Runner:
    """Runs a program on `threads` cores in the form that suits them. Several threads may call it at once."""

    def __init__(self, program: Program, threads: int) -> None:
        self._program, self._threads, self._outputs = program, threads, program.outputs
        self._steps = [_Step(stage, threads) for stage in program.stages] if program.pays_in_stages(threads) else []
        self._last_reader = {name: number for number, step in enumerate(self._steps) for name in step.inputs}
        self._paused_until = 0.0
        self._whole = None if self._steps else self._open_whole()
        self._opening = forks.new_lock()

    def run(self, feeds: Tensors, workspace: Workspace | None = None) -> dict[str, NDArray[Any]]:
        """The program's outputs, by name. With a workspace, which is one caller's own, a recurring shape is faster."""
        # Each stage costs the same in Python whatever the size, and that is more than a small input's tables save.
        is_piece = workspace and workspace.is_odd_piece(max(values.size for values in feeds.values()))
        if self._steps and not is_piece and perf_counter() >= self._paused_until:
            if results := self._in_stages(feeds, workspace):
                return results
            self._paused_until = perf_counter() + _PAUSE_S
        with self._opening:
            self._whole = self._whole or self._open_whole()
        return dict(zip(self._outputs, self._whole.run(self._outputs, feeds), strict=True))

    def _open_whole(self) -> ort.Session:
        return _open(self._program.whole, self._threads, optimise=not self._program.optimised)

    def _in_stages(self, feeds: Tensors, workspace: Workspace | None) -> dict[str, NDArray[Any]] | None:
        """None if another thread is busy in Python, so that stage after stage waits its turn for the GIL."""
        shape = tuple(values.shape for values in feeds.values())
        bound: list[_BoundStep] | None = workspace.bound(shape) if workspace else None
        live, stalls = dict(feeds), _Stalls()
        kinds: dict[str, Kind] = {}
        for number, step in enumerate(self._steps):
            if bound and number < len(bound):
                live.update(bound[number].run(feeds))
            else:
                last_read = [name for name in step.inputs if self._last_reader[name] == number]
                results = step.run({name: live[name] for name in step.inputs})
                kinds |= {name: (values.shape, values.dtype) for name, values in results.items()}
                live = {name: values for name, values in live.items() if name not in last_read} | results
            if stalls.after_stage() == _MOST_STALLS:
                return None
        if workspace and not bound and len(self._steps) > 1 and workspace.is_due(shape):
            workspace.keep(shape, self._bind(workspace, kinds))
        return {name: live[name] for name in self._outputs}

    def _bind(self, workspace: Workspace, kinds: Mapping[str, Kind]) -> list[_BoundStep]:
        """Every stage but the last, in which alone shapes depend on what is found."""
        steps = self._steps[:-1]
        lifetimes = {name: (n, self._last_reader[name]) for n, step in enumerate(steps) for name in step.outputs}
        arrays = workspace.place({name: kinds[name] for name in lifetimes}, lifetimes)
        return [_BoundStep(step, arrays) for step in steps]


class _Stalls:
    """Counts the stages in a row that waited a whole turn for the GIL."""

    def __init__(self) -> None:
        self._turn_s, self._ended_s, self._count = 0.9 * getswitchinterval(), perf_counter(), 0
        self._idle_s = inf

    def after_stage(self) -> int:
        began_s, self._ended_s = self._ended_s, perf_counter()
        # Asked for a thread's time, Linux may give its core to another while it holds the GIL. So ask only if in doubt.
        is_slow = self._ended_s - began_s > self._turn_s
        before_s, self._idle_s = self._idle_s, self._ended_s - thread_time() if is_slow else inf
        self._count = self._count + 1 if is_slow and self._idle_s - before_s > self._turn_s else 0
        return self._count


class _Step:
    """A stage's session. It gets more than one thread once its first runs show that waking them pays."""

    def __init__(self, stage: Stage, threads: int) -> None:
        self.stage, self._threads = stage, threads
        self.session = _open(stage.model, 1, brief=True)
        self._trials_s: list[float] = []
        self.inputs = [tensor.name for tensor in self.session.get_inputs()]
        self.outputs = [tensor.name for tensor in self.session.get_outputs()]

    def run(self, given: Tensors) -> dict[str, NDArray[Any]]:
        start = perf_counter()
        results = self.session.run(self.outputs, given)
        if len(self._trials_s) < _TRIALS:
            self._trials_s.append(perf_counter() - start)
            if self._threads > 1 and len(self._trials_s) == _TRIALS and min(self._trials_s) > _WORTH_THREADS_S:
                self.session = _open(self.stage.model, self._threads, brief=True)
        _look_up(results, self.stage.tables)
        return dict(zip(self.outputs, results, strict=True))


class _BoundStep:
    """A stage that reads and writes arrays that stay where they are."""

    def __init__(self, step: _Step, arrays: Tensors) -> None:
        self._run, self._binding = step.session.run_with_iobinding, step.session.io_binding()
        self._results, self._tables = {name: arrays[name] for name in step.outputs}, step.stage.tables
        self._fed = [name for name in step.inputs if name not in arrays]
        for names, bind in ((step.inputs, self._binding.bind_input), (step.outputs, self._binding.bind_output)):
            for name in filter(arrays.__contains__, names):
                bind(name, "cpu", 0, arrays[name].dtype, arrays[name].shape, arrays[name].ctypes.data)

    def run(self, feeds: Tensors) -> Tensors:
        for name in self._fed:
            self._binding.bind_cpu_input(name, feeds[name])
        self._run(self._binding)
        _look_up(self._results.values(), self._tables)
        return self._results


def _look_up(results: Iterable[NDArray[Any]], tables: Sequence[bytes]) -> None:
    for values, table in zip(results, tables, strict=True):
        if table:
            stringzilla.translate(values.data, table, inplace=True)


def _open(model: bytes, threads: int, *, brief: bool = False, optimise: bool = True) -> ort.Session:
    return ort.open_session(model, threads=threads, brief=brief, optimise=optimise, config=ort.KEEP_QDQ)

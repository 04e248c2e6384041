"""What `os.fork` does to us: the child gets a copy of every object, but none of the other threads and no GPU."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from weakref import WeakSet

from edgeyolo.errors import UsageError

REMEDY = 'Start processes with multiprocessing.get_context("spawn"), and make a Detector in each.'

_locks: WeakSet[threading.Lock] = WeakSet()
_never_freed: WeakSet[object] = WeakSet()


def in_each_child(action: Callable[[], None]) -> None:
    """Have every forked child do this first. Windows does not fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=action)


def new_lock() -> threading.Lock:
    """A lock that a child finds open, as the thread that held it is not there to open it."""
    lock = threading.Lock()
    _locks.add(lock)
    return lock


def abandon(thing: object) -> None:
    """Never free this, even at exit. It is for the parent's objects, whose destructors wait for its threads."""
    import ctypes

    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))


def abandon_in_children(thing: object) -> None:
    """Have a child `abandon` its copy of this, if it is forked while this lives."""
    _never_freed.add(thing)


def require_process(owner_pid: int, what: str) -> None:
    """Refuse to go on with work whose threads stayed in the parent."""
    if os.getpid() != owner_pid:
        raise UsageError(f"{what} was started before this process was forked, and cannot go on in it. {REMEDY}")


def _open_locks() -> None:
    for lock in _locks:
        if lock.locked():
            lock.release()


def _abandon_copies() -> None:
    for thing in _never_freed:
        abandon(thing)


in_each_child(_open_locks)
in_each_child(_abandon_copies)

"""Ids that follow objects from frame to frame."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from edgeyolo.core.boxes import Floats
from edgeyolo.core.detections import Detections
from edgeyolo.core.keywords import checked, checked_on_failure
from edgeyolo.errors import UsageError
from edgeyolo.tracking.assignment import Indices
from edgeyolo.tracking.clock import Clock
from edgeyolo.tracking.matching import Pairing, match, without
from edgeyolo.tracking.motion import Array, centred
from edgeyolo.tracking.overlaps import overlaps
from edgeyolo.tracking.tables import Contenders, Tracks

WEAKEST_SCORE = 0.1
"""Detections from this score up help to follow an object that is partly hidden or blurred."""
_SURE = 0.25
"""A score that is this share of the way from `conf` to 1 starts a track at once."""
_TRIAL, _LONG_TRIAL = 2, 18
"""What a new track owes otherwise, and where it may be a second box on a tracked object."""
_TRIAL_PATIENCE_S = 0.15
_WELL_KNOWN = 10
"""After this many sightings, a track's speed is known well enough to expect it back from a long absence."""
_SECOND_BOX_IOU = 0.5
_SECOND_LABEL_IOU = 0.75
"""Boxes of different classes that overlap by this much are one object."""
_MOST_OUT_OF_SIGHT = 1000


class Tracker:
    """Follows the objects of one camera. Give it every frame's detections, down to a score of `detect_from`.

    Args:
        conf: The score from which a detection is trusted to be an object, or one such score for each class, which
            is infinite for a class that is not wanted.
        first_id: The first id to give, for a program that goes on from stored tracks.
    """

    @checked
    def __init__(self, conf: float | Sequence[float] | Floats = 0.25, *, first_id: int = 1) -> None:
        self._conf = _checked(conf)
        self._sure = (1 - _SURE) * np.minimum(self._conf, 1) + _SURE
        if first_id < 1:
            raise UsageError(f"first_id {first_id} is out of range. Give 1 or more.")
        self.detect_from = min(WEAKEST_SCORE, float(self._conf.min()))
        """The lowest score that is of use: the `conf` to give the detector."""
        self._next_id = first_id
        self._clock, self._tracks = Clock(), Tracks()

    def reset(self) -> None:
        """Forget every object, as at a reconnection. Their ids are not used again."""
        self._clock, self._tracks = Clock(), Tracks()

    @checked_on_failure
    def update(self, detections: Detections, time_s: float) -> Detections:
        """The rows that belong to a track, in their order, with its `tracker_id` and its steady `class_id`."""
        found = self._candidates(detections)
        before = self._clock.now
        follows = self._clock.advance(time_s)
        if not follows:
            self._tracks = Tracks()
        self._forget(before)
        if not len(self._tracks) and not found.trusted.any():  # As in most frames of most cameras.
            return self._with_ids(detections, found.rows[:0], found.rows[:0])

        tracks, now, step = self._tracks, self._clock.now, self._clock.step
        unseen_s = before - tracks.seen_s
        tracks.motion.predict(step, unseen_s == 0)
        matches = match(tracks, found, unseen_s, tracks.seen_s < now - self._clock.patience, step)
        tracks.observe(matches.tracks, found, matches.picks, now)
        seen, picks = self._with_new_tracks(matches, found, at_once=not follows)

        passed = seen[(tracks.id[seen] == 0) & (tracks.owed[seen] <= 0)]
        tracks.id[passed] = np.arange(self._next_id, self._next_id + len(passed))
        self._next_id += len(passed)

        order = picks.argsort()
        order = order[tracks.id[seen[order]] > 0]
        return self._with_ids(detections, found.rows[picks[order]], seen[order])

    def _with_ids(self, detections: Detections, rows: Indices, tracks: Indices) -> Detections:
        return replace(detections[rows], tracker_id=self._tracks.id[tracks], class_id=self._tracks.class_id[tracks])

    def _candidates(self, detections: Detections) -> Contenders:
        xyxy = detections.xyxy
        score = detections.confidence.astype(np.float32, copy=False)
        class_id = detections.class_id.astype(np.int32, copy=False)
        rows = ((score >= np.float32(self.detect_from)) & np.isfinite(xyxy).all(axis=1)).nonzero()[0]
        boxes, score, class_id = centred(xyxy.take(rows, axis=0)), score[rows], class_id[rows]
        if self._conf.ndim and class_id.max(initial=0) >= len(self._conf):
            raise UsageError(
                f"conf has {len(self._conf)} scores, but class {class_id.max()} was found. Give one for each."
            )
        conf, sure = (self._conf[class_id], self._sure[class_id]) if self._conf.ndim else (self._conf, self._sure)
        trusted = score >= conf
        sureness = np.minimum(np.maximum(score, 0.01) / sure, 1).astype(float)
        found = Contenders(rows, boxes, score.astype(float), class_id, trusted, sureness)
        return _one_label_each(found) if (class_id != class_id[:1]).any() else found

    def _forget(self, before: float) -> None:
        tracks, clock = self._tracks, self._clock
        kept_s = np.where(tracks.sightings >= _WELL_KNOWN, clock.memory, clock.patience)
        alive = tracks.seen_s >= np.where(tracks.id > 0, clock.now - kept_s, before - _TRIAL_PATIENCE_S)
        if len(tracks) > _MOST_OUT_OF_SIGHT:
            out_of_sight = (tracks.seen_s < before).nonzero()[0]
            alive[out_of_sight[tracks.seen_s[out_of_sight].argsort()[:-_MOST_OUT_OF_SIGHT]]] = False
        if not alive.all():
            tracks.keep(alive.nonzero()[0])

    def _with_new_tracks(self, matches: Pairing, found: Contenders, *, at_once: bool) -> tuple[Indices, Indices]:
        """Start a track for each trusted detection that has none. Gives all tracks in sight, and their detections."""
        new = without(found.trusted, matches.picks)
        if not len(new):
            return matches.tracks, matches.picks
        standing = found.score.copy()
        standing[matches.picks] = np.inf
        box, other, iou, _ = overlaps(found.boxes.take(new, axis=1), found.boxes)
        outranked = _outranks(standing, other, new[box]) & (found.class_id[other] == found.class_id[new[box]])
        second_box = np.zeros(len(new), bool)
        second_box[box[outranked & (iou > _SECOND_BOX_IOU)]] = True

        sure = found.sureness[new] >= 1
        owed = np.where(second_box, _LONG_TRIAL, np.where(sure | at_once, 0, _TRIAL))
        worthy = sure | ~second_box
        new, owed = new[worthy], owed[worthy]
        if not len(new):
            return matches.tracks, matches.picks
        added = self._tracks.add(found, new, owed, self._clock.now, matches.tracks)
        return np.concatenate([matches.tracks, added]), np.concatenate([matches.picks, new])


def _checked(conf: float | Sequence[float] | Floats) -> NDArray[np.float32]:
    """In the scores' own precision, so that a score that equals it is trusted."""
    with suppress(TypeError, ValueError):
        scores = np.array(conf, np.float32)
        if scores.ndim <= 1 and (scores <= 1).any() and (((scores >= 0) & (scores <= 1)) | (scores == np.inf)).all():
            return scores
    raise UsageError(f"conf {conf!r} is not a score. Give a number from 0 to 1, or a list with one for each class.")


def _one_label_each(found: Contenders) -> Contenders:
    """Suppression works class by class, so a van can come as both a car and a truck. Keep the stronger."""
    box, other, iou, _ = overlaps(found.boxes, found.boxes)
    twins = (iou > _SECOND_LABEL_IOU) & (found.class_id[box] != found.class_id[other])
    weaker = box[twins & _outranks(found.score + found.trusted, other, box)]
    if not len(weaker):
        return found
    kept = without(np.ones(len(found.rows), bool), weaker)
    return Contenders(*(getattr(found, name)[..., kept] for name in Contenders.__slots__))


def _outranks(standing: Array, a: Indices, b: Indices) -> NDArray[np.bool_]:
    """Whether each `a` stands higher than its `b`; of equals, the earlier does."""
    higher: NDArray[np.bool_] = (standing[a] > standing[b]) | ((standing[a] == standing[b]) & (a < b))
    return higher

"""Rounding a convolution's weights so that their errors cancel (GPTQ, Frantar et al. 2022), and correcting its bias."""

from dataclasses import dataclass

import numpy as np

from edgeyolo.calibration.ranges import SMALLEST_SCALE
from edgeyolo.calibration.statistics import Moments
from edgeyolo.models.graph import Array

_DAMPING = 0.01
_BATCH = 32


@dataclass(frozen=True)
class Rounded:
    """A convolution's parameters in integers."""

    weight: Array
    """int8, in the shape of the original."""
    scale: Array
    """float32, one for each output channel, and exact in float16."""
    bias: Array
    """float32, with the mean error of the weights taken out."""
    variance: Array
    """Of the error that is left in each output channel."""


def round_weights(weight: Array, bias: Array, groups: int, moments: Moments, limit: int) -> Rounded:
    """Round to integers within `limit` of zero, pushing each error onto the inputs that are not rounded yet."""
    mean, covariance = moments.mean_and_covariance()
    blocks, size = mean.shape
    peak = np.abs(weight).reshape(len(weight), -1).max(1)
    scale = np.nextafter(np.maximum(peak / limit, SMALLEST_SCALE).astype(np.float16), np.float16(np.inf))
    scale = scale.astype(np.float32)

    def by_output(values: Array) -> Array:  # From [blocks, size, outputs of the group].
        return values.reshape(groups, -1, values.shape[2]).swapaxes(1, 2).reshape(len(weight), -1)

    exact = (weight.reshape(len(weight), -1) / scale[:, None]).reshape(groups, len(weight) // groups, -1)
    exact = exact.swapaxes(1, 2).reshape(blocks, size, -1)
    rounded = _compensated(exact, covariance, moments.count, limit)
    error = rounded - exact
    return Rounded(
        by_output(rounded).reshape(weight.shape).astype(np.int8),
        scale,
        (bias - by_output(error * mean[..., None]).sum(1) * scale).astype(np.float32),
        by_output(error * (covariance.astype(np.float32) @ error)).sum(1) * np.square(scale),
    )


def _compensated(exact: Array, covariance: Array, samples: int, limit: int) -> Array:
    blocks, size, _ = exact.shape
    block = np.arange(blocks)[:, None]
    variance = np.maximum(np.einsum("bii->bi", covariance), 0)
    order = np.argsort(variance, axis=1, kind="stable")
    # Few samples overstate the correlations, so the diagonal grows as they get fewer.
    ridge = variance * (size / samples + _DAMPING) + _DAMPING**2 * variance.mean(1, keepdims=True) + 1e-12
    damped = covariance + ridge[..., None] * np.eye(size)
    factor = np.linalg.cholesky(damped[block[..., None], order[..., None], order[:, None]])
    # With covariance = L L', the error e costs |L' e|^2. Going from the last input to the first, each term of that
    # sum has one weight left to choose.
    feedback = (factor / np.einsum("bii->bi", factor)[:, None]).swapaxes(1, 2).astype(np.float32)
    wanted = exact[block, order]
    errors = np.zeros_like(wanted)
    for end in range(size, 0, -_BATCH):
        start = max(0, end - _BATCH)
        target = wanted[:, start:end] - feedback[:, start:end, end:] @ errors[:, end:]
        for index in range(end - 1, start - 1, -1):
            value = target[:, index - start] - (feedback[:, index, None, index:end] @ errors[:, index:end])[:, 0]
            errors[:, index] = np.rint(value).clip(-limit, limit) - wanted[:, index]
    rounded = np.empty_like(wanted)
    rounded[block, order] = np.rint(wanted + errors)
    return rounded

"""The array types that the engine and plugins pass around. Each has one entry for each node in view."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Scores = Ints | Floats
ArrayT = TypeVar("ArrayT", bound=NDArray[Any])

# More copies of a pod than any plan asks for, yet safe to add up over all nodes.
PLENTY = 2**31


def entries(values: ArrayT, positions: Ints) -> ArrayT:
    """`values[positions]`, for positions that are valid. It is quicker, since `clip` doesn't check them."""
    return values.take(positions, 0, None, "clip")  # type: ignore[return-value]


def extremes(values: Scores) -> tuple[float, float]:
    """The least and the greatest. It takes half the time of `min` and `max`."""
    return values.item(values.argmin()), values.item(values.argmax())

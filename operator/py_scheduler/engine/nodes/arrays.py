"""The array types that the engine and plugins pass around. Each has one entry for each node in view."""

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Scores = Ints | Floats

# More copies of a pod than any plan asks for, yet safe to add up over all nodes.
PLENTY = 2**31

"""Columns of numbers. Records hold them as numpy arrays, and Avro as plain arrays."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

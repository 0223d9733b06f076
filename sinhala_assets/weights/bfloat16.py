"""bfloat16 is the upper half of a float32. ml_dtypes converts it too, but takes a second to import."""

import numpy as np
from numpy.typing import NDArray


def to_bits(values: NDArray[np.floating]) -> NDArray[np.uint16]:
    """Rounds finite values to the nearest, ties to even."""
    bits = values.astype(np.float32, copy=False).view(np.uint32)
    return ((bits + (0x7FFF + ((bits >> 16) & 1))) >> 16).astype(np.uint16)


def from_bits(bits: NDArray[np.uint16]) -> NDArray[np.float32]:
    """Widens bfloat16 bit patterns to float32."""
    return np.left_shift(bits, 16, dtype=np.uint32).view(np.float32)

"""Names for the kinds of NumPy array, and grouping rows by a value."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.floating[Any]]
Flags = NDArray[np.bool_]


def rows_by_value(values: Ints) -> Iterator[tuple[int, Ints]]:
    """Each distinct value, with the ascending numbers of the rows that hold it."""
    order = np.argsort(values, kind="stable")
    distinct, starts = np.unique(values[order], return_index=True)
    return zip(distinct.tolist(), np.split(order, starts[1:]), strict=False)

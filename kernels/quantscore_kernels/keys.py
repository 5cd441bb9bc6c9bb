"""Keys as 64-bit hashes, for where their order proves nothing."""

from typing import Any

import numpy as np

from quantscore_kernels.grouping import scramble
from quantscore_kernels.native import Codes, Hashes, Ints, helper, kernel


@helper
def forecast_hash(substation: Any, origin: Any) -> Any:
    return scramble(substation + scramble(np.uint64(origin)))


@kernel
def hash_keys(substations: Codes, names: Hashes, origin: Ints, valid: Ints, keys: Hashes) -> int:
    """A hash of each key, given each substation's in `names`. Keys of one forecast never collide."""
    forecast = np.uint64(0)
    for row in range(len(keys)):
        if row == 0 or origin[row] != origin[row - 1] or substations[row] != substations[row - 1]:
            forecast = forecast_hash(names[substations[row]], origin[row])
        keys[row] = forecast + np.uint64(valid[row])
    return 0


@kernel
def split_shared(keys: Hashes, other: Hashes, shared: Hashes, unshared: Hashes) -> int:
    """Part sorted `keys` by whether sorted `other` has them too, and return how many it has."""
    found, missed, there = np.uint64(0), np.uint64(0), np.uint64(0)
    one, end = np.uint64(1), np.uint64(len(other))
    for here in range(len(keys)):
        while there < end and other[there] < keys[here]:
            there += one
        if there < end and other[there] == keys[here]:
            shared[found] = keys[here]
            found += one
            there += one
        else:
            unshared[missed] = keys[here]
            missed += one
    return int(found)

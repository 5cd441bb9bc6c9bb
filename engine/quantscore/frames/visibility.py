"""What was visible when. Fits, inputs, stages and blends all ask here."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from quantscore.frames.clocks import UTC
from quantscore.frames.columns import microseconds
from quantscore_kernels.native import Ints


@dataclass(frozen=True)
class Timing:
    """A reading stamped t covers the period from t, and can be seen `delay` after that has ended. In microseconds."""

    period: int
    delay: int

    def visible(self, stamps: Ints, origins: Any) -> Any:
        """How many of these rising stamps each origin can see."""
        return np.searchsorted(stamps, origins - self.period - self.delay, side="right")


def as_times(stamps: Ints) -> pl.Series:
    return pl.Series(stamps, dtype=pl.Int64).cast(UTC)


def local_clock(stamps: Ints, timezone: str) -> Ints:
    """What a clock in that zone shows, in microseconds."""
    return microseconds(as_times(stamps).dt.convert_time_zone(timezone).dt.replace_time_zone(None))

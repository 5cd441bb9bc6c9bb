"""What a stage is."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import ClassVar, Self

from pydantic import BaseModel, ConfigDict

from quantscore.frames.durations import DAY, Duration, Span
from quantscore.stages.forecasts import Forecasts


class Stage(BaseModel):
    """Its fields are its settings."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
    name: ClassVar[str]
    needs_quantiles: ClassVar[bool] = False
    needs: ClassVar[tuple[str, ...]] = ()  # columns of weather

    @property
    def warm_up(self) -> int:
        """For how long before the first origin it wants errors, in microseconds."""
        return 0

    @abstractmethod
    def apply(self, forecasts: Forecasts) -> Forecasts: ...

    @classmethod
    def apply_each(cls, stages: Sequence[Self], forecasts: Forecasts) -> Iterator[Forecasts]:
        """Several settings on the same forecasts, for a stage that can share work between them."""
        return (stage.apply(forecasts) for stage in stages)


class Rolling(Stage):
    """One that learns anew `every` so often, from the errors of the last `window`."""

    window: Duration = Span(fixed=365 * DAY)
    every: Duration = Span(fixed=7 * DAY)

    @property
    def warm_up(self) -> int:
        return self.window.length

"""`--where`: a SQL condition, parsed and run by Polars."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from quantscore.errors import UsageError, first_line
from quantscore.frames.variables import local


@dataclass(frozen=True)
class Condition:
    sql: str
    option: str
    timezone: str

    @property
    def names(self) -> list[str]:
        try:
            return list(dict.fromkeys(pl.sql_expr(self.sql).meta.root_names()))
        except (pl.exceptions.PolarsError, OSError) as error:
            raise self._wrong(error) from error

    def holds(self, rows: pl.DataFrame, variables: Mapping[str, pl.Expr]) -> pl.Series:
        """Times are shown to the condition as local clock times, which is how people write them."""
        view = rows.select(**variables) if variables else rows.select(rows.columns[0])
        view = view.with_columns(
            *(local(name, self.timezone) for name, dtype in view.schema.items() if getattr(dtype, "time_zone", None)),
            pl.selectors.categorical().cast(pl.String),
            pl.selectors.float().fill_nan(None),  # in Polars, NaN is above every number
        )
        try:
            answer = view.sql(f"SELECT ({self.sql}\n) AS kept FROM self").to_series()
        except (pl.exceptions.PolarsError, OSError) as error:
            raise self._wrong(error) from error
        if answer.dtype != pl.Boolean or len(answer) not in (1, rows.height):
            raise self._wrong(ValueError("it is not true or false for each row"))
        return answer.fill_null(False)

    def _wrong(self, error: Exception) -> UsageError:
        return UsageError(
            f'{self.option} "{self.sql}" cannot be used: {first_line(error)}. '
            "Write a SQL condition such as \"hour >= 18 AND season = 'winter'\"."
        )

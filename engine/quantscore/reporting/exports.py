"""Tables for other programs, at full precision."""

import json
from typing import Any

import polars as pl

_FORMULA_START = r"^[=+\-@\t\r]"


def as_csv(table: pl.DataFrame) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    safe = table.with_columns(pl.selectors.string().str.replace(_FORMULA_START, "'$0"))
    safe = safe.with_columns(pl.selectors.duration().dt.to_string())
    safe.columns = pl.Series(table.columns).str.replace(_FORMULA_START, "'$0").to_list()
    return safe.write_csv()


def records(table: pl.DataFrame) -> list[dict[str, Any]]:
    """JSON has no infinity, so that becomes null."""
    numbers = pl.selectors.float()
    return table.with_columns(pl.when(numbers.is_finite()).then(numbers)).to_dicts()


def as_json(document: dict[str, Any]) -> str:
    def plain(value: Any) -> Any:
        return (
            value.isoformat() if hasattr(value, "isoformat") else value.item() if hasattr(value, "item") else str(value)
        )

    return json.dumps(document, indent=2, ensure_ascii=False, default=plain) + "\n"

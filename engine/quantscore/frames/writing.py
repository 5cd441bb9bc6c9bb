"""Forecast frames as we store them: plain Parquet, with a record of what made them."""

import itertools
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow.parquet

from quantscore.frames.levels import level_name, levels_in
from quantscore.output import atomic
from quantscore.version import __version__

FORMAT_VERSION = 1
METADATA_KEY = "quantscore.frame"
_ROW_GROUP = 2**17


def write_frame(target: Path, parts: Iterable[pl.DataFrame], record: Mapping[str, Any]) -> int:
    """Write the parts one after another, so that only one is in memory. Returns the number of rows."""
    parts = (part.with_columns(pl.selectors.categorical().cast(pl.String)) for part in parts)
    first, rows = next(parts), 0
    described = {
        "format_version": FORMAT_VERSION,
        "quantscore": __version__,
        "perfect_weather": "perfect_weather" in first,
        **record,
    }
    schema = first.head(0).to_arrow().schema
    repeating = [name for name in first.columns if name not in ("mean", *map(level_name, levels_in(first.columns)))]
    with (
        atomic(target) as path,
        pyarrow.parquet.ParquetWriter(path, schema, compression="zstd", use_dictionary=repeating) as writer,
    ):
        writer.add_key_value_metadata({METADATA_KEY: json.dumps(described)})
        for part in itertools.chain([first], parts):
            writer.write_table(
                part.match_to_schema(first.schema, missing_columns="insert", extra_columns="ignore").to_arrow(),
                _ROW_GROUP,
            )
            rows += part.height
    return rows


def recorded(path: str) -> dict[str, Any]:
    """What a frame that we wrote says of itself; nothing for any other file."""
    try:
        return json.loads(pl.read_parquet_metadata(path).get(METADATA_KEY, "{}"))
    except (pl.exceptions.PolarsError, OSError, ValueError):
        return {}

"""The manual's examples run as they are written."""

import re
import shlex
import tomllib
from datetime import timedelta
from pathlib import Path

import polars as pl
import pytest

import quantscore as qs
from made import forecast
from network import tables

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_and_code(page, command, saved, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shape = {"origins": 130, "every": timedelta(1), "leads": (6, 12, 18, 24)}
    for seed, name in enumerate(("climatology", "old") if page.name not in ("backtests.md", "studies.md") else ()):
        frame = forecast(seed, **shape)
        saved(f"frames/{name}.parquet", frame)
        saved("load.parquet", frame.select("substation", time="valid_time", load="actual"))
        saved("days.csv", frame.select(date=pl.col("valid_time").dt.date().unique(), daily_mean=0))
    for line in "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines():
        done = command(*shlex.split(line, comments=True)[1:])
        assert done.exit_code == 0, f"{line}\n{done.stderr}"
    for code in blocks(page, "python"):
        exec(code, {})
    for target in re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", page.read_text()):
        assert (page.parent / target).exists(), target


def test_the_example_plan_and_model(saved, tmp_path):
    page = ROOT / "docs/backtests.md"
    for name in ("load", "weather"):
        saved(f"{name}.parquet", tables(substations=1)[name])
    saved("my_models.py", blocks(page, "python")[0])
    plan = blocks(page, "toml")[0] + '[arms.mine]\nmodel = "my_models:Forest"\nsettings = { rounds = 10 }\n'
    result = qs.backtest(saved("plan.toml", plan), tmp_path / "frames")
    assert {name.partition("__")[0] for name in result.frames} == tomllib.loads(plan)["arms"].keys()
    assert set(result.rows.values()) == {20 * 48}

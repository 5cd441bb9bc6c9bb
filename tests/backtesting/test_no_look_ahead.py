from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from network import FIRST, QUICK_XGBOOST, run, tables
from quantscore.backtesting.arms import presets_text
from quantscore.models.adapter import BUILT_IN
from quantscore.stages.registry import STAGES

COLD = {"threshold": 7}
SETTINGS = {"upper_widening": COLD, "cold_shift": COLD, "ensemble_widening": COLD | {"slope": "fit"}}
BASE = {"model": "manual_heuristic"}
MODELS = {name: {"model": name, "refit": "1w" if name == "gam" else "1mo"} for name in BUILT_IN} | {
    "xgboost": QUICK_XGBOOST | {"refit": "1w", "half_life": "1mo"},
    "ebm": {"model": "ebm", "settings": {"rounds": 2}},
    "usual": {"model": "xgboost", "settings": {"recipe": "usual", "rounds": 2}},
    "pooled": QUICK_XGBOOST | {"pooled": True, "ensemble": "members"},
    "on_forecasts": QUICK_XGBOOST | {"train_on": "forecasts", "ensemble": "mean", "window": "3w"},
    "greedy": {"model": "toy_models:Greedy", "refit": "1d"},
}
STAGED = {name: BASE | {"stages": [{"stage": name} | SETTINGS.get(name, {})]} for name in STAGES} | {
    "daily": BASE | {"stages": [{"stage": "kalman_level", "per": "day"}]},
    "boosted": BASE | {"stages": [{"stage": "kalman_level", "m": 10, "k": 2, "shared": True}]},
    "blended": {"blend": [BASE, {"model": "climatology"}], "weights": "per_substation"},
}
PRESETS = {line[6:-1]: {"preset": line[6:-1]} for line in presets_text().splitlines() if line.startswith("[arms.")}


def scrambled(given, origin, seed):
    """All that the origin cannot see gets other values, and loses some rows."""
    random = np.random.default_rng(seed)

    def scramble(table, unseen, columns):
        noisy = (
            pl.when(unseen)
            .then(pl.Series(random.uniform(-9, 60, table.height), dtype=table[name].dtype))
            .otherwise(name)
            .alias(name)
            for name in columns
        )
        return table.with_columns(noisy).remove(unseen & pl.Series(random.random(table.height) < 0.1))

    late, variables = pl.col("time") + timedelta(hours=1 + 3.5) > origin, ["temperature", "irradiance", "wind_speed"]
    return given | {
        "load": scramble(given["load"], late, ["load"]),
        "weather": scramble(given["weather"], late, variables),
        "weather_forecast": scramble(
            given["weather_forecast"], pl.col("origin") + timedelta(hours=14) > origin, variables
        ),
    }


@pytest.mark.parametrize(
    ("arms", "examples"), [(MODELS, 2), (STAGED, 4), (PRESETS, 1)], ids=["models", "stages", "presets"]
)
def test_scrambling_what_was_not_visible_changes_no_forecast(tmp_path, arms, examples):
    # The last origins lie in a new month and past a clock change, and the capacity comes from the readings.
    first, data = FIRST + timedelta(days=24), tables(substations=1 if arms is PRESETS else 2)
    data["sites"] = data["sites"].drop("capacity", "type")
    options = {"first": first, "days": 9, "weather_delay": "14h"}
    _, clean = run(tmp_path / "clean", arms, data, **options)

    @settings(max_examples=examples)
    @given(st.sampled_from([7, 0, 1, 2, 3]), st.integers(0, 999))
    def check(day, seed):
        origin = first + timedelta(days=day)
        _, changed = run(tmp_path / f"{day} {seed}", arms, scrambled(data, origin, seed), **options)
        for name in arms:
            forecasts = [frames[name].drop("actual", "observed_temperature") for frames in (clean, changed)]
            earlier = [frame.filter(pl.col("origin") <= origin) for frame in forecasts]
            assert earlier[0]["origin"].n_unique() == day + 1, name
            assert_frame_equal(*earlier, check_exact=True)
        assert any(not clean[name]["q50"].equals(changed[name]["q50"]) for name in arms)

    check()


def test_perfect_weather_shows_no_future_load(tmp_path):
    data, origin = tables(substations=1), FIRST + timedelta(days=3)
    arms = MODELS | {
        "on_forecasts": QUICK_XGBOOST,
        "learned": {"model": "gam", "stages": ["learned_level", "learned_spread"]},
    }
    worlds = [{"load": world["load"], "weather": data["weather"]} for world in (data, scrambled(data, origin, 0))]
    clean, changed = (
        run(tmp_path / str(index), arms, world, days=5, perfect_weather=True)[1] for index, world in enumerate(worlds)
    )
    for name in arms:
        earlier = (frames[name].filter(pl.col("origin") <= origin).drop("actual") for frames in (clean, changed))
        assert_frame_equal(*earlier, check_exact=True)

import tomllib
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from pytest import approx
from scipy.optimize import linprog

import quantscore as qs
from made import KEY, LEVELS, forecast, value
from network import run
from quantscore.stages.blend_weights import best_weights

SHAPE = {"origins": 100, "every": timedelta(1), "leads": (6, 12, 18, 24, 30)}
MEMBERS = {
    "high": forecast(0, shift=1.0, **SHAPE),
    "low": forecast(1, shift=-1.0, **SHAPE),
    "wild": forecast(2, shift=30.0, **SHAPE),
}
NAMES = list(LEVELS)


@given(st.integers(0, 999), st.integers(2, 6), st.sampled_from([30, 1500]))
def test_the_weights_reach_the_optimum_of_the_linear_programme(seed, members, count):
    random = np.random.default_rng(seed)
    errors = random.normal(size=count) + random.normal(
        random.normal(size=(members, 1)), random.uniform(0.1, 2, (members, 1)), (members, count)
    )
    tilt = random.choice([-0.4, 0, 0.4], count)
    # The dual: the largest t that no member's mean of u × error falls below, with each u within its level's range.
    dual = linprog(
        [*np.zeros(count), -1],
        np.c_[-errors, np.ones(members)],
        np.zeros(members),
        bounds=[*zip(tilt - 0.5, tilt + 0.5, strict=True), (None, None)],
    )
    weights = best_weights(errors, tilt, np.full(members, 1 / members))
    blended = weights @ errors
    assert (weights.min() >= 0, weights.sum()) == (True, approx(1))
    assert np.abs(blended).sum() / 2 + tilt @ blended == approx(-dual.fun, rel=1e-3 if count == 30 else 2e-5)


def test_a_blend_is_the_weighted_mean_with_each_months_weights():
    result = qs.blend(MEMBERS | {"low": MEMBERS["low"].reverse()}, telemetry_delay="3h")
    by_month = {
        month: own["weight"].to_numpy() for (month,), own in result.weights.partition_by("month", as_dict=True).items()
    }
    assert by_month["2023-01"] == approx([1 / 3] * 3)
    assert by_month["2023-03"] == approx([0.5, 0.5, 0], abs=0.1)
    visible = MEMBERS["low"].filter(pl.col("valid_time") <= datetime(2023, 3, 1, 12 - 6 - 3, tzinfo=UTC)).height
    assert result.weights.filter(month="2023-03")["rows"][0] == visible
    weights = np.array([by_month[month] for month in MEMBERS["high"]["origin"].dt.strftime("%Y-%m")])
    expected = sum(weights[:, [index]] * frame.select(NAMES).to_numpy() for index, frame in enumerate(MEMBERS.values()))
    assert result.frames["blend"].select(NAMES).to_numpy() == approx(expected)


def test_weights_per_substation():
    swapped = {
        name: frame.with_columns(pl.col(NAMES) + 9 * (pl.col("substation") == name))
        for name, frame in {"north": forecast(0, **SHAPE), "south": forecast(1, **SHAPE)}.items()
    }
    weights = qs.blend(swapped, per_substation=True).weights.filter(
        pl.col("member") != pl.col("substation"), month="2023-03"
    )
    assert weights["weight"].to_list() == approx([1, 1], abs=0.02)


def test_the_command_writes_each_drop_one_blend_and_scores_all(command, saved, tmp_path):
    paths = [saved(f"{name}.parquet", frame) for name, frame in MEMBERS.items()]
    done = command("blend", *paths, "--output", tmp_path / "out", "--drop-one")
    names = ["blend", "without_high", "without_low", "without_wild"]
    assert sorted(path.stem for path in tmp_path.glob("out/*.parquet")) == names
    assert all(f"\n{name} " in done.stdout for name in (*names, *MEMBERS))
    assert pl.read_csv(tmp_path / "out/details/weights.csv").filter(blend="without_wild")[
        "member"
    ].unique().sort().to_list() == ["high", "low"]
    assert value(qs.score(tmp_path / "out/without_wild.parquet")) == approx(
        value(qs.blend(paths[:2]).scores, arm="blend"), rel=1e-3
    )


def test_blending_stored_members_reproduces_a_plans_blend(tmp_path):
    arms = {"a": {"model": "manual_heuristic"}, "b": {"model": "climatology"}, "both": {"blend": ["a", "b"]}}
    result, frames = run(tmp_path, arms, days=35)
    again = qs.blend(result.frames["a"], result.frames["b"])
    assert_frame_equal(again.frames["blend"].select("q05", "q50"), frames["both"].select("q05", "q50"))
    assert result.weights["weight"].to_list() == approx(again.weights["weight"].to_list())


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (MEMBERS["low"].drop("q25"), "levels"),
        (MEMBERS["low"].with_columns(pl.col("substation") + "!"), "no row that all share"),
        (MEMBERS["low"].with_columns(q50=None), "null"),
        (MEMBERS["low"].with_columns(actual=1), "disagree"),
    ],
)
def test_frames_that_cannot_be_blended(other, message):
    with pytest.raises(qs.DataError, match=message):
        qs.blend({"a": MEMBERS["high"], "b": other})


def test_a_printed_preset_is_the_preset(command, tmp_path):
    copied = tomllib.loads(command("presets", "gam_stack").stdout)["arms"]
    _, frames = run(tmp_path, copied | {"named": {"preset": "gam_stack"}}, days=2)
    assert_frame_equal(frames["gam_stack"].sort(KEY), frames["named"].sort(KEY))

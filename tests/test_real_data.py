"""Known and published answers, read in place from the folder in QS_REAL_DATA."""

from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from pytest import approx

import quantscore as qs
from made import bounds, row, value

# Score and its interval, difference from climatology and its interval, mass-weighted score, mae, coverage.
STENTAWAY = {
    "climatology": (2.362403, 2.157593, 2.610456, None, None, None, 2.957260, 4.080728, 0.908432),
    "gam_level": (1.470100, 1.380193, 1.565562, -0.892303, -1.106552, -0.697708, 1.841622, 2.600961, 0.898544),
    "manual_heuristic": (2.106790, 1.883356, 2.375284, -0.255612, -0.359286, -0.155053, 2.615786, 3.728352, 0.817767),
    "xgboost_monthly": (1.666492, 1.547784, 1.801365, -0.695911, -0.877119, -0.544377, 2.049755, 2.860262, 0.840854),
}


def test_stentaway(real_data):
    frames = str(real_data / "stentaway/frames/*.parquet")
    result, mass = qs.score(frames, interval="percentile"), qs.score(frames, weights="mass")
    for arm, expected in STENTAWAY.items():
        gap = (
            [None] * 3
            if arm == "climatology"
            else [value(result, "score", arm, "climatology"), *bounds(result, "score", arm, "climatology")]
        )
        rest = value(mass, arm=arm), value(result, "mae", arm), value(result, "coverage_q05_q95", arm)
        assert (value(result, arm=arm), *bounds(result, arm=arm), *gap, *rest) == approx(expected, abs=1e-6)
        assert (
            row(result, arm=arm)["rows"],
            row(result, arm=arm)["blocks"],
            result.checks["arms"][arm]["without_actual"],
        ) == (122_969, 13, 7)


def test_elia_clean_and_raw(real_data):
    columns = {
        "actual": "Total Load",
        "q10": "Day-ahead 6PM P10",
        "q50": "Day-ahead 6PM forecast",
        "q90": "Day-ahead 6PM P90",
    }
    clean = qs.score(real_data / "elia/day_ahead.parquet", actuals=real_data / "elia/actuals.parquet")
    for result in (clean, qs.score(real_data / "raw/elia_ods001_2022.csv", column=columns)):
        assert (value(result), value(result, "coverage_q10_q90"), row(result)["rows"]) == approx(
            (166.18999, 0.735217, 35_040), abs=5e-6
        )


@pytest.mark.parametrize("target", ["Cases", "Deaths"])
def test_the_hubs_published_scores(real_data, target):
    names = {
        "wis": "score",
        "ae_median": "mae",
        "interval_coverage_50": "coverage_q25_q75",
        "interval_coverage_90": "coverage_q05_q95",
    }
    names |= {part: part for part in ("dispersion", "overprediction", "underprediction")}
    result = qs.score(
        real_data / "covid_hub/forecasts.parquet",
        rows="own",
        where=f"target_type = '{target}'",
        metric=list(names.values()),
    )
    for published in (
        pl.read_csv(real_data / "covid_hub/published_scores.csv").filter(target_type=target).iter_rows(named=True)
    ):
        assert {theirs: float(f"{value(result, ours, published['model']):.3g}") for theirs, ours in names.items()} == {
            name: published[name] for name in names
        }


@pytest.mark.parametrize(
    ("pattern", "options", "rows", "start", "first"),
    [
        ("neso_*", {"column": "load=ND", "timezone": "Europe/London"}, 17_520, (2023, 1, 1), 21_043),
        ("nged_albrighton*", {}, 2016, (2026, 1, 14, 0, 5), -4.406),
        ("nged_regent*", {}, 288, (2025, 11, 11, 0, 5), 0.035),
        (
            "smard_*",
            {"column": "load=Gesamt (Netzlast) [MWh] Berechnete Auflösungen", "timezone": "Europe/Berlin"},
            4559,
            (2023, 12, 31, 23),
            39_523.75,
        ),
    ],
)
def test_raw_telemetry(real_data, pattern, options, rows, start, first):
    table = qs.read_telemetry(str(real_data / "raw" / pattern), **options)
    assert (table.height, table["valid_time"][0], table["actual"][0]) == (rows, datetime(*start, tzinfo=UTC), first)
    assert table["valid_time"].diff().drop_nulls().n_unique() == 1


def test_the_ensemble(real_data):
    path, levels = real_data / "ensemble/temperature.parquet", np.array([0.1, 0.5, 0.9])
    table = pl.read_parquet(path).drop_nulls()
    error = table["observed_c"].to_numpy() - np.quantile(table.select(r"^m\d+$").to_numpy(), levels, axis=1)
    expected = 2 * np.maximum(levels[:, None] * error, (levels[:, None] - 1) * error).mean()
    assert value(qs.score(path, column="actual=observed_c", levels=levels.tolist())) == approx(expected)

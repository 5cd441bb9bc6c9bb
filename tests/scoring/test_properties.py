import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from pytest import approx

import quantscore as qs
from made import LEVELS, bounds, forecast, row_scores, single, value

seeds = st.integers(0, 10_000)
numbers = st.integers(-(10**6), 10**6).map(lambda number: number / 100)
LOADS = pl.col("actual", *LEVELS)


@given(numbers, st.lists(numbers | st.none(), min_size=5, max_size=5))
def test_the_score_is_never_negative_and_zero_only_when_perfect(actual, quantiles):
    quantiles = [actual if quantile is None else quantile for quantile in quantiles]
    score = value(qs.score(single(actual, **dict(zip(LEVELS, quantiles, strict=True)))))
    assert score == 0 if set(quantiles) == {actual} else score > 0


@given(seeds, numbers, st.floats(0.01, 1000))
def test_shifting_and_scaling_with_capacity_change_nothing(seed, shift, factor):
    frame = forecast(seed, origins=8)
    moved = frame.with_columns((LOADS + shift) * factor, pl.col("capacity") * factor)
    assert value(qs.score(moved)) == approx(value(qs.score(frame)))


@given(seed=seeds, cuts=st.lists(st.integers(0, 600), max_size=4), shuffled=st.booleans())
def test_row_order_column_order_files_and_batches_change_nothing(tmp_path_factory, small_batches, seed, cuts, shuffled):
    frame, folder = forecast(seed), tmp_path_factory.mktemp("arm")
    other = (frame.sample(fraction=1, shuffle=True, seed=seed) if shuffled else frame).select(reversed(frame.columns))
    for index, part in enumerate(np.split(np.arange(frame.height), sorted(cuts))):
        other[part].write_parquet(folder / f"{index}.parquet")
    result = qs.score({"whole": frame, "split": folder}, resamples=200)
    assert value(result, arm="split") == approx(row_scores(frame).mean())
    assert [value(result, arm="split", baseline="whole"), *bounds(result, arm="split", baseline="whole")] == [0, 0, 0]


@given(seeds, st.sampled_from(["percentile", "calibrated"]))
def test_contrasts_are_antisymmetric(seed, interval):
    arms = {"a": forecast(seed), "b": forecast(seed + 1)}
    forth, back = (qs.score(arms, baseline=name, interval=interval, resamples=500) for name in "ab")
    assert value(forth, arm="b", baseline="a") == -value(back, arm="a", baseline="b")
    assert bounds(forth, arm="b", baseline="a") == approx(
        [-bound for bound in reversed(bounds(back, arm="a", baseline="b"))]
    )


@given(seeds, st.sampled_from(list(LEVELS)), st.floats(-2, 2))
def test_the_true_quantile_minimises_the_loss(seed, name, offset):
    actual = np.random.default_rng(seed).gamma(2, size=101)
    best = float(np.quantile(actual, LEVELS[name], method="inverted_cdf"))
    result = qs.score({"true": single(actual, **{name: best}), "other": single(actual, **{name: best + offset})})
    assert value(result, arm="other", baseline="true") >= 0


@pytest.mark.parametrize("interval", ["percentile", "calibrated"])
def test_results_do_not_depend_on_threads(monkeypatch, small_batches, interval):
    arms, tables = {"a": forecast(0), "b": forecast(1).sample(fraction=0.9, seed=1, shuffle=True)}, []
    monkeypatch.setattr("quantscore.inference.resamples._TASK_DRAWS", 1)
    for threads in ("1", "8"):
        monkeypatch.setenv("QS_THREADS", threads)
        tables.append(qs.score(arms, by="lead", interval=interval).table)
    assert_frame_equal(*tables, check_exact=True)


def test_it_scores_from_two_threads_and_in_worker_processes():
    frame = forecast()
    expected = value(qs.score(frame))
    with ThreadPoolExecutor(2) as threads:
        assert [value(result) for result in threads.map(qs.score, [frame] * 4)] == [expected] * 4
    for start in multiprocessing.get_all_start_methods():
        with multiprocessing.get_context(start).Pool(1) as workers:
            result = workers.apply_async(qs.score, [frame], {"metric": ["score", "rmse"]}).get(timeout=120)
            assert (value(result), "rmse" in str(result)) == (expected, True)
            with pytest.raises(qs.DataError, match="no such file"):
                workers.apply_async(qs.score, ["missing.parquet"]).get(timeout=120)

import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quantscore_kernels import bootstrap, grouping, keys, losses, members

seeds = st.integers(0, 2**32)


@given(seeds, st.integers(1, 2500), st.integers(1, 9), st.sampled_from([np.float32, np.float64]))
def test_losses_and_flags(seed, rows, count, dtype):
    random = np.random.default_rng(seed)
    levels, actual, scale = np.sort(random.uniform(0, 1, count)), random.gamma(2, size=rows), random.uniform(1, 9, rows)
    quantiles = (np.arange(count)[:, None] + random.normal(0, 0.4, (count, rows))).astype(dtype)
    terms = [
        [losses.Term(losses.HINGE, i, t, t - 1) for i, t in enumerate(levels)],
        [losses.Term(losses.COVERED, count - 1, lower=0)],
    ]
    cells = np.sort(random.integers(0, 7, rows)).astype(np.uint32)

    def add_in_parts(size):
        sums, flags = losses.CellSums(terms, 0, in_points=True), []
        for part in np.split(np.arange(rows), range(size, rows, size)):
            columns = [column[part] for column in quantiles]
            found = sums.add(
                columns, actual[part], 100 / scale[part], np.empty(0), np.empty((0, len(part))), cells[part], 7
            )
            flags.append(np.zeros(len(part)) if found is None else found.copy())
        return sums.result(7), np.concatenate(flags)

    sums, flags = add_in_parts(rows)
    error = actual - quantiles
    loss = np.maximum(levels[:, None] * error, (levels[:, None] - 1) * error).sum(0) * scale
    assert sums[:, 0] == pytest.approx(np.bincount(cells, loss, 7))
    assert (sums[:, 1] == np.bincount(cells, (quantiles[0] <= actual) & (actual <= quantiles[-1]), 7)).all()
    assert (flags == (np.diff(quantiles, axis=0) < 0).any(axis=0) * losses.CROSSING).all()
    assert (add_in_parts(97)[0] == sums).all()


@given(
    seeds, st.integers(1, 40), st.sampled_from([1, 2, 3, 100, 1500, 20_000]), st.booleans(), st.floats(0.0001, 0.9999)
)
def test_bootstrap_is_the_numpy_recipe(seed, blocks, resamples, ties, level):
    random = np.random.default_rng(seed)
    sums = random.integers(0, 2, (5, blocks)).astype(float) if ties else random.lognormal(size=(5, blocks))
    rows = np.ones((5, blocks)) if ties else random.integers(1, 99, (5, blocks)).astype(float)
    draws, counts = (
        np.random.default_rng(seed).integers(0, blocks, (resamples, blocks)),
        bootstrap.count_draws(blocks, resamples, seed),
    )
    levels = np.array([0.025, level, 0.975])
    expected = np.quantile(sums[:, draws].sum(2) / rows[:, draws].sum(2), levels, axis=1).T
    assert bootstrap.resampled_quantiles(counts, sums, rows, bootstrap.RATIO, levels) == pytest.approx(
        expected, rel=1e-12
    )
    assert bootstrap.resample_sums(counts, sums) == pytest.approx(sums[:, draws].sum(2), rel=1e-12)


def test_studentised_resamples():
    values = np.random.default_rng(1).lognormal(size=12)
    centred, draws = values - values.mean(), np.random.default_rng(0).integers(0, 12, (5000, 12))
    t = np.abs(centred[draws].mean(1)) / (centred[draws].std(1, ddof=1) / np.sqrt(12))
    found = bootstrap.resampled_quantiles(
        bootstrap.count_draws(12, 5000, 0), centred[None], centred[None] ** 2, bootstrap.STUDENTISED, np.array([0.95])
    )
    assert 11 * found[0, 0] == pytest.approx(np.quantile(t**2, 0.95))


@given(seeds, st.integers(1, 60), st.sampled_from([np.float32, np.float64]))
def test_member_quantiles(seed, count, dtype):
    random = np.random.default_rng(seed)
    values = random.gamma(2, size=(count, 150)).astype(dtype)
    values[random.random(values.shape) < 0.2] = np.nan
    with warnings.catch_warnings(action="ignore"):
        expected = np.nanquantile(values.astype(float), [0.01, 0.5, 0.9], axis=0)
    assert members.member_quantiles(list(values), [0.01, 0.5, 0.9]) == pytest.approx(expected, nan_ok=True)


@given(seeds, st.sampled_from([1, 50, 30_000]))
def test_numbering(seed, distinct):
    random = np.random.default_rng(seed)
    labels = np.repeat(random.integers(0, distinct, 9000), random.choice([1, 20])).astype(np.uint64)
    codes, first_rows = grouping.number(labels)
    assert (labels[first_rows][codes] == labels).all()
    assert (first_rows == np.sort(np.unique(labels, return_index=True)[1])).all()


@given(seeds, st.integers(0, 300), st.sampled_from([1, 2]))
def test_find_latest_is_searchsorted(seed, count, power):
    random = np.random.default_rng(seed)
    table, times = np.unique(random.integers(0, 99, count) ** power), random.integers(-5, 99**power + 5, 999)
    found, group = np.empty(999, np.int64), np.zeros(999, np.uint32)
    grouping.find_latest(group, times, np.array([0]), np.array([len(table)]), table, found)
    assert (found == np.searchsorted(table, times, "right") - 1).all()


@given(st.sets(st.integers(0, 40)), st.sets(st.integers(0, 40)))
def test_split_shared(mine, theirs):
    first, second = (np.array(sorted(numbers), np.uint64) for numbers in (mine, theirs))
    shared, unshared = np.empty_like(first), np.empty_like(first)
    count = keys.split_shared(first, second, shared, unshared)
    assert (set(shared[:count]), set(unshared[: len(mine) - count])) == (mine & theirs, mine - theirs)


def test_a_kernel_refuses_an_array_that_it_would_misread():
    with pytest.raises(TypeError, match="contiguous"):
        grouping.number(np.arange(10, dtype=np.uint64)[::2])

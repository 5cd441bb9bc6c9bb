from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from pytest import approx

import quantscore as qs
from made import KEY, bounds, forecast, row, row_scores, single, value

FRAME = forecast()
IN_MARCH = pl.col("valid_time").dt.month() == 3


def spoil(column, new, rows=(3, 400), frame=FRAME):
    return frame.with_columns(
        pl.when(pl.int_range(pl.len()).is_in(rows))
        .then(pl.lit(new, frame[column].dtype))
        .otherwise(column)
        .alias(column)
    )


FAULTS = {
    "duplicate key": pl.concat([FRAME, FRAME[[3, 400]]]),
    "duplicate key, sorted": pl.concat([FRAME, FRAME[[3, 400]]]).sort(KEY),
    "null key": spoil("substation", None),
    "null key, in time": spoil("valid_time", None),
    "null, NaN or infinite quantile": spoil("q25", None),
    "NaN or infinite quantile": spoil("q95", np.nan),
    "infinite quantile": spoil("q05", -np.inf),
    "infinite actual": spoil("actual", np.inf),
    "capacity that is missing": spoil("capacity", None),
    "not above zero": spoil("capacity", 0.0),
    "valid time before the origin": spoil("origin", FRAME["valid_time"].max() + timedelta(days=1)),
    "outside the years": spoil("valid_time", datetime(9999, 1, 1)),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("many_batches", [False, True])
def test_each_fault_is_refused_with_file_count_and_keys(fault, many_batches, saved, request):
    if many_batches:
        request.getfixturevalue("small_batches")
    paths = saved("good.parquet", FRAME), saved("bad.parquet", FAULTS[fault])
    words = fault.removesuffix(", sorted").removesuffix(", in time")
    with pytest.raises(qs.DataError, match=rf"bad.parquet: 2 rows .*{words}.*\n  substation .*valid_time"):
        qs.score(*paths)
    assert words in str(qs.check(*paths).faults[0])


def test_a_duplicate_is_found_where_the_keys_add_up_to_those_of_a_sound_arm():
    sound = single([1.0, 1.0, 1.0], q50=1.0)
    with pytest.raises(qs.DataError, match="2 rows with a duplicate key"):
        qs.score(sound.reverse(), sound[[1, 1, 1]])


def test_a_duplicate_across_files_names_both(saved):
    first, _ = saved("arm/one.parquet", FRAME[:301]), saved("arm/two.parquet", FRAME[300:])
    with pytest.raises(qs.DataError, match=r"one.parquet and .*two.parquet: 1 row with a duplicate key"):
        qs.score(first.parent)


def test_a_folder_of_arms_is_told_how_to_compare_them(saved):
    first, _ = saved("arms/a.parquet", FRAME), saved("arms/b.parquet", forecast(1))
    with pytest.raises(qs.DataError, match=r"FOLDER/\*.parquet"):
        qs.score(first.parent)


def test_duplicates_name_the_column_that_tells_them_apart():
    frame = pl.concat([FRAME.with_columns(target=pl.lit(name)) for name in ("MW", "MVAr")])
    with pytest.raises(qs.DataError, match=r"differ in target.*target = 'MW'"):
        qs.score(frame)
    assert row(qs.score(frame, where="target = 'MW'"))["rows"] == FRAME.height


@pytest.mark.parametrize("missing", [None, np.nan])
def test_rows_without_an_actual_are_counted_and_may_lack_quantiles(missing):
    result = qs.score(spoil("q50", None, frame=spoil("actual", missing)))
    assert value(result) == approx(np.delete(row_scores(FRAME), [3, 400]).mean())
    assert result.checks["arms"]["arm_1"]["without_actual"] == 2


@pytest.mark.parametrize("column", ["actual", "capacity"])
@pytest.mark.parametrize("rows", ["common", "own"])
@pytest.mark.parametrize("also_shorter", [False, True])
def test_arms_that_disagree_are_refused(column, rows, also_shorter):
    with pytest.raises(qs.DataError, match=f"a and b: 2 rows on which the arms disagree about {column}"):
        qs.score({"a": FRAME, "b": spoil(column, 77.0)[int(also_shorter) :]}, rows=rows)


def test_swapped_actuals_do_not_pass_for_the_same():
    with pytest.raises(qs.DataError, match="disagree about actual"):
        qs.score(single([1.0, 2.0], q50=1.0), single([2.0, 1.0], q50=1.0))


def test_float32_rounding_is_no_disagreement():
    narrow = FRAME.with_columns(pl.col("actual", "capacity").cast(pl.Float32))
    nudged = narrow.with_columns(actual=np.nextafter(narrow["actual"].to_numpy(), np.float32(99)))
    for rows in ("common", "own"):
        assert value(qs.score({"a": FRAME, "b": narrow, "c": nudged}, rows=rows), arm="c", baseline="a") == approx(
            0, abs=1e-5
        )


@pytest.mark.parametrize(
    ("other", "options", "message"),
    [
        (FRAME.drop("q25"), {}, "disagree on their levels"),
        (FRAME.drop("capacity"), {}, "disagree on capacity"),
        (spoil("temperature", 99.0), {"by": "temperature"}, "disagree about temperature"),
        (FRAME.with_columns(pl.col("substation") + "!"), {}, "no row that all of them share"),
        (FRAME.with_columns(pl.col("substation") + "!")[1:], {}, "no row that all of them share"),
        (FRAME.drop("substation"), {}, "no substation column"),
        (FRAME.drop("actual"), {}, "no actual column.*--actuals"),
        (FRAME.drop("valid_time"), {}, "no valid_time column"),
        (FRAME.select(KEY), {}, "no quantile columns"),
        (FRAME.clear(), {}, "no rows"),
        (FRAME.clear().lazy(), {}, "no rows"),
        (FRAME.with_columns(actual=None), {}, "no row with an actual"),
        (FRAME.with_columns(q50=pl.lit("high")), {}, "'high' in q50"),
    ],
)
def test_arms_that_cannot_be_compared(other, options, message):
    with pytest.raises(qs.DataError, match=message):
        qs.score({"a": FRAME, "b": other}, **options)


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("many_batches", [False, True])
def test_an_arm_gains_nothing_by_leaving_out_its_worst_month(lazy, many_batches, request):
    if many_batches:
        request.getfixturevalue("small_batches")
    full = FRAME.with_columns(pl.col("q95") + 50 * IN_MARCH)
    short = full.remove(IN_MARCH)
    result = qs.score({"a": full, "b": short.lazy() if lazy else short}, metric=["score", "median_width_q05_q95"])
    assert [value(result, arm="b", baseline="a"), *bounds(result, arm="b", baseline="a")] == [0, 0, 0]
    assert value(result, "median_width_q05_q95", "b", "a") == 0
    assert [counts["unshared"] for counts in result.checks["arms"].values()] == [full.height - short.height, 0]


def test_three_arms_are_scored_on_the_rows_that_all_share(small_batches):
    arms = {name: forecast(seed).sample(fraction=0.8, seed=seed, shuffle=True) for seed, name in enumerate("abc")}
    shared = arms["a"].join(arms["b"], on=KEY, how="semi").join(arms["c"], on=KEY, how="semi")
    common, own = qs.score(arms), qs.score(arms, rows="own")
    for name, frame in arms.items():
        assert value(common, arm=name) == approx(row_scores(frame.join(shared, on=KEY, how="semi")).mean())
        assert value(own, arm=name) == approx(row_scores(frame).mean())
    assert own.table["baseline"].count() == 0


def test_an_arm_without_origins_pairs_by_valid_time():
    frame = forecast(substations=["north"], leads=(6, 18))
    assert value(qs.score({"a": frame, "b": frame.drop("origin", "substation")}), arm="b", baseline="a") == 0


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[: len(data) // 2],
        lambda data: b"not parquet",
        lambda data: b"",
        lambda data: data[:4] + bytes(900) + data[904:],
    ],
)
def test_a_damaged_file_is_named(saved, damage):
    path = saved("arm.parquet", FRAME)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(qs.DataError, match=r"arm.parquet cannot be read"):
        qs.score(path)


def test_limits():
    wide = single(1.0).with_columns(pl.lit(1.0).alias(f"q{level:03d}") for level in range(1, 1000))
    assert len(qs.score(wide).settings["levels"]) == 999
    with pytest.raises(qs.DataError, match="limit is 1,999"):
        qs.score(single(1.0).with_columns(pl.lit(1.0).alias(f"q0.{level:04d}") for level in range(1, 2001)))
    assert bounds(qs.score(FRAME, resamples=1_000_000, metric="score"))[0] > 0
    with pytest.raises(qs.UsageError, match="2,000,000"):
        qs.score(FRAME, resamples=10**9)


def test_check_gives_a_first_look():
    hourly = forecast(origins=10, every=timedelta(hours=4), leads=(1, 2, 3, 4))
    gappy = spoil("q05", 99.0, [0], hourly).remove(pl.int_range(pl.len()).is_in([5, 6, 20]))
    inspection = qs.check({"whole": hourly, "gappy": gappy})
    columns = "arm", "period", "gaps", "missing", "origins", "longest_lead", "scored", "unshared", "crossing"
    assert inspection.table.select(columns).rows() == [
        ("whole", "1 h", 0, 0, 10, 4, 77, 3, 0),
        ("gappy", "1 h", 2, 3, 10, 4, 77, 0, 1),
    ]
    assert [fault.kind for fault in inspection.faults] == ["crossing"]

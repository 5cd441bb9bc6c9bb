import gzip
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from pytest import approx

import quantscore as qs
from made import KEY, LEVELS, forecast, row, row_scores, value
from quantscore.frames.levels import parse_levels

FRAME = forecast(substations=["007", "NA1"], origins=40)
SCORE = row_scores(FRAME).mean()
LONG = FRAME.unpivot(
    list(LEVELS), index=[*KEY, "actual", "capacity"], variable_name="quantile_level", value_name="predicted"
)
LONG_NUMERIC = LONG.with_columns(pl.col("quantile_level").replace_strict(LEVELS))


def assert_same(source, **options):
    result = qs.score(source, **options)
    assert (value(result), row(result)["rows"]) == (approx(SCORE), FRAME.height)
    assert set(result.totals.table["substation"]) == {"007", "NA1"}
    return result


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("f.parquet", {}),
        ("f.arrow", {}),
        ("f.csv", {}),
        ("f.tsv", {"separator": "\t"}),
        ("[f].csv", {}),
        ("[f].parquet", {}),
    ],
)
def test_containers(saved, name, options):
    assert_same(saved(name, FRAME, **options))


def test_gzip_url_and_tables_in_memory(saved, tmp_path):
    (tmp_path / "f.csv.gz").write_bytes(gzip.compress(FRAME.write_csv().encode()))
    assert assert_same(tmp_path / "f.csv.gz").totals.arms == ("f",)
    for source in (
        FRAME.lazy(),
        FRAME.to_pandas(),
        FRAME.to_pandas().set_index(KEY),
        FRAME.to_arrow(),
        FRAME.to_arrow().to_reader(),
        saved("f.parquet", FRAME).as_uri(),
    ):
        assert_same(source)


@pytest.mark.parametrize("ending", ["parquet", "csv", "arrow"])
def test_hive_partitions_become_columns(saved, tmp_path, ending):
    for (name, year), part in (
        FRAME.with_columns(run=pl.col("origin").dt.month())
        .partition_by("substation", "run", as_dict=True, include_key=False)
        .items()
    ):
        saved(f"arm/substation={name}/run={year}/part.{ending}", part)
    saved("arm/_SUCCESS", "")
    assert_same(tmp_path / "arm")
    assert (
        row(qs.score(tmp_path / "arm", where="run <= 2"))["rows"]
        == FRAME.filter(pl.col("origin").dt.month() <= 2).height
    )


def test_files_of_one_arm_may_differ_in_type_and_order(saved):
    first, _ = (
        saved("arm/1.parquet", FRAME[:99]),
        saved("arm/2.parquet", FRAME[99:].select(reversed(FRAME.columns)).cast({"q50": pl.Float32})),
    )
    assert_same(first.parent)


def test_globs_and_arm_names(saved, tmp_path):
    for name in ("x/frame.parquet", "y/frame.parquet", "y/v1.2.parquet"):
        saved(name, FRAME)
    assert qs.score(str(tmp_path / "*/*.parquet")).totals.arms == ("x/frame", "y/frame", "v1.2")
    with pytest.raises(qs.DataError, match="no such file"):
        qs.score(str(tmp_path / "*.csv"))
    with pytest.raises(qs.UsageError, match="2 times"):
        qs.score(tmp_path / "x/frame.parquet", tmp_path / "x/frame.parquet")


@pytest.mark.parametrize(
    ("names", "levels"),
    [
        (["q05", "q5", "P5", "q0.05", "0.05", "quantile_P05", "Q 05", "5%", "q_0.05", "0,05"], [0.05] * 10),
        (["q025", "q975", "q50", "q005"], [0.025, 0.975, 0.5, 0.005]),
        (["q0.5", "q2.5", "q50", "q99.5"], [0.005, 0.025, 0.5, 0.995]),
        (["q010", "q100", "q500"], [0.01, 0.1, 0.5]),
        (["q0", "q100", "q50", "2019", "5", "pm10", "1.5"], [0.5]),
    ],
)
def test_level_spellings(names, levels):
    assert sorted(parse_levels(names).values()) == sorted(levels)


@pytest.mark.parametrize(
    "names",
    [
        {"substation": "time_series_id", "origin": "power_fcst_init_time", "capacity": "effective_capacity_mw"},
        {"substation": "unique_id", "origin": "cutoff", "valid_time": "ds", "actual": "y"},
        {
            "substation": " SITE ",
            "origin": "Issue Time",
            "valid_time": "Valid Time",
            "actual": "Observed (MW)",
            "q05": "P5",
        },
    ],
)
def test_usual_names(saved, names):
    result = assert_same(saved("f.csv", FRAME.rename(names)))
    assert f"substation = {names['substation'].strip()}" in result.notes[0]


def test_two_candidates_are_a_question():
    frame = FRAME.rename({"substation": "site"}).with_columns(location=pl.lit("UK"))
    with pytest.raises(qs.DataError, match=r"'site' and 'location' could each be substation.*--column"):
        qs.score(frame)
    assert_same(frame, column="substation=site")
    with pytest.raises(qs.DataError, match="'q05' and 'P5'"):
        qs.score(FRAME.with_columns(P5="q05"))
    with pytest.raises(qs.UsageError, match="'Loda'"):
        qs.score(FRAME, column="actual=Loda")


@pytest.mark.parametrize(
    "frame",
    [
        LONG,
        LONG_NUMERIC.sort(*KEY),
        LONG_NUMERIC.sample(fraction=1, shuffle=True, seed=0).cast({"quantile_level": pl.Float32}),
        LONG_NUMERIC.with_columns(pl.col("quantile_level") * 100),
        LONG_NUMERIC.with_columns(pl.col("quantile_level") + 3e-17 * pl.int_range(pl.len()).mod(9)),
        pl.concat(
            [
                LONG_NUMERIC.with_columns(type=pl.lit("quantile")),
                LONG_NUMERIC[:9].with_columns(type=pl.lit("point"), quantile_level=None),
            ]
        ),
    ],
)
def test_long_layouts(frame, saved, small_batches):
    assert assert_same(frame).settings["levels"] == list(LEVELS.values())
    assert_same(saved("long.csv", frame))


def test_faults_in_a_long_layout():
    with pytest.raises(qs.DataError, match="1 row with a duplicate key"):
        qs.score(pl.concat([LONG, LONG[7]]))
    with pytest.raises(qs.DataError, match="1 row with an actual but a null"):
        qs.score(LONG[1:])


def test_ensembles_long_and_wide(small_batches):
    members = np.random.default_rng(0).gamma(9, size=(20, FRAME.height))
    facts = FRAME.drop(LEVELS)
    wide = facts.with_columns(pl.Series(f"m{index:02d}", values) for index, values in enumerate(members))
    long = wide.unpivot(index=facts.columns, variable_name="ensemble_member")
    expected = row_scores(
        facts.with_columns(**{name: np.quantile(members, level, axis=0) for name, level in LEVELS.items()})
    ).mean()
    result = qs.score({"wide": wide, "long": long}, levels=list(LEVELS.values()))
    assert (value(result, arm="wide"), value(result, arm="long", baseline="wide")) == (approx(expected), 0)


def test_several_arms_in_one_file(saved, small_batches):
    both = pl.concat(
        [FRAME.with_columns(model=pl.lit("z")), forecast(1, ["007", "NA1"], 40)[5:].with_columns(model=pl.lit("a"))]
    ).sort(KEY, maintain_order=True)
    result = qs.score(saved("both.parquet", both))
    assert (result.totals.arms, value(result, arm="z")) == (("z", "a"), approx(row_scores(FRAME[5:]).mean()))
    only = qs.score(both, where="model = 'z'")
    assert (only.totals.arms, value(only)) == (("z",), approx(SCORE))
    assert "leaves no row: a." in str(only.notes)


def test_lead_hours_stand_in_for_the_origin():
    frame = FRAME.with_columns(lead_hours=(pl.col("valid_time") - pl.col("origin")).dt.total_hours())
    for dropped in ("origin", "valid_time"):
        assert (
            value(qs.score({"a": FRAME, "b": frame.drop(dropped)}, by="lead"), arm="b", baseline="a", lead="24-72") == 0
        )


TEXT = FRAME.write_csv()
GERMAN = FRAME.write_csv(separator=";", decimal_comma=True, datetime_format="%d.%m.%Y %H:%M")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r"),
        "Forecasts, run 7\n\nExported: today,,\n" + TEXT.replace("\n", "\n\n,,,\n", 5) + "\n  \n",
        TEXT.replace(",", ", "),
        TEXT.replace("\n", ",\n"),
        GERMAN,
        "sep=;\n" + GERMAN,
        FRAME.write_csv(quote_style="always"),
        FRAME[:300].write_csv() + FRAME[300:].write_csv(),
        FRAME.with_columns(temperature=None).write_csv(null_value="NA"),
    ],
    ids=range(10),
)
def test_text_as_people_save_it(saved, text):
    assert_same(saved("f.csv", text))


def test_other_encodings_are_asked_for(saved):
    for encoding in ("cp1252", "utf-16"):
        path = saved("f.csv", TEXT.replace("temperature", "°C"), encoding=encoding)
        with pytest.raises(qs.DataError, match="--encoding"):
            qs.score(path)
        assert_same(path, encoding=encoding)


@pytest.mark.parametrize(
    ("cells", "separator", "expected"),
    [
        (["1.234,5", "2.000"], ";", [1234.5, 2000]),
        (['"1,234.5"', '"2,000"'], ",", [1234.5, 2000]),
        (["1 234,5", "−2"], ";", [1234.5, -2]),
        (["1,234", "NA"], ";", [1.234, None]),
        (["1.234", "-"], ",", [1.234, None]),
        (["1.234", "2.000"], ";", "--decimal"),
        (['"1,234"', "2"], ",", "--decimal"),
        (["1,5", "2.5"], ";", "mixes"),
        (["1", "high"], ",", "'high'"),
        (["1,5", "2,5"], ",", "more cells"),
    ],
)
def test_numbers(saved, cells, separator, expected):
    path = saved(
        "load.csv",
        f"time{separator}load\n" + "".join(f"2024-01-0{day + 1}{separator}{cell}\n" for day, cell in enumerate(cells)),
    )
    if isinstance(expected, str):
        with pytest.raises(qs.DataError, match=expected):
            qs.read_telemetry(path)
    else:
        assert qs.read_telemetry(path)["actual"].to_list() == expected


ACTUALS = FRAME.select("substation", "valid_time", "actual").unique()


def test_actuals_replace_the_frames_own(saved):
    assert_same(
        FRAME.with_columns(actual=0),
        actuals=saved("load.csv", ACTUALS.rename({"actual": "Load", "valid_time": "Time"})),
    )
    result = qs.score(FRAME.drop("actual"), actuals=ACTUALS.filter(substation="007"))
    assert result.checks["arms"]["arm_1"]["without_actual"] == FRAME.height // 2
    assert "Substations without any actual: NA1." in str(result.notes)


@pytest.mark.parametrize(
    ("actuals", "message"),
    [
        (pl.concat([ACTUALS, ACTUALS[:1]]), "1 row with a duplicate key"),
        (ACTUALS.with_columns(actual=np.inf), "infinite actual"),
        (ACTUALS.filter(substation="007").drop("substation"), "no substation column"),
        (ACTUALS.with_columns(pl.col("substation").str.to_lowercase() + "x"), "no row with an actual"),
        (ACTUALS.with_columns(pl.col("valid_time").dt.replace_time_zone(None)), "--timezone"),
    ],
)
def test_actuals_that_cannot_be_used(actuals, message):
    with pytest.raises(qs.DataError, match=message):
        qs.score(FRAME, actuals=actuals)


def test_finer_actuals_are_averaged_when_asked():
    frame = forecast(substations=["north"], origins=5, every=timedelta(hours=2), leads=(1, 2))
    fine = pl.concat(
        frame.select("substation", pl.col("valid_time") + timedelta(minutes=20 * i), pl.col("actual") + i - 1)
        for i in range(3)
    )
    with pytest.raises(qs.DataError, match=r"every 20 min.*every 1 h.*--finer-actuals"):
        qs.score(frame, actuals=fine)
    assert value(qs.score(frame, actuals=fine, finer_actuals="mean")) == approx(row_scores(frame).mean())
    assert row(qs.score(frame, actuals=fine[:-1], finer_actuals="mean"))["rows"] == frame.height - 1
    ended = fine.with_columns(pl.col("valid_time") + timedelta(minutes=20))
    assert value(qs.score(frame, actuals=ended, finer_actuals="mean", actuals_stamps="end")) == approx(
        row_scores(frame).mean()
    )


def test_read_forecasts_gives_the_clean_frame(saved):
    frame = qs.read_forecasts(saved("long.csv", LONG)).collect()
    assert frame.select(FRAME.drop("temperature").columns).equals(FRAME.drop("temperature"))

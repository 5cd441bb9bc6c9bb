from datetime import UTC, date, datetime, timedelta

import polars as pl
import pytest

import quantscore as qs
from made import forecast, value

LONDON = "Europe/London"
AUTUMN = pl.datetime_range(
    datetime(2025, 10, 25, 20, tzinfo=UTC), datetime(2025, 10, 26, 5, tzinfo=UTC), "30m", eager=True
)
CLOCK = AUTUMN.dt.convert_time_zone(LONDON).dt.replace_time_zone(None)


def read(times, **options):
    return qs.read_telemetry(pl.DataFrame({"time": times, "load": 1.0}), **options)["valid_time"].to_list()


@pytest.mark.parametrize(
    "text",
    [
        *(
            "2024-03-25 14:30",
            "2024-03-25T14:30:00Z",
            "2024-03-25T15:30:00.000+01:00",
            "2024/3/25 09:00:00 -0530",
            "25/03/2024 14:30",
        ),
        *(
            "3/25/2024 2:30 PM",
            "25.03.24 14:30",
            "25-Mar-24 14:30",
            "March 25, 2024 14:30 UTC",
            "Mon, 25th March 2024 14:30",
            "20240325T143000Z",
            "202403251430",
        ),
    ],
)
def test_spellings(text):
    assert read([text]) == [datetime(2024, 3, 25, 14, 30, tzinfo=UTC)]


def test_midnight():
    assert read(["2024-03-25 24:00", "2024-03-27", "2024-03-28 12:00 AM"]) == [
        datetime(2024, 3, day, tzinfo=UTC) for day in (26, 27, 28)
    ]
    assert read([date(2024, 7, 1)], timezone=LONDON) == [datetime(2024, 6, 30, 23, tzinfo=UTC)]


def test_day_and_month_are_never_guessed():
    with pytest.raises(qs.DataError, match=r"01/02/2024.*--date-order dmy or mdy"):
        read(["01/02/2024", "01/01/2024"])
    assert read(["01/02/2024"], date_order="mdy")[0].month == 1
    assert read(["01/02/2024", "13/02/2024"])[0].month == 2
    for texts in (["13/02/2024", "02/13/2024"], ["soon"], ["2024-02-30"], ["2024-01-01 25:00"], [1_700_000_000]):
        with pytest.raises(qs.DataError, match="cannot be read as a time"):
            read(texts)


def test_any_unit_zone_and_offsets_are_the_same_instants():
    frame, times = forecast(), pl.col("origin", "valid_time")
    arms = {
        "utc": frame,
        "zoned": frame.with_columns(times.dt.convert_time_zone("Asia/Kolkata").dt.cast_time_unit("ns")),
        "offsets": frame.with_columns(times.dt.convert_time_zone(LONDON).dt.to_string("%FT%T%:z")),
        "naive": frame.with_columns(
            times.dt.convert_time_zone(LONDON).dt.replace_time_zone(None).dt.cast_time_unit("ms")
        ),
    }
    result = qs.score(arms, timezone=LONDON)
    assert [value(result, arm=name, baseline="utc") for name in list(arms)[1:]] == [0, 0, 0]
    assert {counts["scored"] for counts in result.checks["arms"].values()} == {frame.height}
    with pytest.raises(qs.DataError, match=r"naive has no time zone.*--timezone"):
        qs.score(arms)


@pytest.mark.parametrize(
    "rows", [slice(None), slice(None, None, -1), slice(0, 10), slice(10, None), slice(None, None, 2)]
)
def test_row_order_resolves_the_repeated_hour(rows):
    assert read(CLOCK[rows], timezone=LONDON) == AUTUMN[rows].to_list()


def test_a_repeated_hour_that_order_cannot_resolve():
    once = CLOCK.unique(maintain_order=True)
    for times in (once, CLOCK.sort()):
        with pytest.raises(qs.DataError, match=r"came twice.*--repeated-hour"):
            read(times, timezone=LONDON)
    assert read(once, timezone=LONDON, repeated_hour="second") == AUTUMN.gather([*range(8), *range(10, 19)]).to_list()
    assert len(read(once, timezone=LONDON, repeated_hour="drop")) == 15
    with pytest.raises(qs.DataError, match=r"duplicate key(.|\n)*--timezone"):
        read(CLOCK)


def test_a_time_that_never_happened():
    with pytest.raises(qs.DataError, match="never happened"):
        read(["2025-03-30 01:30"], timezone=LONDON)


def test_settlement_periods():
    table = pl.DataFrame({"Settlement Date": "2025-10-26", "Settlement Period": range(1, 51), "load": 1.0})
    times = qs.read_telemetry(table, timezone=LONDON)["valid_time"]
    assert (times[0], times[-1]) == (datetime(2025, 10, 25, 23, tzinfo=UTC), datetime(2025, 10, 26, 23, 30, tzinfo=UTC))
    with pytest.raises(qs.DataError, match="--timezone"):
        qs.read_telemetry(table)
    with pytest.raises(qs.DataError, match="no settlement period 49"):
        qs.read_telemetry(table, timezone="UTC")


def test_stamps_at_the_end_and_a_separate_clock_column():
    assert read(AUTUMN + timedelta(minutes=30), stamps="end") == AUTUMN.to_list()
    table = pl.DataFrame({"Date": AUTUMN.dt.strftime("%d/%m/%Y"), "Time": AUTUMN.dt.strftime("%H:%M"), "load": 1.0})
    assert qs.read_telemetry(table)["valid_time"].to_list() == AUTUMN.to_list()

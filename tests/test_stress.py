"""Whole processes under strain, and generated files."""

import signal
import subprocess
import sys
import time

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import quantscore as qs
from made import forecast
from network import tables

# A test runner may have been started with interrupts ignored, which its children would inherit.
QS = [
    sys.executable,
    "-c",
    "import signal; signal.signal(2, signal.default_int_handler); import quantscore_cli.__main__",
]
PLAN = """
[data]
load = "load.parquet"
[backtest]
first_origin = 2022-03-01
last_origin = 2022-03-12
horizon = "1d"
[arms.waiting]
model = "slow_model:Waiting"
"""
MODEL = """
import pathlib, time
import numpy as np

class Waiting:
    gives, gate = "quantiles", pathlib.Path(__file__).with_name("gate")

    def fit(self, training):
        self.levels = np.array(training.levels)
        self.gate.with_name("fitting").touch()
        while not self.gate.exists():
            time.sleep(0.02)

    def predict(self, inputs):
        return np.zeros((inputs.height, 1)) + self.levels
"""


def test_runs_into_one_folder_take_turns_and_an_interrupt_leaves_it_whole(saved, tmp_path):
    saved("load.parquet", tables()["load"])
    saved("slow_model.py", MODEL)
    command = [*QS, "backtest", saved("plan.toml", PLAN), "--output", tmp_path / "out"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as first:
        while not (tmp_path / "fitting").exists() and first.poll() is None:
            time.sleep(0.02)
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as second:
            said = second.stderr.readline()
            first.send_signal(signal.SIGINT)
            try:
                first.wait(30)
            finally:
                (tmp_path / "gate").touch()
            second.communicate()
        assert (first.returncode, first.stderr.read()) == (130, "Interrupted. No file was left half written.\n")
    assert "Another run is writing" in said
    assert second.returncode == 0
    assert pl.read_parquet(tmp_path / "out/waiting.parquet").height == 2 * 12 * 24


CELLS = st.sampled_from(
    [
        "",
        "1",
        "-2,5",
        "1e999",
        "nan",
        "a",
        '"',
        "2020-01-01",
        "2020-01-01 00:30",
        "31/02/2020",
        "2020-10-25T01:00+01:00",
        "é\0",
    ]
)
NAMES = st.sampled_from(
    [
        "substation",
        "origin",
        "valid_time",
        "time",
        "date",
        "actual",
        "q50",
        "q95",
        "capacity",
        "arm",
        "quantile",
        "value",
        "member",
        "lead_hours",
        "",
    ]
)


@settings(max_examples=150)
@given(
    st.lists(NAMES, max_size=3), st.lists(st.lists(CELLS, max_size=3), min_size=1, max_size=3), st.sampled_from(",;\t")
)
def test_any_text_is_read_or_refused(tmp_path_factory, names, rows, separator):
    path = tmp_path_factory.getbasetemp() / "generated.csv"
    lines = [
        ["valid_time", "actual", "q50", *names],
        *([f"2020-01-0{day + 1}", "1", "2", *row] for day, row in enumerate(rows)),
    ]
    path.write_text("\n".join(separator.join(line) for line in lines))
    for call in (qs.score, qs.check, qs.read_telemetry):
        try:
            assert repr(call(path))
        except qs.QuantscoreError as error:
            assert str(error)


@pytest.mark.parametrize("length", [0, 3, 500, -1])
@pytest.mark.parametrize("ending", ["parquet", "arrow"])
def test_a_file_that_is_cut_short_is_named(length, ending, saved):
    path = saved(f"arm.{ending}", forecast())
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(qs.DataError, match=f"arm.{ending}"):
        qs.score(path)


def test_a_name_that_another_thread_is_still_adding(monkeypatch):
    expected, names = qs.score(forecast()).table, pl.Categories.to_series
    monkeypatch.setattr(pl.Categories, "to_series", lambda self: names(self).extend_constant(None, 1))
    assert qs.score(forecast()).table.equals(expected)

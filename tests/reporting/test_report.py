import os
import re
import shlex
import shutil
import subprocess
from datetime import timedelta
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pytest import approx

import quantscore as qs
from made import LEVELS, forecast, row_scores, single
from quantscore.reporting.page import finding_of

SHAPE = {"origins": 100, "every": timedelta(2), "leads": range(3, 73, 3)}
HOSTILE = '<script>alert(1)</script> & "a" id="x"'
ARMS = {"old": forecast(0, shift=1.0, **SHAPE), HOSTILE: forecast(1, shift=0.5, **SHAPE), "new": forecast(2, **SHAPE)}


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    return tmp_path_factory.mktemp("page") / "report.html"


@pytest.fixture(scope="module")
def report(page):
    return qs.report(ARMS, output=page)


def embedded(chart):
    found = []
    for layer in getattr(chart, "layer", None) or ():
        found += embedded(layer)
    return found + (chart.data["values"] if isinstance(chart.data, dict) else [])


def test_it_opens_with_the_finding_and_agrees_with_score(report):
    gap = row_scores(ARMS[HOSTILE]).mean() - row_scores(ARMS["new"]).mean()
    assert report.page.opening.startswith(
        f"new is best, with a score of {row_scores(ARMS['new']).mean():.2f} points, {gap:#.3g} from the runner-up"
    )
    assert "That gap is clear" in report.page.opening
    assert "4,800 rows" in report.page.opening
    assert_frame_equal(report.result.table, qs.score(ARMS).table)


def test_every_chart_is_there_valid_and_holds_only_what_it_draws(report):
    expected = """leaderboard differences differences_by_substation by_lead difference_by_lead by_month
    difference_by_month
        by_hour_and_season difference_by_hour_and_season coverage tails width_by_lead parts_of_the_score
        without_each_month without_each_substation residual_against_variable coverage_against_variable
        typical_forecast best_forecast worst_forecast"""
    assert list(report.charts) == expected.split()
    for chart in report.charts.values():
        chart.to_dict(validate=True)
        assert 0 < len(embedded(chart)) <= 80


def test_the_charts_draw_the_right_numbers(report):
    frame = ARMS["new"].with_columns(loss=row_scores(ARMS["new"]), month=pl.col("valid_time").dt.strftime("%Y-%m"))
    drawn = {row["place"]: row["value"] for row in embedded(report.charts["by_month"]) if row["arm"] == "new"}
    assert drawn == approx(dict(frame.group_by("month").agg(pl.col("loss").mean()).rows()))
    coverage = [row["value"] for row in embedded(report.charts["coverage"]) if row.get("arm") == "new"]
    assert coverage[:5] == approx(
        [100 * ((frame["actual"] <= frame[name]).mean() - level) for name, level in LEVELS.items()]
    )
    scores = [
        float(re.search(r"scores ([\d.]+)", finding_of(report.charts[f"{kind}_forecast"]))[1])
        for kind in ("best", "typical", "worst")
    ]
    assert scores == sorted(set(scores))
    assert len(embedded(report.charts["worst_forecast"])) == 24


def test_the_page_is_self_contained_and_names_stay_text(report, page):
    class Reader(HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.append(tag)
            links.extend(value for name, value in attributes if name in ("src", "href", "xlink:href"))

        def handle_data(self, data):
            texts.append(data)

    tags, links, texts = [], [], []
    Reader().feed(page.read_text())
    assert ("script" not in tags, tags.count("svg")) == (True, len(report.charts))
    assert all(link.startswith(("#", "data:")) for link in links)
    assert texts.count(HOSTILE) > 3


@pytest.mark.skipif(not shutil.which("chromium"), reason="no browser on PATH")
def test_a_browser_opens_it_offline_without_a_console_message(report, page, tmp_path):
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
    ]
    flags += [
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--enable-logging=stderr",
        f"--user-data-dir={tmp_path}",
        "--dump-dom",
    ]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)

    def opened(path):
        return subprocess.run(
            [shutil.which("chromium"), *flags, path.as_uri()], capture_output=True, text=True, timeout=120, check=True
        )

    done, broken = opened(page), tmp_path / "broken.html"
    assert ("CONSOLE" not in done.stderr, done.stdout.count("<svg")) == (True, len(report.charts))
    broken.write_text('<svg><path d="M NaN"/></svg>')
    assert "CONSOLE" in opened(broken).stderr


def test_markdown_with_blend_weights_and_a_command_that_reproduces_it(command, saved, tmp_path):
    members = [saved(f"{name} arm.parquet", ARMS[name]) for name in ("old", "new")]
    qs.blend(members, output=tmp_path / "blends")
    target = tmp_path / "site" / "my page.md"
    assert (
        command(
            "report",
            *members,
            tmp_path / "blends/blend.parquet",
            "--output",
            target,
            "--where",
            "hour > 2",
            "--seed",
            3,
        ).exit_code
        == 0
    )
    text = target.read_text()
    figures = [
        target.with_name(name.replace("%20", " ")) for name in re.findall(r"^!\[.*\]\((.*)\)$", text, re.MULTILINE)
    ]
    assert target.with_name("my page_blend_weights_1.svg") in figures
    assert all(ElementTree.parse(figure).getroot().tag.endswith("svg") for figure in figures)
    target.unlink()
    assert command(*shlex.split(text.splitlines()[-1])[1:]).exit_code == 0
    assert target.read_text() == text


def test_many_arms_and_substations_show_the_best_and_the_extremes():
    many = [f"s{index}" for index in range(60)]
    charts = qs.report(
        {f"arm {seed}": forecast(seed, many, origins=12, every=timedelta(15), leads=(6, 30)) for seed in range(20)}
    ).charts
    assert len({row["label"] for row in embedded(charts["differences_by_substation"]) if "label" in row}) == 16
    assert sum(row.get("count", 0) for row in embedded(charts["spread_over_substations"])) == 60
    assert len({row["arm"] for row in embedded(charts["coverage"]) if "arm" in row}) == 6
    assert len(set(charts["leaderboard"].layer[0].encoding.color["scale"]["range"])) == 20


@pytest.mark.parametrize(
    ("arms", "options"),
    [
        (single(1.0, q90=2.0), {}),
        ({"a": single(np.arange(99.0), q50=5.0), "twin": single(np.arange(99.0), q50=5.0)}, {"block": "day"}),
        ({"a": forecast(0), "b": forecast(1)[9:]}, {"rows": "own", "block": "week"}),
        (
            {"a": forecast(0), "b": forecast(1).with_columns(temperature=0)},
            {"metric": "coverage_q05_q95", "by": "season"},
        ),
        (
            {"a": forecast(0), "b": forecast(1), "c": forecast(2)},
            {"metric": "skill", "contrast": "c - b", "against": "weekday", "pool": "substations"},
        ),
        (
            {"a": forecast(0), "b": forecast(1)},
            {"metric": "correlation", "against": "hour_band", "block": "2mo", "best": True, "influence": True},
        ),
    ],
    ids=["one row", "twins", "own rows", "other temperatures", "contrast", "by a name"],
)
def test_awkward_results_still_get_a_page(arms, options):
    page = qs.report(arms, **options).page
    assert "This rests on" in page.opening
    assert not re.search(r"\bNaN\b|\bNone\b|undefined", page.html())


def test_a_result_has_charts_and_displays_in_a_notebook():
    result = qs.score(ARMS, by="lead")
    assert {"leaderboard", "by_lead", "by_month", "without_each_month"} <= result.charts().keys()
    assert "<table>" in result._repr_html_()
    assert "<script>" not in result._repr_html_()

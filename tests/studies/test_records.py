"""Registrations and results: what is kept, and what is labelled."""

import json
import pickle
import re
import shutil
from pathlib import Path

import polars as pl
import pytest
from pytest import approx

import quantscore as qs
from made import value
from quantscore.studies.judging.earlier import Subject, read_earlier
from studied import findings_for, plan_for

FIXTURES = Path(__file__).parents[2] / "fixtures"
PLAN = """
[study]
question = "Is <b>new</b> better?"
resamples = 500
[arms]
old = { frame = "old.parquet" }
new = { frame = "new.parquet" }
[contrasts]
C1 = "new - old"
[predictions]
large = "C1.value < -1"
[decision]
supported = "C1.upper < -1"
otherwise = "not supported"
[[figures]]
chart = "contrasts"
"""


@pytest.fixture
def plan(tmp_path, saved):
    plan_for(tmp_path)
    return saved("plan.toml", PLAN)


def edit(plan, old, new):
    plan.write_text(plan.read_text().replace(old, new))


def test_wording_and_added_contrasts_leave_the_verdict_planned(plan, tmp_path):
    assert findings_for(plan, tmp_path).post_hoc
    qs.register_study(plan)
    edit(plan, 'C1 = "new - old"', 'C2 = "old - new"\nC1 = { of = "new - old", says = "The gain" }  # a remark')
    found = findings_for(plan, tmp_path)
    assert not found.post_hoc
    assert [change.key for change in found.standing.changes] == ["contrasts.C2"]
    assert found.is_post_hoc(["C2"])


def test_a_changed_rule_is_post_hoc_and_the_registered_one_is_still_judged(plan, tmp_path):
    qs.register_study(plan)
    before = plan.with_name("plan.registration.json").read_bytes()
    edit(plan, "< -1", "< 0")
    result = pickle.loads(pickle.dumps(qs.study(plan)))  # as from a worker process
    assert result.page.opening.startswith("Verdict: supported (post hoc).")
    assert "as registered, the verdict is not supported" in result.page.opening
    assert [(one["held"], one["standing"]) for one in result.record["predictions"]] == [
        (False, "as registered"),
        (True, "post hoc"),
    ]
    with pytest.raises(qs.UsageError, match="never replaced"):
        qs.register_study(plan)
    assert plan.with_name("plan.registration.json").read_bytes() == before


def test_a_changed_arm_or_an_edited_registration_is_post_hoc(plan, tmp_path):
    qs.register_study(plan)
    edit(plan, '"new.parquet"', '"old.parquet"')
    assert findings_for(plan, tmp_path).post_hoc
    edit(plan.with_name("plan.registration.json"), '"new.parquet"', '"old.parquet"')
    assert "edited" in findings_for(plan, tmp_path).standing.void


@pytest.mark.parametrize(("name", "rows", "late"), [("other", 96, False), ("newer", 96, True), ("other", 90, True)])
def test_an_added_arm_counts_if_a_pattern_takes_it_in_or_it_costs_rows(name, rows, late, plan, tmp_path):
    edit(plan, '"new - old"', '"new* - old"')
    plan.write_text(re.sub(r'"(C1\..*)"', r'"ANY(\1)"', plan.read_text()))
    qs.register_study(plan)
    pl.read_parquet(tmp_path / "new.parquet").head(rows).write_parquet(tmp_path / "added.parquet")
    edit(plan, "[contrasts]", f'{name} = {{ frame = "added.parquet" }}\n[contrasts]')
    assert findings_for(plan, tmp_path).post_hoc == late


def test_what_a_run_writes_and_keeps(plan, tmp_path, command):
    out = tmp_path / "out"
    edit(plan, "[[figures]]", '[controls]\nsham = { placebo = "new - old", within = 0.1 }\n[[figures]]')
    done = command("study", "run", plan, "--output", out)
    assert "The control sham failed" in " ".join(done.stdout.split())
    first = (out / "result.json").read_bytes()
    assert json.loads(first)["verdict"] == "not supported"
    assert "<b>" not in (out / "result.html").read_text()
    assert "(result_1_contrasts.svg)" in (out / "result.md").read_text()
    assert value(qs.score(out / "totals.parquet"), arm="old") == approx(2)
    assert value(qs.score(out / "totals/C1.parquet", baseline="old"), arm="new", baseline="old") == approx(
        -0.5, abs=0.01
    )
    qs.study(plan, out)
    assert not (out / "earlier").exists()

    assert "after its first result" in command("study", "register", plan).stderr
    edit(plan, "< -1", "< 0")
    assert qs.study(plan, out).post_hoc
    assert (out / "earlier/1/result.json").read_bytes() == first
    edit(plan, "resamples", 'earlier = "out/result.json"\nresamples')
    with pytest.raises(qs.UsageError, match="one of the inputs"):
        qs.study(plan, out)


def test_a_new_plan_never_replaces_a_file(plan):
    with pytest.raises(qs.UsageError, match="exists"):
        qs.new_study(plan)
    assert plan.read_text() == PLAN


def test_format_1_still_opens(tmp_path):
    for name in ("study_format_1.toml", "study_format_1.registration.json", "forecast.csv"):
        shutil.copy(FIXTURES / name, tmp_path)
    found = findings_for(tmp_path / "study_format_1.toml", tmp_path)
    assert (found.post_hoc, found.standing.changes) == (False, ())
    stored = read_earlier(FIXTURES / "study_result_format_1.json")[Subject("forecast", "coverage_q05_q95")]
    assert stored.value == approx(found.tables["covers"]["value"].item())


@pytest.mark.parametrize(("text", "cause"), [("{", "is damaged"), ('{"format_version": 2}', "later release")])
def test_a_registration_that_cannot_be_read(text, cause, plan, saved):
    saved("plan.registration.json", text)
    with pytest.raises(qs.DataError, match=cause):
        qs.study(plan)

"""Each trigger, where it fires and where it does not."""

import numpy as np
import pytest

import network
import quantscore as qs
from quantscore.studies.judging.earlier import read_earlier
from quantscore.studies.writing.caveats import caveats
from studied import MONTHS, WOBBLE, findings_for, frame, plan_for, triggers_for

FLAT = np.full((2, MONTHS), 2.0)
SOUND = {
    "controls": {"stored": {"reproduce": "old", "stored": 2.004, "within": 0.005}},
    "predictions": {"gain": "C1.value < -0.4"},
    "decision": {"supported": "C1.upper < -0.1"},
}


def test_a_sound_study_fires_nothing(tmp_path):
    triggers = triggers_for(plan_for(tmp_path, **SOUND), tmp_path)
    assert len(triggers) == 9
    assert not any(one.fired for one in triggers.values())


@pytest.mark.parametrize(
    ("trigger", "change", "finding"),
    [
        ("control_failed", {"controls": {"stored": {"reproduce": "old", "stored": 2.1, "within": 0.05}}}, "stored"),
        ("control_failed", {"controls": {"sham": {"placebo": "new - old", "within": 0.1}}}, "sham"),
        ("control_failed", {"controls": {"known": {"known_answer": "C1.value < -1"}}}, "known"),
        ("prediction_failed", {"predictions": {"large": "C1.value < -1"}}, "large"),
        (
            "opposite_ways",
            {"arms": {"old": frame(FLAT), "new": frame(FLAT + 0.1, spread=1.5)}},
            "+0.100 in mae",
        ),
        ("fragile", {"arms": {"old": FLAT, "new": FLAT - 0.01 - (np.arange(MONTHS) == 4)}}, "without 2020-05"),
        (
            "fragile",
            {"arms": {"old": FLAT, "new": np.array([[1], [2.2]]) + WOBBLE}},
            "without s0, the verdict is refuted",
        ),
        ("unreplicated", {"study": {"later_work_rests_on_this": True}}, "the plan says so"),
        ("unresolvable_bound", {"decision": {"supported": "C1.upper < 0.0001"}}, "C1 is held to 0.0001"),
        ("few_days", {"contrasts": {"C1": "new - old", "C2": {"of": "new - old", "by": "season"}}}, "rests on 12 days"),
    ],
)
def test_it_fires(trigger, change, finding, tmp_path):
    found = triggers_for(plan_for(tmp_path, **change), tmp_path)[trigger]
    assert found.fired
    assert finding in found.finding


@pytest.mark.parametrize(("noise", "fired"), [(1, False), (5, True), (0.2, True)])
def test_widths_against_an_earlier_result(noise, fired, tmp_path):
    qs.score({"old": frame(FLAT), "new": frame(FLAT - 0.5 + noise * WOBBLE)}, output=tmp_path / "earlier.json")
    plan = plan_for(tmp_path, {"old": FLAT, "new": FLAT - 0.5 + WOBBLE})
    found = triggers_for(plan, tmp_path, read_earlier(tmp_path / "earlier.json"))["width_changed"]
    assert found.fired == fired
    assert fired or found.finding == "1 interval in common with it"


def rivals(tmp_path, arms):
    plan = network.plan(tmp_path, arms, network.tables(substations=1), days=6, backtest={"horizon": "24h"})
    plan |= {"study": {"question": "?", "resamples": 100}, "contrasts": {"C1": "new - old"}}
    return triggers_for(plan | {"decision": {"supported": "C1.value < 0"}}, tmp_path)["worse_than_its_part"]


def test_a_blend_that_is_worse_than_a_member_that_is_no_arm(tmp_path):
    members = ["old", {"name": "sound", "model": "manual_heuristic"}]
    found = rivals(tmp_path, {"old": {"model": "toy_models:Thermometer"}, "new": {"blend": members}})
    assert found.fired
    assert "more than new__only=sound" in found.finding
    assert "more than old" not in found.finding


@pytest.mark.parametrize("harmful", [False, True])
def test_an_arm_against_a_copy_with_fewer_inputs(harmful, tmp_path):
    arm = {"model": "toy_models:Swayed", "settings": {"by_weather": 5 if harmful else 0}}
    found = rivals(tmp_path, {"new": arm, "old": {"like": "new", "without": ["weather"]}})
    assert found.fired == harmful
    assert found.finding.endswith("more than old" if harmful else "1 such pair compared")


def test_an_edge_of_the_grid_and_shared_days_are_said(tmp_path):
    periods = {"tune": {"from": "2020-01-01", "to": "2020-06-02"}, "score": {"from": "2020-06-01", "to": "2020-12-31"}}
    for best, said in ((30, True), (10, False)):
        arms = {"old": FLAT} | {f"new__m={m}": FLAT - (m == best) for m in (3, 10, 30)}
        plan = plan_for(tmp_path, arms, periods=periods, tuning={"new": {"period": "tune"}})
        text = " ".join(caveats(findings_for(plan, tmp_path)))
        assert ("grid's edge" in text) == said
        assert "tune and score share 2 days" in text

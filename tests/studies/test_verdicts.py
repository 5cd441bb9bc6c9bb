import numpy as np
import polars as pl
import pytest
from pytest import approx
from scipy.signal import lfilter

import network
import quantscore as qs
from quantscore.studies.judging.verdict import decide
from quantscore.studies.measuring.contrasts import levels_for, measure
from studied import MONTHS, WOBBLE, evidence_for, findings_for, plan_for

WORLDS = 200


def share_supported(folder, candidates, effect, worlds=WORLDS):
    """Each substation is a world of 24 months, in which every arm has good and bad spells of its own."""
    noise = lfilter([1], [1, -0.4], np.random.default_rng(candidates).normal(0, 0.1, (1 + candidates, worlds, 24)))
    arms = {"old": 2 + noise[0]} | {f"new{index}": 2 - effect + own for index, own in enumerate(noise[1:])}
    plan = plan_for(folder, arms, contrasts={"C1": "new - old" if candidates > 1 else "new0 - old"})
    whole = evidence_for(plan | ({"tuning": {"new": {"among": "new*"}}} if candidates > 1 else {}), folder)
    design, level, verdicts = whole.design, levels_for(whole)["C1"], []
    for world in range(worlds):
        found = measure(
            whole.keeping(pl.col("substation") == f"s{world}"), design.estimates["C1"], level, ["lower", "upper"]
        )
        verdicts.append(decide(design.outcomes, "inconclusive", {"C1": found.for_rules}).verdict)
    return verdicts.count("supported") / worlds


@pytest.mark.parametrize("candidates", [1, 8])
def test_without_an_effect_at_most_one_world_in_twenty_is_supported(candidates, tmp_path):
    assert share_supported(tmp_path, candidates, 0) <= 0.05


@pytest.mark.parametrize("candidates", [1, 8])
def test_a_planted_effect_is_supported(candidates, tmp_path):
    assert share_supported(tmp_path, candidates, 0.4, worlds=20) == 1


def on_the_network(tmp_path, arms, **sections):
    plan = network.plan(tmp_path, arms, days=24, backtest={"horizon": "24h"})
    about = {"question": "Is it better?", "block": "day", "resamples": 500}
    return (
        plan | {"study": about, "contrasts": {"C1": "new - old"}, "decision": {"supported": "C1.upper < 0"}} | sections
    )


def test_on_the_simulated_network_a_plain_gain_is_supported_and_nothing_leaks(tmp_path):
    arms = {"old": {"model": "toy_models:Thermometer"}, "new": {"model": "manual_heuristic"}}
    found = findings_for(
        on_the_network(tmp_path, arms, controls={"again": {"reproduce": "new", "within": 0}}), tmp_path
    )
    assert found.verdict == "supported"
    assert [(one.kind, one.passed) for one in found.controls] == [("leakage", True), ("reproduction", True)]


@pytest.mark.parametrize("model", ["Peeker", "Reader"])
def test_a_model_that_peeks_makes_the_study_invalid(model, tmp_path):
    settings = {"path": str(tmp_path / "load.parquet")} if model == "Reader" else {}
    arms = {"old": {"model": "manual_heuristic"}, "new": {"model": f"toy_models:{model}", "settings": settings}}
    result = qs.study(on_the_network(tmp_path, arms, figures=[{"chart": "contrasts"}]))
    assert (result.verdict, result.record["failed_controls"]) == ("invalid", ["leakage"])
    assert "new can see the future" in result.page.opening


def test_the_first_condition_that_holds_decides(tmp_path):
    conditions = {"supported": "C1.value <= -1", "small_gain": "C1.upper < 0", "partly_supported": "C1.value < 0"}
    found = findings_for(plan_for(tmp_path, decision=conditions | {"stop": "C1.value > -0.6"}), tmp_path)
    assert (found.verdict, found.stop) == ("small gain", True)
    assert found.tables["C1"]["value"].item() == approx(-0.5 + WOBBLE.mean() / 4)


def test_a_condition_that_cannot_be_judged_is_not_passed_over(tmp_path):
    contrasts = {"C1": "new - old", "empty": {"of": "new - old", "rows": "hour = 13"}}
    decision = {"supported": "empty.upper < 0", "refuted": "C1.value < 0"}
    assert findings_for(plan_for(tmp_path, contrasts=contrasts, decision=decision), tmp_path).verdict == "inconclusive"


def test_a_cross_fit_gives_each_month_the_choice_of_the_others(tmp_path):
    odd = np.arange(MONTHS) % 2 == 0
    arms = {"old": np.full(MONTHS, 2.0), "a": np.where(odd, 1.0, 3.0), "b": np.where(odd, 4.0, 2.0)}
    found = findings_for(plan_for(tmp_path, arms, tuning={"new": {"among": ["a", "b"]}}), tmp_path)
    assert found.evidence.chosen("new").arms == ("a", "b")
    assert found.tables["C1"]["value"].item() == approx((3 + 4) / 2 - 2)


def test_an_arm_is_tuned_on_one_period_and_scored_on_another(tmp_path):
    early = np.arange(MONTHS) < 6
    arms = {"old": np.full(MONTHS, 2.0), "a": np.where(early, 1.0, 3.0), "b": np.where(early, 1.5, 0.5)}
    periods = {"tune": {"from": "2020-01-01", "to": "2020-06-30"}, "score": {"from": "2020-07-01", "to": "2020-12-31"}}
    plan = plan_for(tmp_path, arms, periods=periods, tuning={"new": {"among": ["a", "b"], "period": "tune"}})
    assert findings_for(plan, tmp_path).tables["C1"]["value"].item() == approx(1)


def test_comparisons_that_decide_together_share_the_level(tmp_path):
    arms = {"old": np.full(MONTHS, 2.0)} | {f"new{index}": 1 + index * WOBBLE for index in range(3)}
    plan = plan_for(tmp_path, arms, contrasts={"C1": "new* - old"}, decision={"supported": "ANY(C1.upper < 0)"})
    assert findings_for(plan, tmp_path).measured["C1"].level == approx(100 - 5 / 3)


def test_nothing_is_scored_from_the_holdout_on(tmp_path):
    arms = {"old": np.full(MONTHS, 2.0), "new": np.where(np.arange(MONTHS) < 8, 1.0, 99.0)}
    row = findings_for(plan_for(tmp_path, arms, {"holdout": "2020-09-01"}), tmp_path).tables["C1"].row(0, named=True)
    assert (row["value"], row["blocks"]) == (approx(-1), 8)


def test_a_backtest_leaves_no_actual_from_the_holdout_in_its_frames(tmp_path):
    plan = on_the_network(tmp_path, {"old": {"model": "manual_heuristic"}, "new": {"like": "old"}})
    plan["study"]["holdout"] = "2022-03-10"
    frame = pl.read_parquet(qs.backtest(plan, tmp_path / "out").frames["old"]).drop_nulls("actual")
    assert f"{frame['valid_time'].max():%m-%d %H}" == "03-09 23"

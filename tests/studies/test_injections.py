import numpy as np
import polars as pl
import pytest
from pytest import approx

import network
import quantscore as qs
from quantscore.simulation.injections import draw_episodes, injected
from quantscore.studies.measuring.worlds import episodes_of, injected_frames
from studied import evidence_for, findings_for

LEVEL = {"stage": "kalman_level", "gain": 0.01}
ARMS = {
    "slow": {"model": "climatology", "refit": "never", "stages": [LEVEL]},
    "fast": {"like": "slow", "grid": {"kalman_level.gain": [0.02, 0.5]}},
}


def plan(folder, arms=ARMS, **sections):
    offsets = {"sizes": [0.3, 0.6], "lengths": ["60h"], "episodes": 4, "gap": "3d", "quiet_days": 10}
    base = network.plan(folder, arms, network.tables(substations=1), days=30, backtest={"every": "6h", "horizon": "6h"})
    return (
        base
        | {
            "study": {"question": "?", "resamples": 200},
            "injections": {"offsets": offsets},
            "contrasts": {"C1": {"recovery": "slow"}},
            "decision": {"supported": "C1.value >= 0.5"},
        }
        | sections
    )


def test_episodes_have_their_size_and_keep_their_distance():
    load, days = np.repeat(np.arange(1.0, 61), 24), np.arange(60 * 24) // 24
    episodes = draw_episodes(load, days, range(240, 1400), [(0.1, 8), (0.2, 36)] * 10, 5 * 24, [0])
    assert len(episodes) == 20
    assert {np.sign(one.amount) for one in episodes} == {-1, 1}
    for one in episodes:
        change = injected(load, [one]) - load
        assert np.flatnonzero(change).tolist() == list(range(one.onset, one.onset + one.periods))
        assert abs(change[one.onset]) == approx(one.size * (1 + one.onset // 24))
        assert not any(
            0 < other.onset - one.onset < one.periods + 120 for other in episodes if other.world == one.world
        )


def test_recovery_harm_and_a_choice_on_other_sizes(tmp_path):
    contrasts = {
        "C1": {"recovery": "fast", "rows": "read = 'own'"},
        "none": {"recovery": "slow"},
        "harm": {"harm": "fast"},
        "by_length": {"recovery": "slow", "rows": "read = 'own' AND size > 0.5", "by": "size"},
    }
    found = findings_for(plan(tmp_path, contrasts=contrasts, tuning={"fast": {"sizes": [0.3]}}), tmp_path)
    assert found.evidence.chosen("fast").arms == ("fast__gain=0.5",)
    assert found.verdict == "supported"
    assert found.tables["C1"]["blocks"].item() == 4
    assert found.tables["none"]["value"].item() == 0
    assert found.tables["harm"]["days"].item() == 10
    assert found.tables["by_length"]["value"].is_null().to_list() == [True, False]


@pytest.mark.parametrize("kind", ["offset", "step"])
def test_a_world_is_a_whole_backtest_of_the_altered_load(kind, tmp_path):
    arms = {"slow": {"model": "toy_models:Greedy", "refit": "1w", "stages": [LEVEL]}}
    own = plan(tmp_path, arms)
    own["injections"]["offsets"] |= {"kind": kind, "episodes": 1}
    sources = evidence_for(own, tmp_path).sources
    world, site = next(injected_frames(sources, "offsets", ["slow"], []))["slow"], sources.data.site("substation_01")
    episodes = [one for one in episodes_of(sources, "offsets")["substation_01"] if one.world == 0]
    load = pl.DataFrame({"substation": "substation_01", "time": site.times, "load": injected(site.load, episodes)})
    load.with_columns(pl.col("time").cast(pl.Datetime("us", "UTC"))).write_parquet(tmp_path / "load.parquet")
    whole = pl.read_parquet(qs.backtest(own, tmp_path / "whole").frames["slow"])
    both = world.join(whole, on=["origin", "valid_time"])
    assert both.height == world.height >= 60
    assert both["q50"].to_list() == approx(both["q50_right"].to_list())

    onset = pl.col("valid_time") - pl.duration(hours="hours_since_onset")
    seen = world.select("read", some=pl.col("origin") >= onset + pl.duration(minutes=60 + 210))
    assert (seen["read"] != "none").to_list() == seen["some"].to_list()
    assert (world.filter(read="own")["hours_since_onset"] > 4).all()

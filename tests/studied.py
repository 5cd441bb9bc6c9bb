"""Studies of small stored frames whose errors are set by hand."""

from datetime import UTC, datetime

import numpy as np
import polars as pl

from quantscore.backtesting.cache import Cache
from quantscore.studies.judging.audit import audit
from quantscore.studies.judging.controls import stored_scores
from quantscore.studies.judging.findings import find
from quantscore.studies.measuring.evidence import Evidence
from quantscore.studies.measuring.sources import Sources
from quantscore.studies.planning.design import Design
from quantscore.studies.planning.exhibits import exhibits_of, injected_arms
from quantscore.studies.planning.plan import read_plan
from quantscore.studies.planning.registration import standing

MONTHS, DAYS = 12, 4
WOBBLE = np.sin(np.arange(MONTHS) * 2.4) * 0.01


def frame(errors, spread=0.0):
    """`errors` is substations × months, or one substation's months. Without a spread, they are the scores."""
    errors = np.atleast_2d(errors)
    place, month, day = np.indices((*errors.shape, DAYS)).reshape(3, -1)
    times = pl.Series(
        [
            datetime(2020 + one // 12, one % 12 + 1, 1 + own, tzinfo=UTC)
            for one in range(errors.shape[1])
            for own in range(DAYS)
        ]
    )
    median = errors[place, month].astype(float)
    quantiles = {"q25": median - spread, "q50": median, "q75": median + spread}
    return pl.DataFrame(
        {
            "substation": np.char.add("s", place.astype(str)),
            "valid_time": times.gather(month * DAYS + day),
            **quantiles,
            "actual": 0.0,
        }
    )


def plan_for(folder, arms=None, study=None, **sections):
    arms = {"old": np.full((2, MONTHS), 2.0), "new": [1.5 + WOBBLE, 1.5 - WOBBLE / 2]} if arms is None else arms
    for name, errors in arms.items():
        (errors if isinstance(errors, pl.DataFrame) else frame(errors)).write_parquet(folder / f"{name}.parquet")
    return {
        "study": {"question": "Is new better?", "resamples": 500} | (study or {}),
        "arms": {name: {"frame": str(folder / f"{name}.parquet")} for name in arms},
        "contrasts": {"C1": "new - old"},
        "decision": {"supported": "C1.upper < 0", "refuted": "C1.lower > 0"},
    } | sections


def evidence_for(plan, folder):
    design = Design(read_plan(plan))
    sources = Sources(design, Cache(folder / "cache"))
    sources.make(folder / "frames")
    return Evidence(sources, injected_arms(design, exhibits_of(design)))


def findings_for(plan, folder):
    """A study without its page."""
    evidence = evidence_for(plan, folder)
    return find(evidence, standing(evidence.design.file), stored_scores(evidence.design))


def triggers_for(plan, folder, earlier=None):
    return {one.name: one for one in audit(findings_for(plan, folder), earlier)}

import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import network
import quantscore as qs
from quantscore.backtesting.plan import Backtest, Data
from quantscore.studies.planning import plan as sections
from quantscore.studies.planning.design import Design
from quantscore.studies.planning.exhibits import CHARTS, exhibits_of
from quantscore.studies.planning.rules import Shape, parse_rule

ROOT = Path(__file__).parents[2]
EXAMPLES = sorted((ROOT / "examples").glob("*.toml"))
SPY = {"model": "toy_models:Spy"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"contrasts": {"C1": "nwe - old"}}, r"contrasts\.C1: There is no arm 'nwe'\. Did you mean 'new'"),
        ({"contrasts": {"C1": {"of": "new - old", "metrc": "mae"}}}, r"contrasts\.C1\.metrc: unknown key.*'metric'"),
        ({"contrasts": {"C1": {"of": "new - old", "metric": "crsp"}}}, r"contrasts\.C1: There is no metric"),
        ({"contrasts": {"C1": {"of": "new - old", "rows": "temprature < 2"}}}, r"contrasts\.C1: .*'temperature'"),
        ({"contrasts": {"C1": {"of": "new - old", "rows": "substation IN ('substation_01', 'x')"}}}, "substation 'x'"),
        ({"decision": {"supported": "C2.upper < 0"}}, r"decision\.supported: There is no contrast 'C2'"),
        ({"decision": {"supported": "C1.top < 0"}}, "C1 has no 'top'"),
        ({"decision": {"supported": "C1.upper < AND"}}, r"decision\.supported: "),
        ({"decision": {"supported": "-1 < C1.value < 1"}}, "chains two comparisons"),
        ({"decision": {"supported": "__import__('os').getpid() > C1.value"}}, r"decision\.supported: "),
        ({"contrasts": {"C1": {"of": "new - old", "by": "lead"}}}, r"Put ANY\(...\) or ALL"),
        ({"arms": {"old": {"like": "new"}, "new": {"like": "old"}}}, r"arms\.new\.like: .*old -> new -> old"),
        ({"tuning": {"best": {"among": ["old", "new"], "metric": "bias"}}}, r"tuning\.best: bias is not a loss"),
        ({"tables": [{"arms": "older"}]}, r"tables\.0: There is no arm"),
        ({"figures": [{"chart": "pie"}]}, r"figures\.0: There is no chart"),
    ],
)
def test_a_mistake_is_reported_with_its_place_before_any_fit(change, message, tmp_path):
    from toy_models import SEEN

    plan = network.plan(tmp_path, {"old": SPY, "new": SPY}) | {"study": {"question": "?"}}
    SEEN.clear()
    with pytest.raises(qs.UsageError, match=message):
        qs.study(plan | {"contrasts": {"C1": "new - old"}, "decision": {"supported": "C1.upper < 0"}} | change)
    assert not SEEN


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_the_examples_are_sound_plans(example):
    design = Design(sections.read_plan(example))
    assert 2 <= len(exhibits_of(design).figures) <= 4
    assert design.plan.data.simulate


def test_the_reference_names_every_key():
    words = set(re.findall(r"\w+", " ".join(re.findall("`[^`]+`", (ROOT / "docs/plans.md").read_text()))))
    models = [one for one in vars(sections).values() if isinstance(one, type) and issubclass(one, sections.Section)]
    keys = {field.alias or name for model in (*models, Data, Backtest) for name, field in model.model_fields.items()}
    assert not (keys | set(CHARTS)) - words


WORDS = st.sampled_from(
    ["C1.value", "C1.upper", "ANY(", "ALL(", "(", ")", "<", ">=", "AND", "NOT", "0", "-", "'", "*", ",", "NULL", "\0"]
)
VALUES = st.recursive(
    st.one_of(
        st.booleans(),
        st.integers(-2, 10**20),
        st.floats(),
        st.dates(),
        st.text(max_size=6),
        st.sampled_from(["*", "equal", "1d", "equal - window", ""]),
    ),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["of", "like", "stage", "grid", "x"]), inner, max_size=2)
    ),
    max_leaves=4,
)


@settings(max_examples=150)
@given(st.lists(WORDS, max_size=8).map(" ".join))
def test_any_rule_is_parsed_or_refused(text):
    try:
        assert parse_rule(text, {"C1": Shape(("value", "upper"), ())}).reads
    except qs.UsageError as error:
        assert "Write a condition" in str(error)


def places(node):
    for key, value in node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ():
        yield node, key
        yield from places(value)


@settings(max_examples=150)
@given(st.sampled_from(EXAMPLES), st.integers(0, 10**6), VALUES)
def test_any_value_in_any_place_of_a_plan_is_taken_or_refused(example, where, value):
    document = sections.read_plan(example).document
    node, key = (every := list(places(document)))[where % len(every)]
    node[key] = value
    try:
        assert exhibits_of(Design(sections.read_plan(document))).tables
    except qs.UsageError as error:
        assert str(error).rstrip("\"')").endswith((".", "?", "-"))

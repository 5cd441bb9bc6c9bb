import io
import json

import polars as pl
from markdown_it import MarkdownIt
from polars.testing import assert_frame_equal

import quantscore as qs
from made import forecast

ARMS = {"old": forecast(0, shift=1.0), "new": forecast(1), "twin": forecast(0, shift=1.0)}


def test_the_table_ranks_marks_and_fits():
    text = str(qs.score(ARMS | {"a name that is much too long to share a line with its numbers": forecast(2, shift=3)}))
    lines = text.splitlines()
    assert max(map(len, lines)) <= 80
    for fact in (
        "points",
        "equal weights",
        "600 rows",
        "6 months",
        "20,000 resamples",
        "seed 0",
        "much too long to share a line with its numbers",
    ):
        assert fact in text
    new, old, twin = lines[7:10]
    assert (new.split()[0], "*" in new, "baseline" in old, "*" in twin) == ("new", True, True, False)


def test_csv_and_json_are_the_tidy_table_at_full_precision():
    result = qs.score(ARMS, by="lead")
    assert result.table.columns == [
        "arm",
        "baseline",
        "lead",
        "metric",
        "value",
        "lower",
        "upper",
        "rows",
        "blocks",
        "days",
    ]
    assert_frame_equal(pl.read_csv(io.StringIO(result.render("csv"))), result.table, check_exact=True)
    document = json.loads(result.render("json"))
    assert document["results"] == result.table.to_dicts()
    assert (document["settings"]["weights"], document["checks"]["arms"]["new"]["scored"]) == ("equal", 600)


def test_names_stay_text():
    names = ["=1+1", "[bold]a|b[/bold]", "<b>*x*</b> _y_", "red\x1b[31m"]
    result = qs.score(dict.fromkeys(names, ARMS["new"]), metric="bias")
    assert pl.read_csv(io.StringIO(result.render("csv")))["arm"][0] == "'=1+1"
    assert all(name in str(result) for name in names[:3])
    assert "\x1b" not in str(result)
    page = MarkdownIt().enable("table").render(result.render("markdown"))
    assert ">[bold]a|b[/bold]</td>" in page
    assert ">&lt;b&gt;*x*&lt;/b&gt; _y_</td>" in page

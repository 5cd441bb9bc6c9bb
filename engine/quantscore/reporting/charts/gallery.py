"""All the charts that a set of totals can give, by section."""

from collections.abc import Iterable

from quantscore.reporting.charts import calibration, comparison, slices
from quantscore.reporting.charts.style import Chart
from quantscore.reporting.charts.view import View

Sections = dict[str, dict[str, Chart]]


def drawn(charts: Iterable[tuple[str, Chart]]) -> dict[str, Chart]:
    return {name: chart for name, chart in charts if chart is not None}


def sections(view: View) -> Sections:
    return {
        "Which is best": drawn(comparison.charts(view)),
        "Where it wins and loses": drawn(slices.charts(view)),
        "Calibration": drawn(calibration.charts(view)),
        "What the difference rests on": drawn(comparison.influence_charts(view)),
    }

"""The plain sentences that open a page."""

from dataclasses import replace

from quantscore.errors import counted
from quantscore.inference.influence import fragile, influence
from quantscore.reporting.charts.style import rounded
from quantscore.reporting.charts.view import View, differences, values
from quantscore.reporting.score_tables import fragile_line


def take_home(view: View) -> str:
    """Which arm is best, by how much, how sure that is, and what it rests on."""
    question, ranked, metric = view.question, view.arms.ranked, view.metric
    own = values(view.pooled).filter(arm=view.best).row(0, named=True)
    level, unit = f"{question.options.level:g}% interval", f" {view.unit}" if view.unit else ""
    substations = question.totals.table.filter(arm=view.best)["substation"].n_unique()
    basis = (
        f"This rests on {counted(own['rows'], 'row')} from {counted(own['days'], 'day')} at "
        f"{counted(substations, 'substation')}"
    )
    basis += (
        ", with observed weather standing in for a forecast." if question.totals.checks.get("perfect_weather") else "."
    )
    if own["value"] is None:
        return f"The {metric.name} is not defined on these rows. {basis}"
    figure = f"{metric.name} of {rounded(own['value'])}{unit}"
    if len(ranked) == 1:
        interval = "" if own["lower"] is None else f" ({level} {rounded(own['lower'])} to {rounded(own['upper'])})"
        return f"{view.best} has a {figure}{interval}. {basis}"
    if not question.paired:
        return (
            f"{view.best} ranks first, with a {figure}, but the arms were scored on different rows and cannot be "
            f"compared. {basis}"
        )
    pair = view.best, ranked[1]
    gap = differences(view.ask(intervals=True, pairs=[pair])).row(0, named=True)
    if not gap["value"]:
        return f"{view.best} and {ranked[1]} tie for first, with a {figure}. {basis}"
    lead = (
        f"{view.best} {'is best' if metric.best is not None else 'is lowest'}, with a {figure}, "
        f"{rounded(abs(gap['value']))} from the runner-up, {ranked[1]}"
    )
    if gap["lower"] is None:
        return f"{lead}. There are too few blocks to say how sure that is. {basis}"
    low, high = sorted(bound if gap["value"] > 0 else -bound for bound in (gap["lower"], gap["upper"]))
    sure = f"That gap {'is clear' if low > 0 else 'may be chance'}: its {level} is {rounded(low)} to {rounded(high)}."
    weak = fragile(influence(replace(question, pairs=[pair]), ()))
    return " ".join([f"{lead}.", sure, basis, *([fragile_line(question, weak)] if weak.height else [])])

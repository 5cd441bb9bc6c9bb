"""The commands."""

from typing import Any

import click

import quantscore as qs
from quantscore.options import CHECK_OPTIONS, SCORE_OPTIONS, Printing, take
from quantscore_cli.flags import Group, with_flags
from quantscore_cli.terminal import say, session, show


@click.group(cls=Group, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(qs.__version__, message="quantscore %(version)s")
def app() -> None:
    """Judge probabilistic forecasts of electricity demand. Start with `qs demo`."""


frames_argument = click.argument("frames", nargs=-1, metavar="FRAME...")


@with_flags(*SCORE_OPTIONS)
@app.command()
@frames_argument
def score(frames: tuple[str, ...], **options: Any) -> None:
    """Score forecasts and compare them, with intervals. Each file or folder is one arm.

    \b
    Examples:
      qs score frames/*.parquet
      qs score old.csv new.csv --actuals load.csv --capacity p99 --by lead
      qs score frames/*.parquet --contrast 'new - old' --influence
      qs score new.parquet --metric coverage_q95 --block day \\
          --where "hour >= 18 AND temperature < 2"
    """
    with session():
        result, printing = qs.score(*frames, **options), take(Printing, options)
        text = "" if printing.output else result.render(printing.chosen_format)
    show(text)
    for note in result.notes:
        say(note)


@with_flags(*CHECK_OPTIONS)
@app.command()
@frames_argument
def check(frames: tuple[str, ...], **options: Any) -> None:
    """Take a first look at forecasts or actuals, and list every fault. Exits with 1 if there is any.

    \b
    Examples:
      qs check frames/*.parquet
      qs check forecast.csv --actuals load.csv --timezone Europe/London
      qs check --actuals telemetry.csv --column actual=MW
    """
    with session():
        inspection, printing = qs.check(*frames, **options), take(Printing, options)
        text = "" if printing.output else inspection.render(printing.chosen_format)
    show(text)
    if not inspection.ok:
        say(f"Faults in: {', '.join(dict.fromkeys(fault.file or 'the columns' for fault in inspection.faults))}.")
        raise SystemExit(1)


@app.command()
@click.option("--seed", type=click.IntRange(0), default=0, help="The seed of the made-up network.")
def demo(seed: int) -> None:
    """Score a few made-up forecasts."""
    with session():
        result = qs.demo(seed)
    show(result.render())

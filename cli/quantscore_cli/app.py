"""The commands."""

import shlex
from pathlib import Path
from typing import Any

import click

import quantscore as qs
from quantscore.options import (
    BLEND_OPTIONS,
    CHECK_OPTIONS,
    REPORT_OPTIONS,
    SCORE_OPTIONS,
    Printing,
    Running,
    Simulating,
    take,
)
from quantscore.reporting.layout import printable
from quantscore_cli.flags import Group, with_flags
from quantscore_cli.terminal import say, session, show


@click.group(cls=Group, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(qs.__version__, message="quantscore %(version)s")
def app() -> None:
    """Judge probabilistic forecasts of electricity demand. Start with `qs demo`."""


folder_option = click.option("--output", required=True, metavar="DIR", help="The folder to write into.")
cache_option = click.option(
    "--cache", metavar="DIR", help="Where finished work is kept. Default: .cache in the output folder."
)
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


@with_flags(*REPORT_OPTIONS)
@app.command()
@frames_argument
def report(frames: tuple[str, ...], **options: Any) -> None:
    """Write one page that shows where each forecast wins, loses and is miscalibrated.

    \b
    Examples:
      qs report frames/*.parquet --output report.html
      qs report old.csv new.csv --against wind_speed --output docs/new.md
    """
    output = options["output"] or "report.html"
    with session():
        made = qs.report(*frames, **options | {"output": output})
    show(f"{printable(made.page.opening)}\n")
    say(f"The report is in {output}.")


@with_flags(Running)
@app.command()
@click.argument("plan")
@folder_option
@cache_option
def backtest(plan: str, **options: Any) -> None:
    """Forecast every origin of a plan, and write one frame per arm.

    \b
    Example:
      qs simulate --output network
      qs backtest network/plan.toml --output frames
      qs score frames/*.parquet
    """
    with session():
        result = qs.backtest(plan, **options)
    show(f"{result}\n")
    for note in result.notes:
        say(note)


@app.group()
def study() -> None:
    """Run a pre-registered experiment, from one plan file to a verdict.

    \b
    Example:
      qs study new study.toml
      qs study register study.toml
      qs study run study.toml --output out
    """


@study.command()
@click.argument("plan", default="study.toml")
def new(plan: str) -> None:
    """Write a commented plan to start from, by default study.toml."""
    with session():
        qs.new_study(plan)
    show(f"Edit {plan}. Next: qs study register {shlex.quote(plan)}\n")


@study.command()
@click.argument("plan")
def register(plan: str) -> None:
    """Check a plan, and record it before any result exists."""
    with session():
        standing = qs.register_study(plan)
    show(f"Registered on {standing.time}, fingerprint {str(standing.fingerprint)[:16]}.\n")
    if standing.void:
        say(f"{standing.void} It is labelled post hoc.")
    show(f"Next: qs study run {shlex.quote(plan)} --output out\n")


@with_flags(Running)
@study.command()
@click.argument("plan")
@folder_option
@cache_option
def run(plan: str, output: str, **options: Any) -> None:
    """Make or load the arms, tune, run the controls, apply the decision rule, and write the result."""
    with session():
        result = qs.study(plan, output, **options)
    show(f"{result}\n")
    say(f"The result is in {Path(output) / 'result.html'}, and beside it as .md and .json.")


@with_flags(*BLEND_OPTIONS)
@app.command()
@frames_argument
@folder_option
def blend(frames: tuple[str, ...], output: str, **options: Any) -> None:
    """Blend forecasts with monthly weights from earlier rows, and score the blend beside its members.

    \b
    Example:
      qs blend frames/*.parquet --output blends --drop-one --telemetry-delay 3h30m
    """
    with session():
        result = qs.blend(*frames, output=output, **options).scores
    show(result.render())
    for note in result.notes:
        say(note)


@with_flags(Simulating)
@app.command()
@folder_option
def simulate(output: str, **options: Any) -> None:
    """Write a made-up network with known truth, and a plan that runs on it."""
    with session():
        plan = qs.simulate(output, **options)
    show(f"Next: qs backtest {plan} --output frames\n")


@app.command()
@click.argument("name", required=False)
def presets(name: str | None) -> None:
    """Print the presets' definitions, to copy into a plan."""
    with session():
        text = qs.presets(name)
    show(text)


@app.command()
@click.option("--seed", type=click.IntRange(0), default=0, help="The seed of the made-up network.")
@click.option("--output", default="demo.html", show_default=True, metavar="FILE", help="Where the report goes.")
def demo(seed: int, output: str) -> None:
    """Simulate a small network, backtest a few arms, score them, and write the report."""
    with session():
        result = qs.demo(seed, output)
    show(result.render())
    say(f"The report is in {output}.")

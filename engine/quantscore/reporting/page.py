"""A page as one HTML file with its charts inside, or as Markdown with SVG files beside it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import resources
from pathlib import Path
from urllib.parse import quote

import vl_convert

from quantscore.output import write_text
from quantscore.reporting.charts.style import Chart
from quantscore.reporting.layout import Heading, Part, as_html, as_markdown, escaped_markdown, printable


@dataclass(frozen=True)
class Section:
    title: str
    charts: dict[str, Chart]
    parts: Sequence[Part] = ()
    folded: Sequence[Part] = ()  # for look-up: hidden until asked for


@dataclass(frozen=True)
class Page:
    title: str
    opening: str
    sections: Sequence[Section]
    command: str

    @property
    def charts(self) -> dict[str, Chart]:
        return {name: chart for section in self.sections for name, chart in section.charts.items()}

    @cached_property
    def _drawn(self) -> dict[str, str]:
        return {name: as_svg(name, chart) for name, chart in self.charts.items()}

    def html(self) -> str:
        import jinja2
        from markupsafe import Markup

        template = jinja2.Environment(autoescape=True, trim_blocks=True).from_string(
            resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
        )
        return template.render(
            page=self,
            text=printable,
            svg=lambda name: Markup(self._drawn[name]),
            parts=lambda parts: Markup(as_html(parts)),
        )

    def figure_paths(self, target: Path) -> dict[str, Path]:
        return {name: target.with_name(f"{target.stem}_{name}.svg") for name in self.charts}

    def write(self, target: Path) -> None:
        if target.suffix.lower() != ".md":
            write_text(target, self.html())
            return
        blocks, paths = [f"# {escaped_markdown(self.title)}", escaped_markdown(self.opening)], self.figure_paths(target)
        for section in self.sections:
            blocks.append(f"## {escaped_markdown(section.title)}")
            for name, chart in section.charts.items():
                write_text(paths[name], self._drawn[name])
                blocks.append(f"![{escaped_markdown(finding_of(chart))}]({quote(paths[name].name)})")
            blocks.append(as_markdown([*section.parts, *section.folded]).strip())
        blocks += [as_markdown([Heading("To reproduce this page")]).strip(), f"    {printable(self.command)}"]
        write_text(target, "\n\n".join(filter(None, blocks)) + "\n")


def finding_of(chart: Chart) -> str:
    return " ".join(chart.title.text)


def as_svg(name: str, chart: Chart) -> str:
    """Static, and with ids of its own, since a page holds many."""
    svg = vl_convert.vegalite_to_svg(chart.to_dict(validate=False), allowed_base_urls=[])

    def trim(tag: re.Match[str]) -> str:
        # Vega describes every mark for screen readers, which doubles the size; the page labels each chart instead.
        plain = re.sub(r' (?:role|aria-[a-z]+|class|pointer-events)="[^"]*"', "", tag[0])
        return re.sub(r'( id="|url\(#)', rf"\g<1>{name}-", plain)

    return re.sub(r"<[^<>]+>", trim, svg)

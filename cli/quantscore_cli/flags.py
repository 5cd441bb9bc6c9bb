"""Click options, made from the library's own definitions."""

import dataclasses
from collections.abc import Callable
from typing import Any, get_args

import click

from quantscore.options import Options, flag


class Command(click.Command):
    """A command whose help lists its options by topic."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        topics: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                topics.setdefault(getattr(parameter, "topic", "Options"), []).append(record)
        for topic, records in topics.items():
            with formatter.section(topic):
                formatter.write_dl(records, col_max=24)


class Group(click.Group):
    command_class = Command
    group_class = type


class _Flag(click.Option):
    def __init__(self, group: type[Options], field: dataclasses.Field[Any]) -> None:
        repeated, about, kinds = field.default == (), field.metadata, (field.type, *get_args(field.type))
        super().__init__(
            [flag(field.name)],
            type=next((kind for kind in (bool, int, float) if kind in kinds), str),
            is_flag=bool in kinds,
            multiple=repeated,
            default=field.default,
            show_default=not repeated,
            metavar=about["value"] or "|".join(about["choices"]) or None,
            help=about["help"] + " Can be repeated." * repeated,
        )
        self.topic = group.__doc__


def with_flags(*groups: type[Options]) -> Callable[[click.Command], click.Command]:
    """Give a command a flag for every field of these groups."""

    def add(command: click.Command) -> click.Command:
        command.params += [_Flag(group, field) for group in groups for field in dataclasses.fields(group)]
        return command

    return add

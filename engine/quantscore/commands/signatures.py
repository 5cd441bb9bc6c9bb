"""Show a function's options by name in `help()` and in notebooks."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from quantscore.options import Options

Function = TypeVar("Function", bound=Callable[..., Any])


def with_options(*groups: type[Options]) -> Callable[[Function], Function]:
    def describe(function: Function) -> Function:
        signature, fields = (
            inspect.signature(function),
            [field for group in groups for field in dataclasses.fields(group)],
        )
        own = [parameter for parameter in signature.parameters.values() if parameter.kind != parameter.VAR_KEYWORD]
        added = [
            inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=field.default) for field in fields
        ]
        function.__signature__ = signature.replace(parameters=[*own, *added])  # type: ignore[attr-defined]
        function.__doc__ = (
            inspect.cleandoc(function.__doc__ or "")
            + "\n"
            + "".join(f"\n{field.name}: {field.metadata['help']}" for field in fields)
        )
        return function

    return describe

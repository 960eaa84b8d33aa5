"""Explicit signatures for the functions that take the fields of a settings class as keywords."""

import inspect
import re
import textwrap
from collections.abc import Callable, Collection, Mapping
from dataclasses import Field, fields
from typing import Any

from bnspark.settings import costs, parsers

_DOCSTRING_WIDTH = 100
# A keyword accepts more forms than the parsed value has. Other settings show the type of their field.
_INPUT_TYPES: dict[parsers.Parser, str] = {
    parsers.parse_names: "Sequence[str] | str",
    parsers.parse_pairs: "Sequence[tuple[str, str] | str] | str",
    parsers.parse_name_groups: "Sequence[Sequence[str] | str]",
    parsers.parse_bin_edges: "Mapping[str, Sequence[float]] | Sequence[str]",
    parsers.parse_graph: "Model | Uri | Sequence[tuple[str, str]] | DiGraph | None",
    costs.parse_cost_matrix: "Mapping[Any, Any] | DataFrame | Uri | None",
    costs.parse_observation_costs: "Mapping[str, float] | Sequence[str]",
    parsers.parse_duration: "float | str | None",
}
_MAPPING_TYPES = {"NAME=CARDINALITY": "Mapping[str, int | str] | Sequence[str]"}  # By metavar.
_FLAG = re.compile(r"(?<![\w-])--([a-z][a-z-]*)")


def expose_settings[Function: Callable[..., Any]](
    settings_type: type, exclude: Collection[str] = (), aliases: Mapping[str, str] | None = None
) -> Callable[[Function], Function]:
    """Return a decorator that replaces `**settings` by the fields of `settings_type`, except for `exclude`.

    It changes only what `help` and `inspect.signature` show. scripts/type_stubs.py copies that for editors.
    `aliases` gives the keyword of each setting whose own name is taken.
    """

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        explicit = [item for item in signature.parameters.values() if item.kind is not item.VAR_KEYWORD]
        added = {
            (aliases or {}).get(field.name, field.name): field
            for field in fields(settings_type)
            if field.name not in signature.parameters and field.name not in exclude
        }
        vars(function)["__signature__"] = signature.replace(
            parameters=[*explicit, *map(_create_parameter, added, added.values())]
        )
        if function.__doc__:
            entries = "\n".join(map(_describe_setting, added, added.values()))
            function.__doc__ = f"{inspect.cleandoc(function.__doc__)}\n\nKeyword Args:\n{entries}"
        return function

    return decorate


def _create_parameter(name: str, field: Field[Any]) -> inspect.Parameter:
    option = field.metadata["option"]
    annotation = _INPUT_TYPES.get(option.parse) or _MAPPING_TYPES.get(option.metavar)
    if annotation is None and "|" in option.metavar and field.type in (str, str | None):
        choices = ", ".join(map(repr, option.metavar.split("|")))
        annotation = f"Literal[{choices}]" + " | None" * (field.default is None)
    annotation = annotation or inspect.formatannotation(field.type)
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=field.default, annotation=annotation
    )


def _describe_setting(name: str, field: Field[Any]) -> str:
    text = _FLAG.sub(lambda match: f"`{match[1].replace('-', '_')}`", field.metadata["option"].help)
    return textwrap.fill(
        f"{name}: {text}", _DOCSTRING_WIDTH, initial_indent=" " * 4, subsequent_indent=" " * 8
    )

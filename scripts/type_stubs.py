"""Generate the stubs through which editors and type checkers see each setting as a keyword.

Static tools cannot evaluate `expose_settings`, so a stub repeats the signatures that it creates.
"""

import ast
import builtins
import inspect
import re
import textwrap
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import bnspark

ROOT = Path(__file__).parents[1]
PACKAGES = ("bnspark", "bnspark.sklearn")
HEADER = "# scripts/type_stubs.py generates this file.\n# ruff: noqa\n# fmt: off\n# mypy: ignore-errors"
# The modules of the names in the annotations of settings.
_SETTING_MODULES = {
    "DataFrame": "pandas",
    "DiGraph": "networkx",
    "Literal": "typing",
    "Mapping": "collections.abc",
    "Sequence": "collections.abc",
    "Uri": "bnspark.storage.locations",
}
_NAME = re.compile(r"(?<![\w'.])[A-Za-z_]\w*(?![\w'])")


def get_stub_path(package: str) -> Path:
    return ROOT.joinpath(*package.split("."), "__init__.pyi")


def render_stub(package: str) -> str:
    """Return the stub of `package`. A class with settings becomes a subclass that overrides those methods."""
    module, imports, definitions = import_module(package), set(), []
    for name in module.__all__:
        export = getattr(module, name)
        methods = inspect.getmembers(export, _has_settings) if inspect.isclass(export) else []
        if methods:
            imports.add(f"from {export.__module__} import {name} as _{name}")
            body = [_format_docstring(export), *(_format_function(method, imports) for _, method in methods)]
            definitions.append(f"class {name}(_{name}):\n" + textwrap.indent("\n\n".join(body), " " * 4))
        elif inspect.isfunction(export):
            definitions.append(_format_function(export, imports))
        else:
            imports.add(f"from {export.__module__} import {name} as {name}")
    variables = f"__all__ = {module.__all__!r}" + "\n__version__: str" * ("__version__" in vars(module))
    return "\n\n".join([HEADER, "\n".join(sorted(imports)), variables, *definitions]) + "\n"


def _has_settings(member: object) -> bool:
    return (
        inspect.isfunction(member)
        and "__signature__" in vars(member)
        and member.__module__.startswith("bnspark")
    )


def _format_docstring(definition: object) -> str:
    return '"""' + inspect.getdoc(definition).replace("\\", "\\\\") + '\n"""'


def _format_function(function: Callable[..., Any], imports: set[str]) -> str:
    """Return the definition of `function`, and add the imports of its annotations to `imports`."""
    signature, modules = inspect.signature(function), _SETTING_MODULES | dict(_find_names(function))

    def format_annotation(annotation: object, is_returned: bool = False) -> str:
        text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
        text = re.sub(r"\b(?:\w+\.)+", "", text)
        for name in set(_NAME.findall(text)) - {"Model", *vars(builtins), *bnspark.__all__}:
            imports.add(f"from {modules[name]} import {name}")
        if is_returned or "Model" not in _NAME.findall(text):
            return text
        imports.add("from bnspark.api.model import Model as _Model")
        return re.sub(r"\bModel\b", "_Model", text)  # The base class, so that any model is accepted.

    parameters = []
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in parameters:
            parameters.append("*")
        if parameter.annotation is not parameter.empty:
            name += f": {format_annotation(parameter.annotation)}"
        parameters.append(name if parameter.default is parameter.empty else f"{name} = {parameter.default!r}")
    lines = "".join(f"    {parameter},\n" for parameter in parameters)
    header = f"def {function.__name__}(\n{lines}) -> {format_annotation(signature.return_annotation, True)}:"
    return f"{header}\n{textwrap.indent(_format_docstring(function), ' ' * 4)}"


def _find_names(function: Callable[..., Any]) -> Iterator[tuple[str, str]]:
    """Yield each name that the module of `function` imports or defines as a type, with its module."""
    yield "Any", "typing"
    for node in ast.walk(ast.parse(inspect.getsource(inspect.getmodule(function)))):
        if isinstance(node, ast.ImportFrom):
            yield from ((alias.name, node.module) for alias in node.names)
        elif isinstance(node, ast.TypeAlias):
            yield node.name.id, function.__module__


if __name__ == "__main__":
    for package_name in PACKAGES:
        get_stub_path(package_name).write_text(render_stub(package_name), encoding="utf-8")

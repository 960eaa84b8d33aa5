"""Generate docs/api.md from the signatures and Google-style docstrings of the public names.

The sources are parsed rather than imported, so the output does not depend on installed libraries.
"""

import ast
import re
import textwrap
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "api.md"
MAX_SIGNATURE_WIDTH = 100
HEADER = """\
# API reference

<!-- scripts/api_reference.py generates this page from docstrings. -->

[Settings](settings.md) lists the keyword options, [Using a network](using.md) describes the returned values,
and [Extending bnspark](extending.md) has examples of the interfaces."""

# For each section, the names of each module, relative to the package.
SECTIONS = {
    "Functions": {"api.learning": ["learn", "profile"], "api.model": ["load"], "api.building": ["build"]},
    "The model": {"api.model": ["Model"], "prediction.answers": ["Distribution", "NumericDistribution"]},
    "Networks in code": {
        "api.building": ["TableCPD", "LinearGaussianCPD"],
        "api.influence_diagram": ["InfluenceDiagram"],
    },
    "Example data": {"datasets": ["simulate_readings"]},
    "Errors and warnings": {"errors": ["BnsparkError", "SettingsError", "DataError", "AnswerWarning"]},
    "scikit-learn estimators": {
        "sklearn.predictors": ["BayesianNetworkClassifier", "BayesianNetworkRegressor"],
        "sklearn.imputer": ["BayesianNetworkImputer"],
    },
    "pyspark.ml stages": {"spark.ml": ["BayesianNetwork", "BayesianNetworkModel"]},
    "Extension interfaces": {
        "core.variables": ["Variable"],
        "preprocessing.encoders": ["ColumnEncoder"],
        "core.cpds.base": ["ConditionalDistribution"],
        "statistics.requests": ["StatisticsProvider"],
        "learning.structure.scores.local_score": ["LocalScore", "ScoreConfig"],
        "learning.structure.learners": ["StructureLearner"],
        "inference.base": ["InferenceEngine"],
        "sources.table_source": ["TableSource"],
        "sources.formats": ["FileFormat"],
        "sources.files": ["FileReader"],
        "persistence.formats.base": ["NetworkFormat"],
    },
}
# The package that re-exports the listed names of each top-level module or package.
EXPORTING_PACKAGES = {"api": "bnspark", "errors": "bnspark", "sklearn": "bnspark.sklearn"}

_DOCSTRING_SECTION = re.compile(r"^(Args|Attributes|Returns|Raises):\n((?:    .*\n?)+)", re.MULTILINE)
_LITERAL_BLOCK = re.compile(r"::\n\n((?:    .*\n?|\n(?=    ))+)")


def format_docstring(docstring: str) -> str:
    """Return `docstring` as Markdown, with its sections as lists and its literal blocks fenced."""
    markdown = _DOCSTRING_SECTION.sub(_format_docstring_section, docstring)
    markdown = _LITERAL_BLOCK.sub(
        lambda match: f":\n\n{_format_code_block(textwrap.dedent(match[1]))}\n", markdown
    )
    return re.sub(r"\bdocs/(\w+\.md)", r"[\1](\1)", markdown).strip()


def _format_docstring_section(match: re.Match[str]) -> str:
    title, body = match[1], textwrap.dedent(match[2])
    if title == "Returns":
        return f"**Returns:** {body}"
    entries = re.sub(r"^(\S+):", r"- `\1`:", body, flags=re.MULTILINE)
    return f"**{title.replace('Args', 'Parameters')}:**\n\n{entries}"


def _format_code_block(code: str) -> str:
    return f"```text\n{code.rstrip()}\n```"


def format_signature(name: str, function: ast.FunctionDef) -> str:
    """Return the signature of `function` under `name`, without `self` or `cls`."""
    parameters = re.sub(r"^(self|cls)\b(, )?", "", ast.unparse(function.args))
    return_type = ""
    if function.returns and function.name != "__init__":
        return_type = f" -> {ast.unparse(function.returns)}"
    # Wrap only before a parameter: NUL stands in for every other space.
    signature = re.sub(r"(?<!,) | (?!\*|\w+[:=])", "\0", f"{name}({parameters}){return_type}")
    wrapped = textwrap.fill(signature, MAX_SIGNATURE_WIDTH, subsequent_indent="    ", break_long_words=False)
    return wrapped.replace("\0", " ")


def _format_function(name: str, function: ast.FunctionDef, heading: str) -> Iterator[str]:
    decorators = set(map(ast.unparse, function.decorator_list))
    yield f"{heading} `{name}`" + " (abstract)" * ("abstractmethod" in decorators)
    if "property" in decorators and function.returns:
        yield _format_code_block(f"{function.name}: {ast.unparse(function.returns)}")
    else:
        yield _format_code_block(format_signature(function.name, function))
    yield format_docstring(ast.get_docstring(function) or "")


def _format_class(name: str, definition: ast.ClassDef) -> Iterator[str]:
    yield f"### `{name}`"
    if bases := [f"`{base}`" for base in map(ast.unparse, definition.bases) if not base.startswith("_")]:
        yield f"Inherits from {', '.join(bases)}."
    yield format_docstring(ast.get_docstring(definition) or "")
    methods = [member for member in definition.body if isinstance(member, ast.FunctionDef)]
    for method in methods:
        if method.name == "__init__":
            yield _format_code_block(format_signature(definition.name, method))
    yield "\n".join(_format_attributes(definition))
    for method in methods:
        is_abstract = "abstractmethod" in map(ast.unparse, method.decorator_list)
        if ast.get_docstring(method) and (is_abstract or not method.name.startswith("_")):
            yield from _format_function(f"{definition.name}.{method.name}", method, "####")


def _format_attributes(definition: ast.ClassDef) -> Iterator[str]:
    """Yield a list item for each public attribute, with the string literal that follows it, if any."""
    for member, successor in pairwise([*definition.body, None]):
        if isinstance(member, ast.Assign | ast.AnnAssign) and not ast.unparse(member).startswith("_"):
            match successor:
                case ast.Expr(ast.Constant(str(description))):
                    yield f"- `{ast.unparse(member)}`: {description}"
                case _:
                    yield f"- `{ast.unparse(member)}`"


def _parse_definitions(module: str) -> dict[str, ast.FunctionDef | ast.ClassDef]:
    path = ROOT.joinpath("bnspark", *module.split(".")).with_suffix(".py")
    return {
        node.name: node
        for node in ast.parse(path.read_text(encoding="utf-8")).body
        if isinstance(node, ast.FunctionDef | ast.ClassDef)
    }


def _inline_mixins(definition: ast.ClassDef) -> None:
    """Replace each base class from api/methods/ by its methods."""
    mixins = {}
    for path in (ROOT / "bnspark" / "api" / "methods").glob("*.py"):
        mixins |= _parse_definitions(f"api.methods.{path.stem}")
    for base in [base for base in definition.bases if ast.unparse(base) in mixins]:
        definition.bases.remove(base)
        members = mixins[ast.unparse(base)].body
        definition.body += [
            member for member in members if isinstance(member, ast.FunctionDef) and member.name != "__init__"
        ]


def _format_module(module: str, names: list[str]) -> Iterator[str]:
    definitions = _parse_definitions(module)
    prefix = EXPORTING_PACKAGES.get(module.partition(".")[0], f"bnspark.{module}")
    for name in names:
        definition = definitions[name]
        if isinstance(definition, ast.ClassDef):
            _inline_mixins(definition)
            yield from _format_class(f"{prefix}.{name}", definition)
        else:
            yield from _format_function(f"{prefix}.{name}", definition, "###")


def render_page() -> str:
    """Return the text of docs/api.md."""
    paragraphs = [HEADER]
    for title, modules in SECTIONS.items():
        paragraphs.append(f"## {title}")
        for module, names in modules.items():
            paragraphs += _format_module(module, names)
    return "\n\n".join(filter(None, paragraphs)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render_page(), encoding="utf-8")

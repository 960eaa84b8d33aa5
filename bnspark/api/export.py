"""Writing a model: as a result directory, a network file, a picture or the HTML report."""

import os
import warnings
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor

from bnspark.api.context import ExecutionContext
from bnspark.api.outputs import resolve_output
from bnspark.core.events import EventResult
from bnspark.core.filesystem import Location
from bnspark.core.redaction import redact_secrets
from bnspark.core.result import Result
from bnspark.errors import PACKAGE_PREFIX, AnswerWarning, SettingsError
from bnspark.persistence import formats
from bnspark.persistence.approximation import complete_approximations, describe_approximations
from bnspark.persistence.publishing import publish_result
from bnspark.preprocessing.masking import mask_rare_values
from bnspark.storage.files import check_file, write_file
from bnspark.storage.locations import Uri
from bnspark.temporal.events.masking import mask_rare_types

PICTURE_SUFFIXES = (".svg", ".png", ".dot")
SUFFIXES = (*formats.SUFFIXES, *PICTURE_SUFFIXES, ".html")


def save_result(
    result: Result, directory: Location, *, overwrite: bool = False, show_rare_values: bool | None = None
) -> None:
    """Publish `result` with its network.bif and report.html. See `Model.save`."""
    result = complete_approximations(result)
    if show_rare_values is None:
        show_rare_values = result.manifest.get("settings", {}).get("show_rare_values")
    failures: list[str] = []
    suffixes = {} if isinstance(result, EventResult) else {"network.bif": ".bif"}
    suffixes["report.html"] = ".html"
    # Arrow and Graphviz release the GIL, so the files and the tables are rendered concurrently.
    with ThreadPoolExecutor(1 + len(suffixes)) as executor:
        displayed = executor.submit(lambda: result if show_rare_values else _mask_result(result))

        def render_file(suffix: str) -> bytes:
            return _render_file(displayed.result(), suffix, with_decisions=False)

        files = {name: executor.submit(render_file, suffix) for name, suffix in suffixes.items()}
        publish_result(result, directory, overwrite, _collect_files(files, failures))
    for failure in failures:
        warnings.warn(failure, stacklevel=3)


def export_result(
    result: Result,
    path: Uri,
    context: ExecutionContext,
    *,
    overwrite: bool = False,
    show_rare_values: bool = False,
) -> None:
    """Write `result` atomically, in the format that the suffix of `path` selects. See `Model.export`."""
    suffix = _find_suffix(path, SUFFIXES)
    file = resolve_output(path, context, results=[result])
    check_file(file, overwrite)
    result = complete_approximations(result)
    write_file(file, _render_file(result if show_rare_values else _mask_result(result), suffix), overwrite)
    if suffix in formats.SUFFIXES:
        _warn_about_approximations(result, formats.get_format_by_suffix(suffix))


def export_difference_picture(
    first: Result, second: Result, path: Uri, context: ExecutionContext, *, overwrite: bool = False
) -> None:
    """Write a picture of the arcs that differ between `first` and `second`."""
    from bnspark.report.pictures import render_difference

    suffix = _find_suffix(path, PICTURE_SUFFIXES)
    file = resolve_output(path, context, results=[first, second])
    check_file(file, overwrite)
    write_file(file, render_difference(first, second, suffix[1:]), overwrite)


def _collect_files(files: Mapping[str, Future[bytes]], failures: list[str]) -> Iterator[tuple[str, bytes]]:
    for name, content in files.items():
        try:
            yield name, content.result()
        except Exception as error:  # No rendering failure may discard a result that took hours to learn.
            failures.append(f"The result is saved without {name}, which could not be rendered: {error}")


def _mask_result(result: Result) -> Result:
    return mask_rare_types(result) if isinstance(result, EventResult) else mask_rare_values(result)


def _warn_about_approximations(result: Result, network_format: formats.NetworkFormat) -> None:
    network = result.network
    if names := [
        network.names[child]
        for child in sorted(result.approximations)
        if not network_format.has_syntax_for(network.cpds[child])
    ]:
        warnings.warn(
            f"{describe_approximations(names)} Only bnspark reads their exact CPDs from the file.",
            AnswerWarning,
            skip_file_prefixes=(PACKAGE_PREFIX,),
        )


def _find_suffix(path: Uri, suffixes: tuple[str, ...]) -> str:
    path = os.fspath(path)
    for suffix in suffixes:
        if path.lower().endswith(suffix):
            return suffix
    raise SettingsError(
        f"Cannot infer the format of {redact_secrets(path)}: "
        f"its name must end in one of {', '.join(suffixes)}."
    )


def _render_file(result: Result, suffix: str, *, with_decisions: bool = True) -> bytes:
    """Render `result`, without masking, in the format that `suffix` selects.

    Without `with_decisions`, a network file holds only the variables of an influence diagram.
    """
    if suffix == ".html":
        from bnspark.report.page import render_report

        return render_report(result)
    if suffix in PICTURE_SUFFIXES:
        from bnspark.report.pictures import render_picture

        return render_picture(result, suffix[1:])
    problem = result.decision_problem if with_decisions else None
    return formats.write_network(suffix, result.network, result.variables, result.approximations, problem)

"""`bnspark export`"""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from bnspark.cli.query_arguments import add_encoding_argument

if TYPE_CHECKING:
    from bnspark.api.context import ExecutionContext


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="A result directory or a network file.")
    parser.add_argument(
        "file",
        metavar="FILE",
        help="Its suffix selects the format: a network (.bif, .xmlbif, .bifxml, .xml, .xdsl, .net, .uai, or "
        ".json if it is linear Gaussian; add .gz to compress), a picture (.svg, .png, .dot) or the report "
        "(.html).",
    )
    parser.add_argument("--overwrite", action="store_true", help="Replace an existing file.")
    parser.add_argument(
        "--show-rare-values", action="store_true", help="Include values that occur in fewer than 10 rows."
    )
    add_encoding_argument(parser)


def run_command(arguments: Namespace, context: "ExecutionContext") -> None:
    from bnspark.api.export import export_result

    result = context.load_result(arguments.model, arguments.encoding)
    export_result(
        result,
        arguments.file,
        context,
        overwrite=arguments.overwrite,
        show_rare_values=arguments.show_rare_values,
    )

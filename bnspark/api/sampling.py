"""The `sample` operation."""

import os
import re
from typing import Any

from bnspark import logging
from bnspark.api.context import ExecutionContext
from bnspark.api.outputs import check_overwrite_applies, resolve_output
from bnspark.core.redaction import redact_secrets
from bnspark.core.result import Result
from bnspark.errors import SettingsError
from bnspark.prediction.synthesizer import Synthesizer
from bnspark.settings.parsers import create_integer_parser
from bnspark.settings.temporal import SampleSettings
from bnspark.storage.files import stage_output
from bnspark.storage.locations import Uri
from bnspark.temporal.synthesis import SeriesSynthesizer

MAX_ROWS = 10**12
_TEXT_SUFFIX = re.compile(r"\.(csv|tsv|txt|jsonl?|xlsx?)(\.(gz|bz2|xz|zst|zip))?/*$", re.IGNORECASE)


def sample_rows(
    result: Result,
    row_count: int | str,
    output: Uri | None,
    settings: SampleSettings,
    context: ExecutionContext,
    *,
    seed: int | str = 0,
    complete: bool = False,
) -> Any:
    """Return sampled rows as a DataFrame, or write them to `output` as Parquet. See `Model.sample`."""
    row_count = parse_integer("rows", row_count, 1, MAX_ROWS)
    seed = parse_integer("seed", seed, 0, 2**32 - 1)
    check_overwrite_applies(output, settings)
    if output is not None and (suffix := _TEXT_SUFFIX.search(os.fspath(output))):
        raise SettingsError(
            f"`output` ends with '{suffix[0]}', but the rows are written as Parquet. Name a .parquet path, "
            "or convert the DataFrame that `Model.sample` returns."
        )
    synthesizer: Synthesizer | SeriesSynthesizer
    if result.dynamics:
        synthesizer = SeriesSynthesizer(result, row_count, seed, complete, settings.steps)
    elif settings.steps:
        raise SettingsError("`steps` applies only to a model that was learned with `time_column`.")
    else:
        synthesizer = Synthesizer(result, row_count, seed, complete)
    schema = synthesizer.schema
    with logging.show_progress(settings.quiet or output is None):
        rows = context.create_engine(settings).generate_rows(synthesizer.partition_count, synthesizer, schema)
        if output is None:
            frame, _ = rows.to_native()
            context.check_session_outlives(frame)
            return frame
        with stage_output(resolve_output(output, context, results=[result]), settings.overwrite) as staged:
            logging.log_step(f"Drawing {row_count:,} rows of {len(schema):,} columns")
            rows.write_parquet(staged)
        logging.log_note(f"Wrote {row_count:,} rows to {redact_secrets(os.fspath(output))}")
    return None


def parse_integer(name: str, value: int | str, minimum: int, maximum: int) -> int:
    """Return the argument `name` as an integer. Raises SettingsError if it is none or is out of range."""
    try:
        return int(create_integer_parser(minimum, maximum)(value))
    except ValueError as error:
        raise SettingsError(f"`{name}` {error}") from None

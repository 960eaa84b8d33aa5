"""The storage and persistence functions, called with paths instead of locations."""

from contextlib import contextmanager

from bnspark.api.context import ExecutionContext
from bnspark.api.outputs import resolve_output
from bnspark.persistence import publishing
from bnspark.storage import files


def resolve_location(path, spark=None):
    """Return the location of `path`. A URI that needs Spark requires a running session."""
    with ExecutionContext(spark=spark) as context:
        return context.resolve_location(path)


def load_result(path, spark=None, encoding=None):
    with ExecutionContext(spark=spark) as context:
        return context.load_result(path, encoding)


def publish_result(result, path, overwrite, spark=None, extras=None):
    publishing.publish_result(result, resolve_location(path, spark), overwrite, (extras or {}).items())


def check_output(path, overwrite, input_path=None, spark=None):
    with ExecutionContext(spark=spark) as context:
        publishing.check_output(resolve_output(path, context, input_path=input_path), overwrite)


def read_bytes(path, spark=None):
    with ExecutionContext(spark=spark) as context:
        return files.read_bytes(context.resolve_location(path, local_first=True))


def write_file(path, content, overwrite, spark=None):
    files.write_file(resolve_location(path, spark), content, overwrite)


@contextmanager
def stage_output(path, overwrite, spark=None, input_path=None):
    """Yield the URI of the staged output."""
    with (
        ExecutionContext(spark=spark) as context,
        files.stage_output(resolve_output(path, context, input_path=input_path), overwrite) as staged,
    ):
        yield staged.uri

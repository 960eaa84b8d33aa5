"""Run several job files in one JVM. Each argument is a command line that starts with the file's path."""

import contextlib
import runpy
import shlex
import sys

for index, line in enumerate(sys.argv[1:]):
    sys.argv = shlex.split(line)
    with open(f"stdout-{index}.json", "w") as output, contextlib.redirect_stdout(output):
        try:
            runpy.run_path(sys.argv[0], run_name="__main__")
        except SystemExit as status:
            if status.code:
                raise

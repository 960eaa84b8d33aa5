"""`bnspark filter`"""

from functools import partial

from bnspark.cli.series_arguments import add_estimation_arguments, run_estimation

add_arguments = add_estimation_arguments
run_command = partial(run_estimation, is_smoothing=False)

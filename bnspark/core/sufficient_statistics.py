"""The names of the arrays in `Result.statistics`. A loaded array is flat and of type float64."""

from collections.abc import Mapping
from typing import Final

import numpy as np

type FamilyStatistics = Mapping[str, np.ndarray]

# A table or a tree that was fitted over merged states: the group of each state, for each parent and then the
# child, and the family's counts over these groups.
STATE_GROUPS: Final = "state_groups"
GROUPED_COUNTS: Final = "grouped_counts"
# The unrounded `Result.counts`, if they are not integers.
FRACTIONAL_COUNTS: Final = "fractional_counts"
# A Gaussian CPD: the fields of `Moments`, for the transformed child and the function of each effect.
MOMENT_FIELDS: Final = ("moment_counts", "moment_means", "moment_covariances", "moment_centers")
# The rows that have had each state. Present once the counts no longer show them, as after forgetting.
OBSERVED_ROWS: Final = "observed_rows"

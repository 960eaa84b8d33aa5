"""Select the rows that `holdout` withholds from learning: row by row, or by group.

A group is the rows that share a value of the group column. A seeded hash of the value gives its bucket, and
buckets are held out in index order if that brings the held-out weight closer to the requested fraction.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from bnspark import logging
from bnspark.core.execution import Chunk, InputTable
from bnspark.errors import DataError, SettingsError, format_unknown_name
from bnspark.preprocessing.config import EncodingConfig
from bnspark.preprocessing.hashing import MISSING_HASH, hash_values
from bnspark.preprocessing.parsing.values import get_unsupported_type
from bnspark.preprocessing.profiling.groups import (
    BUCKET_COUNT,
    GroupProfile,
    get_buckets,
    get_missing_sentinels,
    profile_groups,
)
from bnspark.preprocessing.profiling.sketch import ColumnSketch
from bnspark.preprocessing.type_inference import get_ignore_reason, has_code_name

_HOLDOUT_STREAM = 2**32  # Disjoint from the random streams of the bootstrap replicates.
_TRAINING, _HELD_OUT, _ROW_BY_ROW = range(3)

# The conditions under which a column is the default group column.
_MIN_GROUP_COUNT = 10
_MIN_REPEATED_GROUP_FRACTION = 0.01
_MAX_GROUP_FRACTION = 1 / 3  # A larger group marks a category, or among many groups a placeholder such as 0.
_MIN_GROUP_COUNT_WITH_PLACEHOLDER = 100
# Codes and numbers, such as fault_code and week_no, are often categories, so their names are not enough.
_ID_NAME = re.compile(r"^id|(?:id|nbr|key|编号)[\W\d_]*$", re.IGNORECASE)
_CATEGORY_NAME = re.compile(r"(?:type|category|class|status)[\W_]*(?:id|nbr|key)$", re.IGNORECASE)


@dataclass(frozen=True)
class HoldoutSplitter:
    """Splits each chunk, during the scan, into training rows and held-out rows."""

    fraction: float
    seed: int
    group_column: str | None = None
    bucket_assignments: bytes = b""  # _TRAINING, _HELD_OUT or _ROW_BY_ROW for each hash bucket.
    missing_sentinels: tuple[str, ...] = ()

    @property
    def required_columns(self) -> tuple[str, ...]:
        """The columns that the scan must read for `draw_held_out_weights`."""
        return () if self.group_column is None else (self.group_column,)

    def draw_held_out_weights(self, chunk: Chunk, weights: np.ndarray) -> np.ndarray:
        """Return the part of each row's weight that is held out."""
        random = np.random.default_rng([self.seed, chunk.key, _HOLDOUT_STREAM])
        if self.group_column is None:
            return random.binomial(weights, self.fraction)
        cells = chunk.batch.column(self.group_column)
        hashes = hash_values(self.group_column, cells, self.seed, self.missing_sentinels)
        assignments = np.frombuffer(self.bucket_assignments, np.uint8)[get_buckets(hashes)]
        held_out_weights = np.where(assignments == _HELD_OUT, weights, 0)
        is_ungrouped = (hashes == MISSING_HASH) | (assignments == _ROW_BY_ROW)
        held_out_weights[is_ungrouped] = random.binomial(weights[is_ungrouped], self.fraction)
        return held_out_weights


def create_splitter(config: EncodingConfig, table: InputTable) -> HoldoutSplitter | None:
    """Return the splitter for the first scan, or None without `holdout`.

    Raises SettingsError or DataError if `holdout_by` names an unknown or unusable column.
    """
    if config.holdout is None:
        return None
    splitter = HoldoutSplitter(config.holdout, config.seed)
    if (name := config.holdout_by) is None:
        return _group_by_default(splitter, list(filter(_has_id_name, table.schema.names)), config, table)
    if name not in table.schema.names:
        raise SettingsError(format_unknown_name("`holdout_by` column", name, table.schema.names))
    if get_unsupported_type(table.schema.field(name).type) == "nested":
        raise DataError(f"The `holdout_by` column '{name}' holds nested values. Flatten it first.")
    logging.log_step(f"profiling the groups of '{name}'")
    bucket_sizes = profile_groups(table, [name], config)[name].bucket_sizes
    if np.count_nonzero(bucket_sizes) < 2:
        raise DataError(f"The `holdout_by` column '{name}' needs at least 2 distinct values to split by.")
    return _create_group_splitter(splitter, name, bucket_sizes, np.zeros(BUCKET_COUNT, bool), config)


def update_splitter(
    splitter: HoldoutSplitter | None,
    sketches: Mapping[str, ColumnSketch],
    config: EncodingConfig,
    table: InputTable,
) -> HoldoutSplitter | None:
    """Return `splitter`, or a group splitter if `sketches` reveal a repeating ID without an ID-like name."""
    if splitter is None or splitter.group_column is not None:
        return splitter
    names = [
        name
        for name, sketch in sketches.items()
        if not _has_id_name(name) and (get_ignore_reason(name, sketch) or "").startswith("an ID")
    ]
    return _group_by_default(splitter, names, config, table)


def _has_id_name(name: str) -> bool:
    return has_code_name(name) and bool(_ID_NAME.search(name)) and not _CATEGORY_NAME.search(name)


def _group_by_default(
    splitter: HoldoutSplitter, names: Sequence[str], config: EncodingConfig, table: InputTable
) -> HoldoutSplitter:
    """Group by the repeating ID with the fewest values, which also keeps the IDs nested in it together."""
    names = [
        name
        for name in names
        if name not in (config.target, config.weight, config.experiment)
        and get_unsupported_type(table.schema.field(name).type) in (None, "binary")
        and not pa.types.is_duration(table.schema.field(name).type)  # Timestamps are scanned as durations.
    ]
    if not names:
        return splitter
    logging.log_step("checking whether an ID column repeats")
    profiles = profile_groups(table, names, config)
    candidates = [
        (profile.group_count, name) for name, profile in profiles.items() if _is_repeating_id(profile)
    ]
    if not candidates:
        return splitter
    _, name = min(candidates)
    bucket_sizes = profiles[name].bucket_sizes
    return _create_group_splitter(splitter, name, bucket_sizes, _find_dominant_buckets(bucket_sizes), config)


def _is_repeating_id(profile: GroupProfile) -> bool:
    is_dominant = _find_dominant_buckets(profile.bucket_sizes)
    if profile.group_count < (_MIN_GROUP_COUNT_WITH_PLACEHOLDER if is_dominant.any() else _MIN_GROUP_COUNT):
        return False
    sizes = profile.sampled_sizes[~is_dominant[get_buckets(profile.sampled_hashes)]]
    return bool(np.mean(sizes > 1) >= _MIN_REPEATED_GROUP_FRACTION)


def _find_dominant_buckets(bucket_sizes: np.ndarray) -> np.ndarray:
    return bucket_sizes > _MAX_GROUP_FRACTION * bucket_sizes.sum()


def _create_group_splitter(
    splitter: HoldoutSplitter,
    name: str,
    bucket_sizes: np.ndarray,
    is_ungrouped: np.ndarray,
    config: EncodingConfig,
) -> HoldoutSplitter:
    """Assign at least one non-empty bucket to training and one to the hold-out."""
    assignments = np.where(is_ungrouped, _ROW_BY_ROW, _TRAINING).astype(np.uint8)
    buckets = np.flatnonzero((bucket_sizes > 0) & ~is_ungrouped)
    sizes = bucket_sizes[buckets]
    remaining_weight, selected = splitter.fraction * sizes.sum(), []
    for bucket, size in zip(buckets.tolist(), sizes.tolist(), strict=True):
        if size < 2 * remaining_weight:
            selected.append(bucket)
            remaining_weight -= size
    assignments[selected[: len(buckets) - 1] or buckets[sizes.argmin()]] = _HELD_OUT
    sentinels = get_missing_sentinels(config)
    return HoldoutSplitter(splitter.fraction, splitter.seed, name, assignments.tobytes(), sentinels)

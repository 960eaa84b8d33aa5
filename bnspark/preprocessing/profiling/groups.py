"""Profile the groups that the values of a column form, in bounded memory and for any partitioning."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from bnspark.core.execution import Chunk, InputTable
from bnspark.preprocessing.config import EncodingConfig
from bnspark.preprocessing.hashing import MISSING_HASH, hash_values, sum_by_hash
from bnspark.preprocessing.parsing.weights import get_weight_unit, parse_weights

BUCKET_COUNT = 1 << 14
MAX_SAMPLED_GROUPS = 4096


@dataclass(frozen=True)
class GroupProfile:
    """Sizes are sums of row weights. Rows with a missing value belong to no group."""

    bucket_sizes: np.ndarray = field(default_factory=lambda: np.zeros(BUCKET_COUNT, np.int64))
    # A bottom-k sample: the smallest hashes in ascending order, and the exact size of each of those groups.
    sampled_hashes: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))
    sampled_sizes: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))

    @property
    def group_count(self) -> float:
        """Exact below MAX_SAMPLED_GROUPS, and otherwise an estimate with a standard error of 1.6%."""
        if len(self.sampled_hashes) < MAX_SAMPLED_GROUPS:
            return len(self.sampled_hashes)
        return (MAX_SAMPLED_GROUPS - 1) * 2**64 / int(self.sampled_hashes[-1])

    def merge(self, other: "GroupProfile") -> "GroupProfile":
        """Return the profile of the rows of both profiles."""
        hashes, sizes = sum_by_hash(
            np.concatenate([self.sampled_hashes, other.sampled_hashes]),
            np.concatenate([self.sampled_sizes, other.sampled_sizes]),
        )
        bucket_sizes = self.bucket_sizes + other.bucket_sizes
        return GroupProfile(bucket_sizes, hashes[:MAX_SAMPLED_GROUPS], sizes[:MAX_SAMPLED_GROUPS])


def get_buckets(hashes: np.ndarray) -> np.ndarray:
    """Return the bucket index of each hash."""
    return (hashes % np.uint64(BUCKET_COUNT)).astype(np.int64)


def get_missing_sentinels(config: EncodingConfig) -> tuple[str, ...]:
    """Return the strings that denote a missing group value."""
    return ("", *(config.null_values or ()))


def profile_groups(
    table: InputTable, names: Sequence[str], config: EncodingConfig
) -> dict[str, GroupProfile]:
    """Scan the columns `names` once, and return the profile of each."""
    columns = list(dict.fromkeys([*names, *([] if config.weight is None else [config.weight])]))
    return table.aggregate_chunks(
        columns, partial(_profile_partition, names, config), _merge_profiles, "profile the groups"
    )


def _profile_partition(
    names: Sequence[str], config: EncodingConfig, chunks: Iterator[Chunk]
) -> dict[str, GroupProfile]:
    profiles = {name: GroupProfile() for name in names}
    for chunk in chunks:
        weights = np.ones(chunk.batch.num_rows, np.int64)
        if config.weight is not None:
            weights = parse_weights(config.weight, chunk.batch.column(config.weight), config.decimal)
            weights = weights if get_weight_unit(config.weight) == 1 else weights.clip(0, 1)
        for name in names:
            hashes = hash_values(name, chunk.batch.column(name), config.seed, get_missing_sentinels(config))
            is_grouped = (hashes != MISSING_HASH) & (weights > 0)
            hashes, sizes = hashes[is_grouped], weights[is_grouped]
            bucket_sizes = np.zeros(BUCKET_COUNT, np.int64)
            np.add.at(bucket_sizes, get_buckets(hashes), sizes)
            profiles[name] = profiles[name].merge(GroupProfile(bucket_sizes, hashes, sizes))
    return profiles


def _merge_profiles(
    first: dict[str, GroupProfile], second: dict[str, GroupProfile]
) -> dict[str, GroupProfile]:
    return {name: profile.merge(second[name]) for name, profile in first.items()}

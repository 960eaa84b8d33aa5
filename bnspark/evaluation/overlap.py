"""Count the held-out rows that equal a training row.

The cache holds the training rows only as codes, so this needs one more scan of the table. A row occurs in
training if the table has more copies of it than the hold-out has. The driver collects only row hashes.
A hold-out of more than MAX_SAMPLED_ROWS rows is sampled, with a standard error below 0.2% of its row count.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from operator import add
from typing import Any

import numpy as np
import pyarrow as pa

from bnspark.core.execution import CachedDataset, Chunk, InputTable
from bnspark.preprocessing.hashing import hash_rows, sum_by_hash
from bnspark.preprocessing.parsing.weights import parse_weights
from bnspark.preprocessing.profiling.chunks import ScannedChunk
from bnspark.settings import LearnSettings

MAX_SAMPLED_ROWS = 100_000

_SAMPLE_STREAM = 2**32 + 1  # Disjoint from the random streams of the split and of the bootstrap.

# Sorted distinct row hashes, and the number of rows with each hash.
type HashCounts = tuple[np.ndarray, np.ndarray]


def count_overlap(
    table: InputTable,
    scanned: CachedDataset[ScannedChunk],
    names: Sequence[str],
    held_out_count: int,
    settings: LearnSettings,
) -> dict[str, Any]:
    """Return the number of held-out rows that equal a training row in `names`, and whether it is exact."""
    rate = min(1.0, MAX_SAMPLED_ROWS / held_out_count)
    draw_sample = partial(_sample_held_out, names, rate, settings.seed)
    hashes, sample_counts = scanned.aggregate_items(draw_sample, _merge_samples, "sample the hold-out")
    held_out_counts = sample_counts
    if rate < 1:
        held_out_counts = scanned.aggregate_items(
            partial(_count_in_holdout, names, hashes), add, "count the sample"
        )
    columns = [*names, *([] if settings.weight is None else [settings.weight])]
    count_rows = partial(_count_in_table, names, hashes, settings)
    table_counts = table.aggregate_chunks(columns, count_rows, add, "find held-out rows in training")
    overlap_fraction = sample_counts[table_counts > held_out_counts].sum() / sample_counts.sum()
    return {
        "rows_also_in_training": round(float(overlap_fraction) * held_out_count),
        "rows_also_in_training_exact": rate == 1,
    }


def _get_held_out_weights(chunk: ScannedChunk) -> np.ndarray:
    weights = chunk.held_out_weights
    return np.ones(len(chunk.held_out or ()), np.int64) if weights is None else weights


def _sample_held_out(
    names: Sequence[str], rate: float, seed: int, chunks: Iterator[ScannedChunk]
) -> HashCounts:
    sample = np.empty(0, np.uint64), np.empty(0, np.int64)
    for chunk in chunks:
        if chunk.held_out:
            counts = np.random.default_rng([seed, chunk.key, _SAMPLE_STREAM]).binomial(
                _get_held_out_weights(chunk), rate
            )
            hashes = hash_rows(chunk.held_out.filter(counts > 0), names)
            sample = _merge_samples(sample, (hashes, counts[counts > 0]))
    return sample


def _merge_samples(first: HashCounts, second: HashCounts) -> HashCounts:
    return sum_by_hash(np.concatenate([first[0], second[0]]), np.concatenate([first[1], second[1]]))


def _count_in_holdout(names: Sequence[str], hashes: np.ndarray, chunks: Iterator[ScannedChunk]) -> np.ndarray:
    batches = ((chunk.held_out, _get_held_out_weights(chunk)) for chunk in chunks if chunk.held_out)
    return _count_matches(names, hashes, batches)


def _count_in_table(
    names: Sequence[str], hashes: np.ndarray, settings: LearnSettings, chunks: Iterator[Chunk]
) -> np.ndarray:
    def read_weights(rows: pa.RecordBatch) -> np.ndarray:
        if settings.weight is None:
            return np.ones(rows.num_rows, np.int64)
        return parse_weights(settings.weight, rows.column(settings.weight), settings.decimal)

    return _count_matches(names, hashes, ((chunk.batch, read_weights(chunk.batch)) for chunk in chunks))


def _count_matches(
    names: Sequence[str], hashes: np.ndarray, batches: Iterable[tuple[pa.RecordBatch, np.ndarray]]
) -> np.ndarray:
    """Return the total weight of the rows that have each of the sorted `hashes`."""
    counts = np.zeros(len(hashes), np.int64)
    for rows, weights in batches:
        row_hashes = hash_rows(rows, names)
        indices = np.minimum(np.searchsorted(hashes, row_hashes), len(hashes) - 1)
        is_match = hashes[indices] == row_hashes
        np.add.at(counts, indices[is_match], weights[is_match])
    return counts

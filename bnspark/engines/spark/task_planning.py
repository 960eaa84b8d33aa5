"""Divides the splits of a table source among Spark tasks."""

from collections.abc import Sequence

from pyspark.sql import SparkSession

from bnspark.engines.spark.passes import DRIVER_FAN_IN, count_local_cores, count_task_slots
from bnspark.sources.table_source import TableSource, get_chunk_row_count

_MAX_CELLS_PER_LOCAL_TASK = 1 << 28
_MAX_CELLS_PER_CLUSTER_TASK = 1 << 27
_MAX_RANGES_PER_SPLIT = 8  # To read a range, a task must also decode the split's earlier chunks.

# A split index, the index of the first chunk, and the index after the last chunk (None for the split's end).
type ChunkRange = tuple[int, int, int | None]


def plan_tasks(spark: SparkSession, source: TableSource) -> list[list[ChunkRange]]:
    """Return the chunk ranges that each task of a scan of `source` reads."""
    cell_counts, column_count = source.split_cell_counts, len(source.schema)
    cells_per_chunk = get_chunk_row_count(column_count) * max(column_count, 1)
    return assign_chunk_ranges(cell_counts, cells_per_chunk, choose_task_count(spark, sum(cell_counts)))


def choose_task_count(spark: SparkSession, cell_count: int) -> int:
    """Return the number of tasks for a scan of `cell_count` cells."""
    if core_count := count_local_cores(spark):
        return core_count * max(-(-cell_count // (core_count * _MAX_CELLS_PER_LOCAL_TASK)), 1)
    return max(count_task_slots(spark) or DRIVER_FAN_IN, -(-cell_count // _MAX_CELLS_PER_CLUSTER_TASK))


def assign_chunk_ranges(
    split_cell_counts: Sequence[int], cells_per_chunk: int, task_count: int
) -> list[list[ChunkRange]]:
    """Return the chunk ranges of at most `task_count` tasks of similar size, in input order.

    A split that is too large for one task is divided at chunk boundaries.
    """
    cells_per_task = max(sum(split_cell_counts) / task_count, 1)
    ranges_by_task: dict[int, list[ChunkRange]] = {}
    assigned_cell_count = 0.0
    for split_index, cell_count in enumerate(split_cell_counts):
        chunk_count = -(-cell_count // cells_per_chunk)
        # Ranges of about half a task's cells keep the tasks balanced.
        range_count = max(
            min(_MAX_RANGES_PER_SPLIT, chunk_count, int(-(-2 * cell_count // cells_per_task))), 1
        )
        for index in range(range_count):
            start, stop = index * chunk_count // range_count, (index + 1) * chunk_count // range_count
            midpoint = assigned_cell_count + cell_count / range_count / 2
            task_index = min(int(midpoint / cells_per_task), task_count - 1)
            ranges = ranges_by_task.setdefault(task_index, [])
            if ranges and ranges[-1][0] == split_index:
                start = ranges.pop()[1]  # Merge with the task's previous range of the same split.
            # `cell_count` is an estimate, so the last range is unbounded.
            ranges.append((split_index, start, stop if index + 1 < range_count else None))
            assigned_cell_count += cell_count / range_count
    return list(ranges_by_task.values())

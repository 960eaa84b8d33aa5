"""Text formatting of conditional probability tables."""

from collections.abc import Sequence
from itertools import product, repeat

import numpy as np

_MIN_VECTORIZED_CELLS = 1_000  # Below this, the fixed cost of Arrow's calls exceeds that of Python's loops.


def format_table_rows(
    cpt: np.ndarray, start: str, separator: str, end: str, labels: Sequence[Sequence[str]] = ()
) -> str:
    """Return one line for each parent configuration, with the shortest decimals that round-trip.

    A line consists of `start`, the text in `labels` of each parent's state, the numbers and `end`.
    """
    rows = cpt.reshape(-1, cpt.shape[-1])
    if rows.size >= _MIN_VECTORIZED_CELLS:
        return _format_with_arrow(rows, start, separator, end, labels)
    conditions = map("".join, product(*labels)) if labels else repeat("")
    return "".join(
        [
            f"{start}{condition}{separator.join(map(repr, row))}{end}"
            for condition, row in zip(conditions, rows.tolist(), strict=False)
        ]
    )


def _format_with_arrow(
    rows: np.ndarray, start: str, separator: str, end: str, labels: Sequence[Sequence[str]]
) -> str:
    import pyarrow as pa
    import pyarrow.compute as pc

    def to_scalar(text: str) -> pa.Scalar:
        return pa.scalar(text, pa.large_string())

    def join_groups(texts: pa.Array, group_size: int, delimiter: str) -> pa.Array:
        groups = pa.LargeListArray.from_arrays(np.arange(0, len(texts) + 1, group_size), texts)
        return pc.binary_join(groups, to_scalar(delimiter))

    cells = rows.ravel()
    texts = pa.array(cells).cast(pa.large_string())
    for number in (0.0, 1.0):  # Arrow omits the decimal point.
        if (is_equal := cells == number).any():
            texts = pc.if_else(is_equal, to_scalar(repr(number)), texts)
    parts = [to_scalar(start)]
    if labels:
        # Python joins the labels of each half of the parents, which have far fewer configurations.
        halves = labels[: len(labels) // 2], labels[len(labels) // 2 :]
        outer, inner = (pa.array(map("".join, product(*half)), pa.large_string()) for half in halves)
        outer_indices, inner_indices = np.divmod(np.arange(len(rows)), len(inner))
        parts += [outer.take(outer_indices), inner.take(inner_indices)]
    numbers = join_groups(texts, rows.shape[1], separator)
    lines = pc.binary_join_element_wise(*parts, numbers, to_scalar(end), to_scalar(""))
    return str(join_groups(lines, len(lines), "")[0].as_py())

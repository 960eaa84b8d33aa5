"""Bucket elimination over factors. It uses only NumPy, so that a query needs no JIT compilation."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from bnspark.core.cpds.base import Factor, compute_log
from bnspark.inference.elimination_order import EliminationStep

# Takes a bucket, its variable and the scope of the message, and returns the message's table.
type _Eliminator = Callable[[list[Factor], int, list[int]], np.ndarray]

# No factor exceeds 1, so for a total above this value the underflow error is far below one ulp.
_MIN_SAFE_TOTAL = 1e-250
_MAX_EINSUM_FACTORS = 4
_MAX_EINSUM_SIZE_PRODUCT = 1 << 16


def compute_log_sum_exp(log_values: np.ndarray) -> np.ndarray:
    """Return log(sum(exp(`log_values`))) over the first axis."""
    maximum = np.maximum(log_values.max(axis=0), np.finfo(float).min)
    shifted = log_values - maximum
    return compute_log(np.exp(shifted, out=shifted).sum(axis=0)) + maximum


def sum_out(
    factors: list[Factor], steps: list[EliminationStep], targets: Sequence[int]
) -> tuple[np.ndarray, float]:
    """Return the normalized distribution of `targets`, and the log of the normalizing constant."""
    remaining = _eliminate_buckets(factors, steps, _sum_product, _sum_product_sliced)
    table = _multiply_and_sum(remaining, list(targets), list(targets))
    total = table.sum()
    if total > _MIN_SAFE_TOTAL:
        return table / total, float(np.log(total))
    log_table = sum_out_in_log_space(factors, steps, targets)
    log_total = float(compute_log_sum_exp(log_table.ravel()))
    return np.exp(log_table - log_total if log_total > -np.inf else log_table), log_total


def sum_out_in_log_space(
    factors: list[Factor], steps: list[EliminationStep], targets: Sequence[int]
) -> np.ndarray:
    """Return the log of the unnormalized table of `targets`. Slower than `sum_out`, but never underflows."""
    remaining = _eliminate_buckets(_to_log_space(factors), steps, _sum_log_product, _sum_log_product_sliced)
    return _add_factors(remaining, targets)


def collect_conditionals(
    factors: list[Factor], steps: list[EliminationStep], targets: Sequence[int]
) -> tuple[list[Factor], np.ndarray]:
    """Return P(variable | neighbours) for each step, and P(`targets`), which is zero if the product is."""
    conditionals: list[Factor] = []

    def normalize(log_table: np.ndarray, log_totals: np.ndarray) -> np.ndarray:
        return np.exp(log_table - np.maximum(log_totals, np.finfo(float).min))

    def eliminate(bucket: list[Factor], variable: int, scope: list[int]) -> np.ndarray:
        log_product = _add_factors(bucket, [variable, *scope])
        log_message = compute_log_sum_exp(log_product)
        conditionals.append(([variable, *scope], normalize(log_product, log_message)))
        return log_message

    log_table = _add_factors(_eliminate_buckets(_to_log_space(factors), steps, eliminate, eliminate), targets)
    return conditionals, normalize(log_table, compute_log_sum_exp(log_table.ravel()))


def maximize_product(factors: list[Factor], steps: list[EliminationStep]) -> tuple[dict[int, int], float]:
    """Return the assignment that maximizes the product of `factors`, and the log of that product."""
    traceback = []

    def maximize_bucket(bucket: list[Factor], variable: int, scope: list[int]) -> np.ndarray:
        traceback.append((variable, bucket))
        return _add_factors(bucket, [variable, *scope]).max(axis=0)

    def maximize_bucket_sliced(bucket: list[Factor], variable: int, scope: list[int]) -> np.ndarray:
        traceback.append((variable, bucket))
        tables = (_add_factors(reduced, scope) for reduced in _slice_bucket(bucket, variable))
        return _reduce_tables(np.maximum, tables)

    remaining = _eliminate_buckets(_to_log_space(factors), steps, maximize_bucket, maximize_bucket_sliced)
    log_maximum = float(_add_factors(remaining, ()))
    states: dict[int, int] = {}
    for variable, bucket in reversed(traceback):
        vectors = [
            table[tuple(states.get(member, slice(None)) for member in scope)] for scope, table in bucket
        ]
        states[variable] = int(np.argmax(np.sum(vectors, axis=0)))
    return states, log_maximum


def _eliminate_buckets(
    factors: list[Factor], steps: list[EliminationStep], eliminate: _Eliminator, eliminate_sliced: _Eliminator
) -> list[Factor]:
    """Run `steps` and return the remaining factors. A factor's bucket is that of its earliest variable."""
    step_count = len(steps)
    step_indices = {variable: index for index, (variable, _, _) in enumerate(steps)}
    buckets: list[list[Factor]] = [[] for _ in range(step_count + 1)]

    def assign_bucket(factor: Factor) -> None:
        first_index = step_count
        for variable in factor[0]:
            if (index := step_indices.get(variable, step_count)) < first_index:
                first_index = index
        buckets[first_index].append(factor)

    for factor in factors:
        assign_bucket(factor)
    for index, (variable, neighbours, is_sliced) in enumerate(steps):
        scope = sorted(neighbours)
        assign_bucket(
            (scope, (eliminate_sliced if is_sliced else eliminate)(buckets[index], variable, scope))
        )
        buckets[index] = []
    return buckets[step_count]


def _sum_product(bucket: list[Factor], variable: int, scope: list[int]) -> np.ndarray:
    return _multiply_and_sum(bucket, [variable, *scope], scope)


def _sum_product_sliced(bucket: list[Factor], variable: int, scope: list[int]) -> np.ndarray:
    tables = (_multiply_and_sum(reduced, scope, scope) for reduced in _slice_bucket(bucket, variable))
    return _reduce_tables(np.add, tables)


def _sum_log_product(bucket: list[Factor], variable: int, scope: list[int]) -> np.ndarray:
    return compute_log_sum_exp(_add_factors(bucket, [variable, *scope]))


def _sum_log_product_sliced(bucket: list[Factor], variable: int, scope: list[int]) -> np.ndarray:
    tables = (_add_factors(reduced, scope) for reduced in _slice_bucket(bucket, variable))
    return _reduce_tables(np.logaddexp, tables)


def _slice_bucket(bucket: list[Factor], variable: int) -> Iterator[list[Factor]]:
    """Yield the factors of `bucket` reduced to each state of `variable`."""
    scopes = [[member for member in scope if member != variable] for scope, _ in bucket]
    tables = [np.moveaxis(table, scope.index(variable), 0) for scope, table in bucket]
    for slices in zip(*tables, strict=True):
        yield list(zip(scopes, slices, strict=True))


def _reduce_tables(operation: np.ufunc, tables: Iterator[np.ndarray]) -> np.ndarray:
    total = np.array(next(tables))  # A copy, since the first table may be a view of a CPD's table.
    for table in tables:
        operation(total, table, out=total)
        del table  # Frees the table before the next one is allocated.
    return total


def _multiply_and_sum(factors: list[Factor], variables: list[int], output_scope: list[int]) -> np.ndarray:
    """Multiply `factors`, whose scopes make up `variables`, and sum out all but `output_scope`."""
    get_axis = variables.index
    operands: list = []
    size_product = 1
    for scope, table in factors:
        operands += table, list(map(get_axis, scope))
        size_product *= table.size
    if len(factors) > _MAX_EINSUM_FACTORS or (len(factors) > 2 and size_product > _MAX_EINSUM_SIZE_PRODUCT):
        # A single einsum reads every factor for every cell, so multiply the smaller factors first.
        pairs = zip(operands[::2], operands[1::2], strict=True)
        *smaller, largest = sorted(pairs, key=lambda pair: pair[0].size)
        product, product_axes = smaller[0]
        for table, axes in smaller[1:]:
            union = sorted({*product_axes, *axes})
            product, product_axes = np.einsum(product, product_axes, table, axes, union), union
        operands = [product, product_axes, *largest]
    return np.einsum(*operands, list(map(get_axis, output_scope))) if operands else np.ones(())


def _to_log_space(factors: list[Factor]) -> list[Factor]:
    return [(scope, compute_log(table)) for scope, table in factors]


def _add_factors(factors: list[Factor], output_scope: Sequence[int]) -> np.ndarray:
    """Return the broadcast sum of the tables, with its axes in the order of `output_scope`."""
    total = np.zeros(())
    for scope, table in sorted(factors, key=lambda factor: factor[1].size):
        axes = [scope.index(variable) for variable in output_scope if variable in scope]
        broadcast_index = tuple(slice(None) if variable in scope else None for variable in output_scope)
        total = total + table.transpose(axes)[broadcast_index]
    return total

"""Select the terms of a regression: all main effects, and interactions and steps by score tests."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
from scipy.special import chdtri

from bnspark.causal.effects.bases import (
    Basis,
    Indicators,
    Spline,
    Term,
    count_columns,
    create_indicators,
    create_spline,
    create_steps,
)
from bnspark.causal.effects.regression import Regression, create_regression, fit_regression
from bnspark.causal.effects.rows import Sample

_ROUND_COUNT = 5
_TERMS_PER_ROUND = 6
_SIGNIFICANCE = 0.02  # Over all candidates of a round.
_MAX_PAIRED_PREDICTORS = 24
_MAX_TRIPLE_PREDICTORS = 8
_MAX_ADDED_COLUMNS = 1000
_ROWS_PER_COLUMN = 20
_MAX_FINE_COLUMNS = 600
_ROWS_PER_FINE_COLUMN = 100
_MAX_SPLINES_PER_TERM = 3
_COARSE_KNOTS = 4
_COARSE_STATES = 12
_MAX_KNOTS = 18
_MIN_STEP_STATISTIC = 3.0  # The squared peak of a Brownian bridge exceeds it with probability 0.005.


@dataclass(frozen=True, eq=False)
class Predictor:
    main: Basis
    coarse: Basis  # For interactions.
    groups: Indicators  # For the tests of interactions.

    @classmethod
    def from_sample(cls, sample: Sample, line: int, is_numeric: bool) -> "Predictor":
        row_count = sample.weights.sum()
        if is_numeric:
            knot_count = int(np.clip(row_count**0.25, 3, _MAX_KNOTS))
            main, coarse = (create_spline(sample, line, count) for count in (knot_count, _COARSE_KNOTS))
            return cls(main, coarse, create_indicators(sample, line, True, _COARSE_KNOTS))
        groups = create_indicators(sample, line, False, _COARSE_STATES)
        return cls(
            create_indicators(sample, line, False, max(int(row_count) // _ROWS_PER_COLUMN, 8)), groups, groups
        )


class _ScoreTests:
    """Tests of whether the residuals of a model differ between the cells of a table."""

    def __init__(self, sample: Sample, predictors: Sequence[Predictor]) -> None:
        self.sample, self.predictors = sample, predictors
        self.codes = [
            predictor.groups.assign_columns(sample.cells).astype(np.intp) for predictor in predictors
        ]
        self.orders = {
            predictor.main: np.argsort(sample.cells[predictor.main.line], kind="stable")
            for predictor in predictors
            if isinstance(predictor.main, Spline)
        }
        self.residuals = self.variances = sample.weights

    def set_model(self, model: Regression, residuals: np.ndarray, means: np.ndarray) -> None:
        self.residuals = self.sample.weights * residuals
        self.variances = self.sample.weights * model.compute_slopes(means) * model.dispersion

    def compute_statistic(self, members: Sequence[int]) -> tuple[float, int]:
        """Return χ² for the joint groups of `members`, and its degrees of freedom beyond main effects."""
        cells = self.codes[members[0]]
        for member in members[1:]:
            cells = cells * self.predictors[member].groups.size + self.codes[member]
        sums, variances = np.bincount(cells, self.residuals), np.bincount(cells, self.variances)
        main_count = sum(self.predictors[member].groups.size - 1 for member in members)
        floor = self.variances.sum() / self.sample.weights.sum()  # One row, for cells that are nearly empty.
        return float((sums**2 / (variances + floor)).sum()), int(np.count_nonzero(variances)) - main_count - 1

    def find_steps(self) -> Iterator[Term]:
        """A jump between two knots leaves residuals whose cumulative sum peaks at the jump."""
        for spline, order in self.orders.items():
            values = self.sample.cells[spline.line, order]
            intervals = np.searchsorted(spline.knots[1:-1], values, "right")
            variances = np.bincount(intervals, self.variances[order]) + self.variances.mean()
            statistics = np.cumsum(self.residuals[order]) ** 2 / variances[intervals]
            statistics = statistics[:-1] * (values[1:] > values[:-1])
            if statistics.max(initial=0) > _MIN_STEP_STATISTIC:
                index = statistics.argmax()
                yield (create_steps(self.sample, spline.line, values[index + 1 : index + 2]),)


def select_regression(
    sample: Sample,
    response: np.ndarray,
    is_logistic: bool,
    predictors: Sequence[Predictor],
    initial_terms: Sequence[Term] = (),
) -> Regression:
    """Return a fitted regression of `response` on `predictors`. The first is always tried in interactions."""
    model, tests = create_regression(sample, response, is_logistic), _ScoreTests(sample, predictors)
    means = model.predict_means(sample.cells)
    tests.set_model(model, response - means, means)
    paired, candidates = _list_candidates(tests)
    capacity = min(_MAX_ADDED_COLUMNS, int(sample.weights.sum()) // _ROWS_PER_COLUMN)
    terms = [*((predictor.main,) for predictor in predictors), *initial_terms]
    model, means = fit_regression(model.add_terms(terms), sample, response)
    selected: list[tuple[int, ...]] = []
    for _ in range(_ROUND_COUNT):
        tests.set_model(model, response - means, means)
        terms = list(tests.find_steps())
        for members in _select_interactions(tests, sorted(candidates), capacity):
            terms.append(tuple(predictors[member].coarse for member in members))
            capacity -= count_columns(terms[-1])
            selected.append(members)
            candidates |= {tuple(sorted({*members, other})) for other in paired}
        candidates = {
            members for members in candidates if not any(set(members) <= set(other) for other in selected)
        }
        if not terms:
            break
        model, means = fit_regression(model.add_terms(terms), sample, response)
    pairs = [[predictors[member] for member in members] for members in selected if len(members) == 2]
    if terms := _refine_pairs(
        model, pairs, min(_MAX_FINE_COLUMNS, sample.weights.sum() / _ROWS_PER_FINE_COLUMN)
    ):
        model, _ = fit_regression(model.add_terms(terms), sample, response)
    return model


def _list_candidates(tests: _ScoreTests) -> tuple[list[int], set[tuple[int, ...]]]:
    """Return the predictors that may interact, and the sets of them that the first round tests."""
    indices = range(len(tests.predictors))
    ranking = sorted(indices, key=lambda index: (index > 0, -tests.compute_statistic([index])[0]))
    paired = sorted(ranking[:_MAX_PAIRED_PREDICTORS])
    candidates: set[tuple[int, ...]] = set(combinations(paired, 2))
    if len(paired) <= _MAX_TRIPLE_PREDICTORS:
        candidates.update(combinations(paired, 3))
    # The table of all strong predictors finds an interaction that has no trace in any pair.
    for start in 0, 1:
        candidates.update(tuple(sorted(ranking[start:end])) for end in range(start + 3, len(paired) + 1))
    return paired, candidates


def _refine_pairs(model: Regression, pairs: Sequence[Sequence[Predictor]], capacity: float) -> list[Term]:
    """Return the interactions of `pairs` at the resolution of their main effects, with their steps.

    Where the treatment and the outcome share a curved interaction, what coarse knots miss is confounding.
    """

    def list_fine_bases(predictor: Predictor) -> list[Basis]:
        if type(predictor.main) is not Spline:
            return [predictor.coarse]
        return [term[0] for term in model.terms if len(term) == 1 and term[0].line == predictor.main.line]

    refined: list[Term] = []
    for pair in pairs:
        terms = [term for term in product(*map(list_fine_bases, pair)) if term not in model.terms]
        if (column_count := sum(map(count_columns, terms))) <= capacity:
            refined += terms
            capacity -= column_count
    return refined


def _select_interactions(
    tests: _ScoreTests, candidates: Sequence[tuple[int, ...]], capacity: int
) -> Iterator[tuple[int, ...]]:
    """Yield the significant candidates that fit in `capacity` columns, the most significant first."""
    scored = []
    for members in candidates:
        term = tuple(tests.predictors[member].coarse for member in members)
        spline_count = sum(isinstance(basis, Spline) for basis in term)
        if count_columns(term) <= capacity and spline_count <= _MAX_SPLINES_PER_TERM:
            statistic, freedom = tests.compute_statistic(members)
            if freedom > 0 and statistic > (threshold := chdtri(freedom, _SIGNIFICANCE / len(candidates))):
                scored.append((statistic - threshold - freedom * math.log(2), members, count_columns(term)))
    selected: list[set[int]] = []
    for _, members, size in sorted(scored, reverse=True):
        # Candidates that share two predictors may owe their statistics to the same interaction.
        if size <= capacity and all(len(other.intersection(members)) < 2 for other in selected):
            selected.append(set(members))
            capacity -= size
            yield members
            if len(selected) == _TERMS_PER_ROUND:
                return

"""The terms that a round screens for an additive model, within budgets on their cost."""

from collections import Counter
from collections.abc import Sequence
from itertools import product

from bnspark.core.graph.dag import Reachability
from bnspark.learning.cpds.additive_model import AdditiveModel
from bnspark.learning.cpds.search_space import SearchSpace
from bnspark.statistics.residuals import Columns

_MAX_CANDIDATE_PARENTS = 128
_MAX_TERM_CELLS, _MAX_INTERACTION_CELLS = 1 << 15, 1 << 12  # Times the child's cardinality.
_MIN_ROWS_PER_CELL = 8
_MAX_ORDER = 4
# A row's time for a term is about proportional to the child's cardinality plus 2. These budgets are in that
# unit: for the interactions screened in a round, for a model's terms, and for the interactions among them.
_SCREENING_BUDGET, _TERM_BUDGET, _INTERACTION_BUDGET = 400, 600, 120
_MIN_TERM_LIMIT = 12
_TARGET_FACTOR = 5  # By which the target's budgets are larger.


def list_main_effects(
    space: SearchSpace, model: AdditiveModel, table_parents: Sequence[int], paths: Reachability
) -> list[Columns]:
    """Return a term for each resolution of each variable that can be a parent."""
    child, associations = model.child, space.associations[model.child]
    ranked = sorted(associations, key=lambda variable: -associations[variable])
    allowed = [v for v in ranked if space.constraints.allowed_arcs[v, child] and not paths.has_path(child, v)]
    return [
        (column,)
        for parent in sorted(model.parents.union(table_parents, allowed[:_MAX_CANDIDATE_PARENTS]))
        for column in space.columns.get_resolutions(parent, is_exhaustive=child == space.target)
        if 1 < space.columns.cardinalities[column] <= _get_max_cells(space, model, 4 * _MAX_TERM_CELLS)
    ]


def list_interactions(
    space: SearchSpace, model: AdditiveModel, table_parents: Sequence[int], row_count: int
) -> list[Columns]:
    """Return the table of the structure search, and the strongest terms extended by the strongest parents."""
    if not model.parents:  # Main effects come first, so that a table's cells shrink toward them.
        return []
    columns, terms = space.columns, []
    table = tuple(columns.table_columns[v] for v in table_parents if columns.cardinalities[v] > 1)
    if len(table) > 1 and columns.count_cells(table) <= _get_max_cells(space, model, _MAX_TERM_CELLS):
        terms.append(table)
    strengths: Counter[tuple[int, ...]] = Counter()  # Of each term's variables, and of each parent.
    for term, evidence in zip(model.terms[1:], model.compute_evidences()[1:].tolist(), strict=True):
        variables = columns.get_variables(term)
        strengths.update(dict.fromkeys([variables, *zip(variables, strict=True)], max(evidence, 1)))
    priorities = {
        tuple(sorted((*base, parent))): strength * strengths[parent,]
        for (base, strength), parent in product(strengths.most_common()[::-1], sorted(model.parents))
        if parent not in base and len(base) < _MAX_ORDER
    }
    max_cells = min(_get_max_cells(space, model, _MAX_INTERACTION_CELLS), row_count // _MIN_ROWS_PER_CELL)
    for variables in sorted(priorities, key=lambda variables: -priorities[variables]):
        if len(terms) > _get_term_limit(space, model, _SCREENING_BUDGET):
            break
        terms += columns.list_interactions(variables, max_cells, is_exhaustive=model.child == space.target)
    return terms


def has_capacity(space: SearchSpace, model: AdditiveModel, new_terms: Sequence[Columns]) -> bool:
    """Return whether one round may add `new_terms`. It can about double a model."""
    terms = [*model.terms, *new_terms]
    return (
        len(new_terms) <= len(model.terms) + 3
        and len(terms) <= max(_get_term_limit(space, model, _TERM_BUDGET), _MIN_TERM_LIMIT)
        and sum(len(term) > 1 for term in terms) <= _get_term_limit(space, model, _INTERACTION_BUDGET) + 1
    )


def _get_term_limit(space: SearchSpace, model: AdditiveModel, budget: int) -> int:
    return budget * (_TARGET_FACTOR if model.child == space.target else 1) // (model.cardinality + 2)


def _get_max_cells(space: SearchSpace, model: AdditiveModel, limit: int) -> int:
    return (
        min(limit * (2 if model.child == space.target else 1), space.constraints.max_cells)
        // model.cardinality
    )

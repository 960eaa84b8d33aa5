"""Bayesian code lengths of count rows, each of which has its own distribution of the child.

The evidence of a row is Dirichlet-multinomial. The code names the rows' common prior, from two families:
a · (the child's marginal), after the marginal itself was transmitted, and the symmetric priors.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, xlogy

_WEIGHTS = 4.0 ** np.arange(-3, 6)  # The total weights of the priors.
# The code length of a weight, in nats. Moderate weights are cheapest, so they win if the rows cannot decide.
_WEIGHT_COSTS = np.abs(np.log(_WEIGHTS / 4)) / 4
_WEIGHT_COSTS += np.log(np.exp(-_WEIGHT_COSTS).sum())


class Evidence(NamedTuple):
    saving: float  # In bits, relative to the code of a single row with all counts.
    prior: np.ndarray  # The pseudo-count of each state under the best prior.


def compute_evidence(rows: np.ndarray) -> Evidence:
    """Return what one distribution for each of `rows` ([row, state]) saves over one for all."""
    marginal = rows.sum(axis=0)
    cardinality, row_count = len(marginal), max(marginal.sum(), 1)
    centered = _WEIGHTS[:, None] * ((marginal + 1 / cardinality) / (marginal.sum() + 1))
    symmetric = np.repeat(_WEIGHTS[:, None] / cardinality, cardinality, axis=1)
    priors = np.vstack([centered, symmetric])
    if np.count_nonzero(rows.any(axis=1)) <= 1:
        return Evidence(0.0, centered[np.argmin(_WEIGHT_COSTS)])
    baselines = (
        xlogy(marginal, marginal / row_count).sum(),
        (_compute_log_evidence(marginal[None], symmetric) - _WEIGHT_COSTS).max(),
    )
    savings = (
        _compute_log_evidence(rows, priors).reshape(2, -1) - _WEIGHT_COSTS - np.array(baselines)[:, None]
    )
    return Evidence(
        float(savings.max()) / math.log(2) - 1, priors[savings.argmax()]
    )  # 1 bit names the family.


def compute_max_saving(rows: np.ndarray) -> float:
    """Return the log-likelihood ratio of `rows` to their marginal, in bits, which bounds any saving."""
    row_totals, marginal = rows.sum(axis=1), rows.sum(axis=0)
    terms = [xlogy(counts, counts).sum() for counts in (rows[rows > 0], row_totals, marginal, marginal.sum())]
    return float(terms[0] - terms[1] - terms[2] + terms[3]) / math.log(2)


def _compute_log_evidence(rows: np.ndarray, priors: np.ndarray) -> np.ndarray:
    """Return Σ_j [ln Γ(a)/Γ(N_j + a) + Σ_k ln Γ(N_jk + a_k)/Γ(a_k)] for each of `priors` ([prior, state])."""
    row_indices, states = np.nonzero(rows)
    counts, totals = rows[row_indices, states], rows.sum(axis=1)
    # Large tables repeat a few small counts, so each distinct (count, state) is evaluated once.
    cells, cell_multiplicities = np.unique(counts + 1j * states, return_counts=True)
    totals, total_multiplicities = np.unique(totals[totals > 0], return_counts=True)
    states, weights = cells.imag.astype(np.intp), priors.sum(axis=1, keepdims=True)
    cell_terms = gammaln(cells.real + priors[:, states]) - gammaln(priors)[:, states]
    row_terms = gammaln(totals + weights) - gammaln(weights)
    return cell_terms @ cell_multiplicities - row_terms @ total_multiplicities

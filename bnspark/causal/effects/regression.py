"""Ridge-penalized linear and logistic regressions: fitted to the sample, and then refined on all rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import expit

from bnspark.causal.effects.bases import Term, build_design, count_columns
from bnspark.causal.effects.rows import Sample, sum_exactly

_PRECISIONS = (1e-4, 0.1, 1.0)  # Of the normal priors of the intercept, of main effects and of interactions.
_MIN_DISPERSION = 1e-6
_DAMPING = 4.0  # Bounds a Newton step in columns for which the sample has too few rows.
_MAX_ITERATIONS = 60
_GRADIENT_TOLERANCE = 0.01  # In standard errors.
_PRECONDITIONER_ROWS = 1 << 14
_DENSE_SPEEDUP = 60  # Of a multiplication in a dense product, over one in a sparse product.


@dataclass(frozen=True, eq=False)
class Regression:
    """The mean of a response, which has a variance of about 1 unless it is binary."""

    terms: tuple[Term, ...]
    is_logistic: bool
    coefficients: np.ndarray
    dispersion: float = 1.0  # The residual variance of a linear model.

    @property
    def penalties(self) -> np.ndarray:
        precisions = [_PRECISIONS[min(len(term), 2)] for term in self.terms]
        return np.repeat(precisions, list(map(count_columns, self.terms))) * self.dispersion

    def predict_means(self, cells: np.ndarray) -> np.ndarray:
        return self.compute_means(build_design(self.terms, cells))

    def compute_means(self, design: csr_array) -> np.ndarray:
        scores = design @ self.coefficients
        return expit(scores) if self.is_logistic else scores

    def compute_slopes(self, means: np.ndarray) -> np.ndarray:
        """Return the derivative of each mean with respect to its linear predictor."""
        return means * (1 - means) if self.is_logistic else np.ones(len(means))

    def add_terms(self, terms: Sequence[Term]) -> "Regression":
        added = [term for term in dict.fromkeys(terms) if term not in self.terms]
        coefficients = np.append(self.coefficients, np.zeros(sum(map(count_columns, added))))
        return replace(self, terms=(*self.terms, *added), coefficients=coefficients)

    def compute_hessian_factor(
        self, design: csr_array, weights: np.ndarray, damping: float = 0.0
    ) -> np.ndarray:
        """Return the lower Cholesky factor of the Hessian of the penalized loss."""
        roots = np.sqrt(weights * self.compute_slopes(self.compute_means(design)))
        row_count, column_count = design.shape
        width = design.nnz // row_count
        scaled = csr_array(
            (design.data * np.repeat(roots, width), design.indices, design.indptr), design.shape
        )
        hessian = np.diag(self.penalties + damping)
        if column_count**2 > _DENSE_SPEEDUP * width**2:
            hessian += (scaled.T @ scaled).toarray()
        else:
            for start in range(0, row_count, _PRECONDITIONER_ROWS):
                block = scaled[start : start + _PRECONDITIONER_ROWS].toarray()
                hessian += block.T @ block
        hessian[np.diag_indices(column_count)] *= 1 + 1e-11  # Every term spans the intercept.
        return cholesky(hessian, lower=True, check_finite=False)

    def sum_gradient(self, rows: Sample, response: np.ndarray) -> np.ndarray:
        """Return the gradient of the log-likelihood of `rows`, as a result of `sum_exactly`."""
        design = build_design(self.terms, rows.cells)
        residuals = rows.weights * (response - self.compute_means(design))
        values = design.data * np.repeat(residuals, np.diff(design.indptr))
        return sum_exactly(values, design.indices, design.shape[1])

    def apply_newton_step(self, sample: Sample, gradient: np.ndarray) -> "Regression":
        """`gradient` is that of all rows, scaled to the weight of `sample`, which gives the Hessian."""
        factor = self.compute_hessian_factor(build_design(self.terms, sample.cells), sample.weights, _DAMPING)
        step = cho_solve((factor, True), gradient - self.penalties * self.coefficients)
        return replace(self, coefficients=self.coefficients + step)


def create_regression(sample: Sample, response: np.ndarray, is_logistic: bool) -> Regression:
    """Return the regression that has only an intercept."""
    mean = (sample.weights @ response + 0.5 * is_logistic) / (sample.weights.sum() + is_logistic)
    return Regression(((),), is_logistic, np.array([np.log(mean / (1 - mean)) if is_logistic else mean]))


def fit_regression(model: Regression, sample: Sample, response: np.ndarray) -> tuple[Regression, np.ndarray]:
    """Return the fitted model and its means, by L-BFGS in coordinates that the initial Hessian whitens."""
    design, weights, penalties = build_design(model.terms, sample.cells), sample.weights, model.penalties
    stride = -(-len(weights) // _PRECONDITIONER_ROWS) | 1
    subset = np.flatnonzero((np.arange(len(weights)) % stride == 0) | (weights > stride))
    subset_weights = np.where(weights > stride, weights, weights * stride)[subset]
    factor = model.compute_hessian_factor(design[subset], subset_weights, (stride - 1) / 4)
    factor /= np.sqrt(model.dispersion)

    def to_coefficients(point: np.ndarray) -> np.ndarray:
        return model.coefficients + solve_triangular(factor, point, trans="T", lower=True, check_finite=False)

    def compute_loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        coefficients = to_coefficients(point)
        scores = design @ coefficients
        if model.is_logistic:
            residuals = expit(scores) - response
            losses = np.log1p(np.exp(-abs(scores))) + np.maximum(scores, 0) - response * scores
        else:
            residuals = scores - response
            losses = residuals**2 / 2
        gradient = (design.T @ (weights * residuals) + penalties * coefficients) / model.dispersion
        loss = (weights @ losses + penalties @ coefficients**2 / 2) / model.dispersion
        return loss, solve_triangular(factor, gradient, lower=True, check_finite=False)

    options = {"maxiter": _MAX_ITERATIONS, "gtol": _GRADIENT_TOLERANCE, "ftol": 0}
    solution = minimize(compute_loss, np.zeros(len(factor)), jac=True, method="L-BFGS-B", options=options)
    fitted = replace(model, coefficients=to_coefficients(solution.x))
    means = fitted.compute_means(design)
    if not model.is_logistic:
        variance = np.average((response - means) ** 2, weights=weights)
        fitted = replace(fitted, dispersion=max(variance, _MIN_DISPERSION))
    return fitted, means

"""A normal distribution behind two monotone maps: one of the value, and one of the standardized residual."""

import math
from dataclasses import dataclass

import numpy as np

from bnspark.core.cpds.continuous import ValueDistribution
from bnspark.core.cpds.piecewise_linear import IDENTITY, PiecewiseLinear

# The trapezoidal rule on an even grid, which tolerates the kinks of the maps better than Gauss-Hermite nodes.
_NODES = np.linspace(-6, 6, 97)
_NODE_WEIGHTS = np.exp(-(_NODES**2) / 2) / np.exp(-(_NODES**2) / 2).sum()


@dataclass(frozen=True, eq=False)
class TransformedNormal(ValueDistribution):
    """`residual_map`((`transform`(value) - `location`) / `scale`) is standard normal. Both maps ascend."""

    location: np.ndarray
    scale: np.ndarray  # Shaped like `location`.
    transform: PiecewiseLinear = IDENTITY
    residual_map: PiecewiseLinear = IDENTITY

    def compute_log_density(self, values: np.ndarray | float) -> np.ndarray:
        residuals = self._standardize(values)
        jacobian = self.transform.compute_derivative(values) * self.residual_map.compute_derivative(residuals)
        return np.log(jacobian / self.scale) - (self.residual_map(residuals) ** 2 + math.log(2 * math.pi)) / 2

    def compute_cumulative(self, values: np.ndarray | float) -> np.ndarray:
        from scipy.special import ndtr

        return ndtr(self.residual_map(self._standardize(values)))

    def compute_quantile(self, levels: np.ndarray | float) -> np.ndarray:
        from scipy.special import ndtri

        return self.transform_normals(ndtri(levels))

    def transform_normals(self, normals: np.ndarray | float) -> np.ndarray:
        """Return the values at the standard normal quantiles `normals`."""
        return self.transform.invert()(self.location + self.scale * self.residual_map.invert()(normals))

    def compute_moments(self) -> tuple[np.ndarray, np.ndarray]:
        inverse, residuals = self.transform.invert(), self.residual_map.invert()(_NODES)
        residual_mean = _NODE_WEIGHTS @ residuals
        center = inverse(self.location + self.scale * residual_mean)
        if inverse.is_linear:
            residual_variance = _NODE_WEIGHTS @ (residuals - residual_mean) ** 2 if self._has_shape else 1.0
            return center, (inverse.slopes[0] * self.scale) ** 2 * residual_variance
        first, second = np.zeros(np.shape(center)), np.zeros(np.shape(center))
        for weight, residual in zip(_NODE_WEIGHTS, residuals, strict=True):
            deviation = inverse(self.location + self.scale * residual) - center
            first += weight * deviation
            second += weight * deviation**2
        return center + first, second - first**2

    @property
    def _has_shape(self) -> bool:
        return not (self.residual_map.is_linear and self.residual_map.slopes[0] == 1)

    def _standardize(self, values: np.ndarray | float) -> np.ndarray:
        return (self.transform(values) - self.location) / self.scale

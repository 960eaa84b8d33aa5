"""The mappings that `Model.query` returns."""

from collections.abc import Iterable, Sequence
from typing import Any, TypedDict

from bnspark.inference.summaries import QUANTILE_LEVELS

SUMMARY_KEYS = ("mean", "deviation", "quantiles", "histogram")


class ObservedRates(TypedDict):
    rows: int  # The training rows that match the evidence and have a target.
    probabilities: dict[str, float]  # The fraction of them in each state of the target.


class Distribution(dict[Any, float]):
    """A posterior as `{state: probability}`. The states of a joint distribution are tuples.

    Attributes:
        standard_error: None if the answer is exact, and otherwise its standard errors in the same form.
        observed: For the model's target given one variable, the training `rows` that match the evidence, and
            the `probabilities` of the target's states among them. Otherwise None.
        credible_intervals: With `credible_level`, `{state: (lower, upper)}`. Otherwise None.
    """

    standard_error: "Distribution | None" = None
    observed: ObservedRates | None = None
    credible_intervals: dict[Any, tuple[float, float]] | None = None


class NumericDistribution(Distribution):
    """The posterior of a continuous variable as `{bin: probability}`, with a summary of its value.

    The summary describes the values that are not missing. Its names also work as subscripts, as in
    `answer["mean"]`, although they are not among the keys.

    Attributes:
        mean: The expected value.
        deviation: The standard deviation.
        quantiles: The value at each level, as `{0.01: value, ..., 0.99: value}`.
        histogram: The mapping itself, as a plain dict.
        mean_interval: With `credible_level`, the credible interval of the mean. Otherwise None.
    """

    mean: float
    deviation: float
    quantiles: dict[float, float]
    mean_interval: tuple[float, float] | None = None

    @classmethod
    def from_summary(
        cls, bins: Iterable[tuple[str, float]], summary: Sequence[float]
    ) -> "NumericDistribution":
        distribution = cls(bins)
        distribution.mean, distribution.deviation, *quantiles = summary
        distribution.quantiles = dict(zip(QUANTILE_LEVELS, quantiles, strict=True))
        return distribution

    @property
    def histogram(self) -> dict[str, float]:
        return dict(self)

    def __missing__(self, key: object) -> Any:
        if key not in SUMMARY_KEYS:
            raise KeyError(key)
        return getattr(self, str(key))

    def __repr__(self) -> str:
        return f"NumericDistribution({', '.join(f'{key}={getattr(self, key)!r}' for key in SUMMARY_KEYS)})"

"""Refuse an effect that the rows cannot support, and describe what weakens one that they can."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from bnspark.causal.effects.bases import build_design, count_columns
from bnspark.causal.effects.estimation import Estimate
from bnspark.causal.effects.nuisance import TREATMENT_LINE, NuisanceModels, Response, mark_rows_in_arms
from bnspark.causal.effects.rows import Sample
from bnspark.errors import DataError

MIN_ARM_ROWS = 10
_MAX_UNSUPPORTED_SHARE = 0.05
_MAX_EXTRAPOLATED_SHARE = 0.5  # For a numeric treatment, whose fitted curve also spans the rows.
_NOTABLE_UNSUPPORTED_SHARE = 0.005
_NOTABLE_WEAK_SHARE = 0.1
_RANGE_TOLERANCE = 0.01


@dataclass(frozen=True)
class OverlapCheck:
    """`line_names` has the column of each line, and `labels` the values `control` and `treated`."""

    line_names: Sequence[str]
    labels: tuple[str, str]
    is_numeric: bool

    def check_arms(self, sample: Sample) -> None:
        """Raise DataError unless `sample` has enough rows with an outcome at each treatment."""
        rows, name = sample.select_rows(mark_rows_in_arms(sample.cells)), self.line_names[TREATMENT_LINE]
        treatments = rows.cells[TREATMENT_LINE]
        for arm, label in enumerate(self.labels):
            row_count = rows.weights.sum() if self.is_numeric else rows.weights[treatments == arm].sum()
            if round(row_count) < MIN_ARM_ROWS:
                raise DataError(
                    f"There is no overlap: the input has too few rows with an outcome and with '{name}' at "
                    f"{label}. An effect needs at least {MIN_ARM_ROWS} in a sample of "
                    f"{sample.weights.sum():,.0f} rows."
                )
            if self.is_numeric:
                margin = _RANGE_TOLERANCE * np.ptp(treatments)
                if not treatments.min() - margin <= arm <= treatments.max() + margin:
                    raise DataError(
                        f"There is no overlap: {label} is outside the range of '{name}' in the input."
                    )

    def find_violation(self, estimate: Estimate) -> str | None:
        """Return why `estimate` must not be reported, or None."""
        counts = [estimate.treated_row_count, estimate.row_count - estimate.treated_row_count]
        if (estimate.row_count if self.is_numeric else min(counts)) < MIN_ARM_ROWS:
            return f"There is no overlap: one treatment has fewer than {MIN_ARM_ROWS} rows with an outcome."
        if estimate.unsupported_share > (
            _MAX_EXTRAPOLATED_SHARE if self.is_numeric else _MAX_UNSUPPORTED_SHARE
        ):
            description = self._describe_share(estimate.unsupported_share, "practically never")
            return f"There is no overlap: {description}."
        return None

    def check_estimate(
        self, estimate: Estimate, models: NuisanceModels, sample: Sample, has_alternatives: bool
    ) -> None:
        """Raise DataError if the estimate for all rows has no overlap."""
        if not (reason := self.find_violation(estimate)):
            return
        if lines := _rank_treatment_predictors(models, sample):
            reason += (
                f" The strongest predictor of the treatment is '{self.line_names[lines[0]]}'. Keep only the "
                "rows that could get either treatment, or if a predictor cannot affect the outcome, omit it "
                "from `adjust`."
            )
        if has_alternatives:
            reason += " If a predictor follows the treatment, which the data cannot tell, learn with `tiers`."
        raise DataError(reason)

    def list_warnings(self, estimate: Estimate) -> Iterator[str]:
        if estimate.unsupported_share > _NOTABLE_UNSUPPORTED_SHARE * (10 if self.is_numeric else 1):
            description = self._describe_share(estimate.unsupported_share, "practically never")
            yield f"The overlap is weak: {description}. Their effect is extrapolated from other rows."
        elif estimate.weak_share > _NOTABLE_WEAK_SHARE and not self.is_numeric:
            description = self._describe_share(estimate.weak_share, "seldom")
            yield f"The overlap is weak: {description}. The interval may be too narrow."

    def _describe_share(self, share: float, frequency: str) -> str:
        return (
            f"in {share:.1%} of the rows, the adjustment variables have values with which one of "
            f"'{self.line_names[TREATMENT_LINE]}' = {self.labels[0]} and {self.labels[1]} is {frequency} "
            "observed"
        )


def _rank_treatment_predictors(models: NuisanceModels, sample: Sample) -> list[int]:
    """Return the covariates by the variance of their terms in the models of the treatment."""
    variances: dict[int, float] = {}
    for response in models.regressions.keys() & {Response.IN_ARMS, Response.TREATMENT}:
        regression, offset = models.regressions[response], 0
        for term in regression.terms:
            coefficients = regression.coefficients[offset : offset + count_columns(term)]
            offset += len(coefficients)
            variance = float(
                np.cov(build_design([term], sample.cells) @ coefficients, aweights=sample.weights, ddof=0)
            )
            for basis in term:
                variances[basis.line] = variances.get(basis.line, 0.0) + variance
    return sorted(variances, key=variances.__getitem__, reverse=True)

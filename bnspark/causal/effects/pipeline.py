"""The steps of `effect`: identify the effect, estimate it, check it and label the answer."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

from bnspark.causal.effects.checks import OverlapCheck
from bnspark.causal.effects.directions import list_candidate_graphs
from bnspark.causal.effects.estimation import SAMPLE_ROWS, Estimate, Estimates, estimate_effects
from bnspark.causal.effects.identification import EffectProblem, Identification, identify_effect
from bnspark.causal.effects.nuisance import GROUP_LINE, OUTCOME_LINE, TREATMENT_LINE, LineLayout
from bnspark.causal.effects.readers import NumberReader, Reader, StateReader, create_covariate_reader
from bnspark.causal.effects.rows import CachedRows, Sample
from bnspark.core.variables import Treatment
from bnspark.errors import DataError
from bnspark.logging import log_step
from bnspark.preprocessing.cell_counts import format_names
from bnspark.settings.effects import EffectSettings


@dataclass(frozen=True, eq=False)
class EffectPipeline:
    problem: EffectProblem
    treatment_reader: Reader
    outcome_reader: Reader
    has_binary_outcome: bool
    labels: tuple[str, str]  # Of `control` and `treated`.
    settings: EffectSettings
    cache_rows: Callable[[Sequence[Reader]], CachedRows]

    def compute_answer(self, adjustment_set: Sequence[int] | None) -> dict[str, Any]:
        """Return the answer of `Model.effect`, without the keys that repeat the question."""
        notes: list[str] = []
        if adjustment_set is None:
            identification = self._identify_effect(notes)
        else:
            by = [] if self.problem.by is None else [self.problem.by]
            identification = Identification((tuple(sorted({*adjustment_set, *by})),))
        variables = sorted(set().union(*identification.adjustment_sets))
        readers = self._create_readers(variables)
        layouts = [
            self._create_layout(readers, variables, members) for members in identification.adjustment_sets
        ]
        check = OverlapCheck(
            [reader.name for reader in readers], self.labels, layouts[0].is_numeric[TREATMENT_LINE]
        )
        log_step("estimating the effect")
        with self.cache_rows(readers) as rows:
            sample = rows.draw_sample(SAMPLE_ROWS)
            check.check_arms(sample)
            all_estimates = estimate_effects(rows, sample, layouts)
        models, (estimate, *subgroups) = all_estimates[0]
        if estimate is None:
            raise DataError("No row of the input has a value in every adjustment variable.")
        check.check_estimate(estimate, models, sample, has_alternatives=len(layouts) > 1)
        notes += [
            *check.list_warnings(estimate),
            *self._describe_missing_cells(all_estimates[0], rows, check),
        ]
        answer = self._label_estimate(estimate, check) | {
            "adjustment_set": [readers[line].name for line in models.layout.covariates],
            "input_rows": rows.row_count,
            **self._label_alternatives(all_estimates, identification, check, notes),
        }
        if self.problem.by is not None:
            labels = [*self.problem.result.network.states[self.problem.by], "(unseen)", "(missing)"]
            answer["subgroups"] = {
                label: self._label_estimate(subgroup, check)
                for label, subgroup in zip(labels, subgroups, strict=True)
                if subgroup is not None
            }
        return answer | {"warnings": notes}

    def _identify_effect(self, notes: list[str]) -> Identification:
        problem = self.problem
        graphs, is_reordered = list_candidate_graphs(problem, self._draw_covariate_sample)
        if is_reordered:
            notes.append(
                "The model's directions around the treatment conflict with the question or the rows, or "
                "were chosen to predict its target. They were inferred again from these rows. Check the "
                "adjustment set, or learn with `tiers` to say which variables precede the treatment."
            )
        columns = problem.result.variables
        relevant = problem.unobserved - problem.knowledge.find_later_variables(problem.treatment)
        if absent := {variable for variable in relevant if columns[variable].treatment != Treatment.LATENT}:
            notes.append(
                f"The input has no column for {problem.format_variables(absent)}. The estimate relies on the "
                "graph, in which no adjustment for them is needed."
            )
        return identify_effect(problem, graphs)

    def _draw_covariate_sample(self, variables: Sequence[int]) -> Sample:
        log_step("checking the directions around the treatment")
        columns = self.problem.result.variables
        with self.cache_rows(
            [create_covariate_reader(columns[index], self.settings) for index in variables]
        ) as rows:
            return rows.draw_sample(SAMPLE_ROWS)

    def _create_readers(self, variables: Sequence[int]) -> list[Reader]:
        columns, by = self.problem.result.variables, self.problem.by
        groups = [] if by is None else [StateReader(columns[by], self.settings)]
        covariates = [create_covariate_reader(columns[variable], self.settings) for variable in variables]
        return [self.treatment_reader, self.outcome_reader, *groups, *covariates]

    def _create_layout(
        self, readers: Sequence[Reader], variables: Sequence[int], members: Sequence[int]
    ) -> LineLayout:
        is_numeric = [isinstance(reader, NumberReader) for reader in readers]
        is_numeric[OUTCOME_LINE] = not self.has_binary_outcome
        covariates = tuple(len(readers) - len(variables) + variables.index(member) for member in members)
        optional_lines = frozenset(
            line for line in covariates if readers[line].column.missing_state is not None
        )
        group_count = 0 if self.problem.by is None else len(readers[GROUP_LINE].column.states) + 2
        return LineLayout(tuple(is_numeric), covariates, optional_lines, group_count)

    def _label_estimate(self, estimate: Estimate, check: OverlapCheck) -> dict[str, Any]:
        margin = NormalDist().inv_cdf(0.5 + self.settings.confidence_level / 2) * estimate.standard_error
        values: dict[str, Any] = {
            "effect": estimate.effect,
            "standard_error": estimate.standard_error,
            "interval": [estimate.effect - margin, estimate.effect + margin],
            "control_mean": estimate.control_mean,
            "treated_mean": estimate.control_mean + estimate.effect,
        }
        if reason := check.find_violation(estimate):
            values = dict.fromkeys(values) | {"reason": reason}
        return values | {
            "unadjusted": estimate.unadjusted if math.isfinite(estimate.unadjusted) else None,
            "rows": estimate.row_count,
            "overlap": {"unsupported_share": estimate.unsupported_share, "weak_share": estimate.weak_share},
        }

    def _label_alternatives(
        self,
        all_estimates: Sequence[Estimates],
        identification: Identification,
        check: OverlapCheck,
        notes: list[str],
    ) -> dict[str, Any]:
        labelled = [
            {"adjustment_set": [check.line_names[line] for line in models.layout.covariates]}
            | self._label_estimate(estimate, check)
            for models, (estimate, *_) in all_estimates
            if estimate is not None
        ]
        effects = [entry["effect"] for entry in labelled if entry["effect"] is not None]
        if len(all_estimates) > 1:
            is_complete = identification.is_complete and len(effects) == len(all_estimates)
            notes.append(
                "The effect depends on directions that the data cannot tell, between the treatment and "
                f"{self.problem.format_variables(identification.open_variables)}. Over "
                f"{'the' if is_complete else 'some of the'} equivalent graphs it ranges from "
                f"{min(effects):.4g} to {max(effects):.4g}. Settle them with `tiers` in learning, or with "
                "`adjust`."
            )
        return {"range": [min(effects), max(effects)], "alternatives": labelled[1:]}

    def _describe_missing_cells(
        self, estimates: Estimates, rows: CachedRows, check: OverlapCheck
    ) -> Iterator[str]:
        models, shares, names = estimates.models, rows.missing_shares, check.line_names
        if shares[OUTCOME_LINE]:
            yield (
                f"The outcome is missing in {shares[OUTCOME_LINE]:.1%} of the rows. The estimate assumes "
                "that this depends only on the treatment and the adjustment variables."
            )
        if models.required_lines:
            yield (
                "Rows with a missing value in "
                f"{format_names([repr(names[line]) for line in models.required_lines])} are left out, and "
                "the complete rows are weighted to stand for them."
            )
        unadjusted = set(models.layout.covariates) - {*models.required_lines, *models.layout.optional_lines}
        if incomplete := [repr(names[line]) for line in sorted(unadjusted) if shares[line]]:
            yield (
                f"A missing value in {format_names(incomplete)} counts as a state, because too few rows are "
                "complete. Confounding by the unknown values remains in those rows."
            )

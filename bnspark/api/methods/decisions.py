"""The methods of `Model` that support decisions and state uncertainty."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from bnspark.api.context import ExecutionContext
from bnspark.api.signatures import expose_settings
from bnspark.core.result import Result
from bnspark.errors import SettingsError
from bnspark.settings import resolve_settings
from bnspark.settings.inference import DecideSettings, ObservationSettings, SensitivitySettings

if TYPE_CHECKING:
    from pandas import DataFrame

type Assignments = Mapping[str, Any] | None


class DecisionMethods:
    result: Result

    @property
    def posterior(self) -> DataFrame:
        """One row for each possible arc, with its posterior probability. It needs `posterior_samples`."""
        from bnspark.persistence.tables import build_table

        return build_table(self.result, "posterior").to_pandas()

    @expose_settings(DecideSettings, exclude=["overwrite"])
    def decide(self, given: Assignments = None, **settings: Any) -> dict[str, Any]:
        """Solve the influence diagram: find the policies that maximize the expected utility.

        A decision remembers the decisions from which a directed path leads to it, and what those observed.
        See docs/decisions.md.

        Args:
            given: The evidence, as for `query`, and the option of each decision that has been made.
            **settings: `limited_memory`, under which a decision knows only its parents, and `memory_limit`.

        Returns:
            `expected_utility`, and `policies` with a list of rules for each decision. A rule has the
            observed states (`given`), their `probability`, the `choice` and the `expected_utilities` of the
            options. A sampled answer also has `approximate` and `standard_error`.

        Raises:
            SettingsError: A variable, a state or a setting is invalid.
            DataError: The model has no decision or no utility, or the evidence has probability zero.
        """
        from bnspark.decision.policies import solve_diagram

        return solve_diagram(self.result, given, _resolve_settings(DecideSettings, settings))

    @expose_settings(ObservationSettings, exclude=["overwrite"])
    def rank_observations(
        self, target: str | None = None, given: Assignments = None, **settings: Any
    ) -> dict[str, Any]:
        """Rank the variables by the value of observing each one next (the value of information).

        Args:
            target: The variable to predict. By default, the value is that for the decisions of an influence
                diagram, or else for the target that the model was learned with.
            given: The evidence, as for `decide`.
            **settings: `observation_cost` as `{variable: cost}`; `cost_matrix` for a target, without which
                each error costs 1; `limited_memory` for a diagram; and `memory_limit`.

        Returns:
            `observations`, best first, each with its `variable`, `value`, `cost` and `net_value`. Also the
            `expected_utility` of a diagram, or the `prediction` and its `expected_cost`, as they are now.

        Raises:
            SettingsError: There is no target, or a variable, a state, a cost or a setting is invalid.
            DataError: The evidence has probability zero.
        """
        from bnspark.api.costs import load_costs
        from bnspark.decision.observations import rank_for_diagram, rank_for_target

        resolved = _resolve_settings(ObservationSettings, settings)
        if self._is_about_decisions(target or resolved.cost_matrix, resolved):
            return rank_for_diagram(self.result, given, resolved)
        with ExecutionContext(resolved) as context:
            costs = load_costs(self.result, target, resolved.cost_matrix, context)
        return rank_for_target(self.result, target, given, costs, resolved)

    @expose_settings(SensitivitySettings, exclude=["overwrite"])
    def rank_parameters(
        self,
        target: str | None = None,
        given: Assignments = None,
        *,
        do: Assignments = None,
        **settings: Any,
    ) -> dict[str, Any]:
        """Rank the parameters by the derivative of an answer with respect to each (sensitivity analysis).

        Args:
            target: The answer, as `"variable=state"` or `"variable>number"`. A name alone stands for the most
                probable state, or for the mean of a continuous variable. By default, the answer is the
                expected utility of an influence diagram, or else concerns the model's target.
            given: The evidence, as for `query`.
            do: The interventions, as for `query`.
            **settings: `top`, `limited_memory` for a diagram, and `memory_limit`.

        Returns:
            The answer as `probability`, `mean` or `expected_utility`, and `parameters` by descending
            magnitude of their `derivative`. See docs/uncertainty.md.

        Raises:
            SettingsError: There is no target, or a variable, a state or a setting is invalid.
            DataError: The evidence has probability zero.
        """
        from bnspark.decision.sensitivity import rank_for_diagram, rank_for_query

        resolved = _resolve_settings(SensitivitySettings, settings)
        if self._is_about_decisions(target or do, resolved):
            return rank_for_diagram(self.result, given, resolved)
        return rank_for_query(self.result, target, given, do, resolved)

    def _is_about_decisions(self, has_target: object, settings: DecideSettings) -> bool:
        is_about_decisions = self.result.decision_problem is not None and not has_target
        if settings.limited_memory and not is_about_decisions:
            raise SettingsError("`limited_memory` applies only to an influence diagram, without `target`.")
        return is_about_decisions


def _resolve_settings[Settings: DecideSettings](
    settings_type: type[Settings], values: Mapping[str, Any]
) -> Settings:
    from bnspark.api.outputs import check_overwrite_applies

    settings = resolve_settings(settings_type, values)
    check_overwrite_applies(None, settings)
    return settings

"""The methods of `Model` that answer causal questions."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from bnspark.api.context import ExecutionContext
from bnspark.api.signatures import expose_settings
from bnspark.core.result import Result
from bnspark.core.variables import Treatment
from bnspark.errors import SettingsError
from bnspark.settings import resolve_settings
from bnspark.settings.effects import EffectSettings

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

type Names = str | Iterable[str]


class EffectMethods:
    result: Result

    @expose_settings(EffectSettings)
    def effect(
        self,
        data: Any,
        treatment: str,
        control: Any,
        treated: Any,
        outcome: str | Mapping[str, Any],
        *,
        by: str | None = None,
        spark: SparkSession | None = None,
        **settings: Any,
    ) -> dict[str, Any]:
        """Estimate the average causal effect of a treatment from the rows of a table. See docs/effects.md.

        Args:
            data: A table, as for `bnspark.learn`.
            treatment: The variable that would be set.
            control: Its baseline: a state, a number, a range such as `"<10"`, or a set of states.
            treated: The value to compare with `control`, of the same form.
            outcome: `"churn=yes"` or `{"churn": "yes"}` for the probability of a state or a range, or the
                name of a numeric variable for its mean. For two states, a name means the second.
            by: A variable that precedes the treatment. The effect is also estimated in each of its states.
            spark: A session to use. It is not stopped or reconfigured.
            **settings: `adjust`, `confidence_level`, `weight`, and the reading and engine settings.

        Returns:
            The `effect` with its `standard_error`, `interval` and `adjustment_set`, the `unadjusted`
            difference, the `overlap`, the `range` over equivalent graphs, and with `by` the `subgroups`.

        Raises:
            SettingsError: An argument is invalid, or contradicts the model's prior knowledge.
            DataError: The table cannot be read or lacks a column, or the effect is not identifiable or has
                no overlap.
        """
        from bnspark.api.effects import EffectQuestion, estimate_effect

        resolved = resolve_settings(EffectSettings, settings)
        question = EffectQuestion(treatment, control, treated, outcome, by)
        with ExecutionContext(resolved, spark) as context:
            return estimate_effect(self.result, data, question, resolved, context)

    def is_d_separated(self, first: Names, second: Names, given: Names = ()) -> bool:
        """Return whether the graph makes `first` independent of `second`, given the variables `given`.

        Each argument is a name or a collection of names. Raises SettingsError if a name is unknown or is in
        two arguments.
        """
        from bnspark.causal.separation import is_d_separated

        sources, targets, conditions = self._resolve_disjoint_names(first, second, given)
        return is_d_separated(self.result.network.parents, sources, targets, set(conditions))

    def is_adjustment_set(self, treatment: str, outcome: str, variables: Names) -> bool:
        """Return whether adjusting for `variables` gives the total effect, if every arc is causal.

        Raises SettingsError if a name is unknown or is in two arguments.
        """
        from bnspark.causal.separation import is_adjustment_set

        (source,), (target,), members = self._resolve_disjoint_names([treatment], [outcome], variables)
        return is_adjustment_set(self.result.network.parents, source, target, set(members))

    def find_adjustment_set(
        self, treatment: str, outcome: str, *, minimal: bool = False, unobserved: Names = ()
    ) -> list[str] | None:
        """Find variables to adjust for, if every arc of the graph is causal.

        Args:
            treatment: The variable that would be set.
            outcome: The variable whose response is measured.
            minimal: Return a set from which no variable can be removed. By default, the set has all
                ancestors of both variables that do not descend from `treatment`.
            unobserved: Variables that cannot be used. Latent variables never are.

        Returns:
            The names, or None if no valid set exists.

        Raises:
            SettingsError: A name is unknown, or is in two arguments.
        """
        from bnspark.causal.separation import find_adjustment_set, minimize_adjustment_set

        (source,), (target,), hidden = self._resolve_disjoint_names([treatment], [outcome], unobserved)
        columns, parents = self.result.variables, self.result.network.parents
        hidden += [index for index, column in enumerate(columns) if column.treatment == Treatment.LATENT]
        if (members := find_adjustment_set(parents, source, target, hidden)) is None:
            return None
        members = minimize_adjustment_set(parents, source, target, members) if minimal else members
        return [columns[member].name for member in sorted(members)]

    def _resolve_disjoint_names(self, *arguments: Names) -> list[list[int]]:
        from bnspark.preprocessing.query_encoding import QueryEncoder

        groups = list(map(QueryEncoder(self.result).get_variables, arguments))
        variables = [variable for group in groups for variable in group]
        for variable in variables:
            if variables.count(variable) > 1:
                raise SettingsError(f"'{self.result.network.names[variable]}' is in more than one argument.")
        return groups

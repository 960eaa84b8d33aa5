"""The methods of `Model` that attribute rows and changes to their causes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from bnspark.api.context import ExecutionContext
from bnspark.api.signatures import expose_settings
from bnspark.core.result import Result
from bnspark.settings import resolve_settings
from bnspark.settings.attribution import AttributeChangeSettings, AttributeSettings
from bnspark.storage.locations import Uri

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


class AttributionMethods:
    result: Result

    @expose_settings(AttributeSettings)
    def attribute(
        self,
        data: Any,
        target: str | None = None,
        output: Uri | None = None,
        *,
        spark: SparkSession | None = None,
        **settings: Any,
    ) -> Any:
        """Add to every row of a table the variables whose own mechanism behaved unusually.

        `root_causes` lists them, most probable first, and `root_cause_scores` has their probabilities. With a
        target, `contributions` maps each input to its part of `explained_value` - `base_value`, which is the
        predicted mean or probability of `explained_class`, less the same without evidence. See
        docs/attribution.md.

        Args:
            data: A table, as for `bnspark.learn`.
            target: `COLUMN` or `COLUMN=STATE`. By default, the model's target. The state defaults to the
                second of two classes, and otherwise to each row's predicted class.
            output: The path at which to write the rows as Parquet.
            spark: A session to use. It is not stopped or reconfigured.
            **settings: `max_causes`, and the reading and engine settings.

        Returns:
            Without `output`, the rows, in the same table type as `predict` returns. With `output`, the counts
            of rows and of marginalized cells.

        Raises:
            SettingsError: A setting, `target` or `output` is invalid.
            DataError: The table cannot be read, or has none of the model's columns.
        """
        from bnspark.api.attribution import attribute_rows

        resolved = resolve_settings(AttributeSettings, settings)
        with ExecutionContext(resolved, spark) as context:
            return attribute_rows(self.result, data, target, output, resolved, context)

    @expose_settings(AttributeChangeSettings)
    def attribute_change(
        self,
        before: Any,
        after: Any,
        target: str | None = None,
        *,
        spark: SparkSession | None = None,
        **settings: Any,
    ) -> dict[str, Any]:
        """Split the change in a target between two tables over the mechanisms that changed.

        Args:
            before: The earlier table, as for `bnspark.learn`.
            after: The later table.
            target: `COLUMN` for a mean, or `COLUMN=STATE` for the rate of a state, which defaults to the
                second of two. By default, the model's target.
            spark: A session to use. It is not stopped or reconfigured.
            **settings: `weight`, `include_separating`, and the reading and engine settings.

        Returns:
            The observed `change`, `contributions` as `{variable: number}`, which sum to it, and their 95%
            confidence `intervals`. docs/attribution.md lists the other keys.

        Raises:
            SettingsError: A setting or `target` is invalid.
            DataError: A table cannot be read, lacks a column that the target depends on, or has no rows.
        """
        from bnspark.api.attribution import attribute_change

        resolved = resolve_settings(AttributeChangeSettings, settings)
        with ExecutionContext(resolved, spark) as context:
            return attribute_change(self.result, before, after, target, resolved, context)

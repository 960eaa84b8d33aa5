"""The methods of `Model` that return a changed model. None of them changes the model that it is called on."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

from bnspark.api.context import ExecutionContext
from bnspark.api.signatures import expose_settings
from bnspark.core.result import Result
from bnspark.settings import resolve_settings
from bnspark.settings.updating import RefitSettings, UpdateSettings
from bnspark.storage.locations import Uri

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from bnspark.api.building import LinearGaussianCPD, TableCPD


class EditingMethods:
    def __init__(self, result: Result) -> None:
        self.result = result

    @expose_settings(UpdateSettings)
    def update(
        self, data: Any, output: Uri | None = None, *, spark: SparkSession | None = None, **settings: Any
    ) -> Self:
        """Add rows to the model's statistics, under the same graph and encoding. See docs/updating.md.

        Args:
            data: The new rows: a table, as for `bnspark.learn`.
            output: The directory in which to publish the updated model. By default nothing is written.
            spark: A session to use. It is not stopped or reconfigured.
            **settings: `forgetting_factor`, and the reading and engine settings.

        Returns:
            A new model, fitted to the old and the new rows together. `manifest["updates"]` has the counts of
            rows and of unknown cells. Unseen values and absent columns also give an `AnswerWarning`.

        Raises:
            SettingsError: A setting or `output` is invalid, or the model has no counts or was edited.
            DataError: The table cannot be read, or has none of the model's columns.
        """
        from bnspark.api.updating import update_result

        resolved = resolve_settings(UpdateSettings, settings)
        with ExecutionContext(resolved, spark) as context:
            return type(self)(update_result(self.result, data, output, resolved, context))

    @expose_settings(RefitSettings)
    def refit(
        self, data: Any, output: Uri | None = None, *, spark: SparkSession | None = None, **settings: Any
    ) -> Self:
        """Fit the CPDs to `data` alone, under the same graph and encoding: `update` with no old rows.

        Args:
            data: A table, as for `bnspark.learn`.
            output: The directory in which to publish the refitted model. By default nothing is written.
            spark: A session to use. It is not stopped or reconfigured.
            **settings: The reading and engine settings.

        Returns:
            A new model.

        Raises:
            SettingsError: A setting or `output` is invalid.
            DataError: The table cannot be read, or has none of the model's columns.
        """
        resolve_settings(RefitSettings, settings)
        return self.update(data, output, spark=spark, forgetting_factor=0, **settings)

    def with_arc(self, source: str, target: str) -> Self:
        """Return a copy with the arc `source` → `target`. It has no effect until `refit` or `with_cpd`.

        Raises SettingsError if a variable is unknown, or if the arc exists or closes a cycle.
        """
        from bnspark.api.editing import add_arc

        return type(self)(add_arc(self.result, source, target))

    def without_arc(self, source: str, target: str) -> Self:
        """Return a copy without the arc `source` → `target`, in which `target`'s CPD averages over `source`.

        Raises SettingsError if the model has no such arc.
        """
        from bnspark.api.editing import remove_arc

        return type(self)(remove_arc(self.result, source, target))

    def with_cpd(self, variable: str, cpd: TableCPD | LinearGaussianCPD) -> Self:
        """Return a copy in which `variable` has `cpd`, and the parents that `cpd` names.

        Raises SettingsError if `cpd` does not fit the model's variables, or closes a cycle.
        """
        from bnspark.api.editing import set_cpd

        return type(self)(set_cpd(self.result, variable, cpd))

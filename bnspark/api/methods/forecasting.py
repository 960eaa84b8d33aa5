"""The methods of `Model` that forecast, filter and smooth over time."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

from bnspark.api.context import ExecutionContext
from bnspark.api.signatures import expose_settings
from bnspark.core.result import Result
from bnspark.settings import LearnSettings, resolve_settings
from bnspark.settings.temporal import SeriesSettings
from bnspark.storage.locations import Uri

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


class ForecastingMethods:
    def __init__(self, result: Result) -> None:
        self.result = result

    @expose_settings(SeriesSettings)
    def forecast(
        self,
        data: Any,
        target: str | None = None,
        horizon: int = 1,
        output: Uri | None = None,
        *,
        spark: SparkSession | None = None,
        **settings: Any,
    ) -> Any:
        """Forecast a variable for each entity, at each of the steps after its last row.

        A row has the entity, the time, `step`, `prediction`, `probabilities` and `standard_error`, which is 0
        if the forecast is exact. A continuous target gets its mean and an interval. See docs/forecasting.md.

        Args:
            data: The history: a table, as for `bnspark.learn`, with the model's time and entity columns.
            target: The variable to forecast. By default, the model's target, or else its latent variable.
                For an event log, the event type.
            horizon: The number of steps.
            output: The path at which to write the rows as Parquet.
            spark: A session to use. It is not stopped or reconfigured.
            **settings: `interval_level`, `samples`, `seed`, and the reading and engine settings.

        Returns:
            Without `output`, the rows, in the same table type as `predict` returns. With `output`, the counts
            of entities, of rows and of marginalized cells.

        Raises:
            SettingsError: The model has no time column, or an argument is invalid.
            DataError: The table cannot be read, or its times are invalid.
        """
        from bnspark.api.forecasting import forecast_rows

        resolved = resolve_settings(SeriesSettings, settings)
        with ExecutionContext(resolved, spark) as context:
            return forecast_rows(self.result, data, target, horizon, output, resolved, context)

    @expose_settings(SeriesSettings)
    def filter(
        self,
        data: Any,
        target: str | None = None,
        output: Uri | None = None,
        *,
        spark: SparkSession | None = None,
        **settings: Any,
    ) -> Any:
        """Add to every row the posterior of a variable, given that row and the earlier rows of its entity.

        The columns are `prediction`, `probabilities` and `standard_error`, as for `forecast`.

        Args:
            data: A table, as for `forecast`.
            target: The variable to estimate. By default, the model's latent variable, or else its target.
            output: The path at which to write the rows as Parquet.
            spark: A session to use. It is not stopped or reconfigured.
            **settings: As for `forecast`.

        Returns:
            Without `output`, the rows, in the same table type as `predict` returns. With `output`, the counts
            of rows and of marginalized cells.

        Raises:
            SettingsError: The model has no time column, or an argument is invalid.
            DataError: The table cannot be read, or its times are invalid.
        """
        from bnspark.api.forecasting import estimate_states

        resolved = resolve_settings(SeriesSettings, settings)
        with ExecutionContext(resolved, spark) as context:
            return estimate_states(self.result, data, target, output, resolved, context, is_smoothing=False)

    @expose_settings(SeriesSettings)
    def smooth(
        self,
        data: Any,
        target: str | None = None,
        output: Uri | None = None,
        *,
        spark: SparkSession | None = None,
        **settings: Any,
    ) -> Any:
        """Add to every row the posterior of a variable, given all the rows of its entity.

        Args:
            data: A table, as for `forecast`.
            target: The variable to estimate. By default, the model's latent variable, or else its target.
            output: The path at which to write the rows as Parquet.
            spark: A session to use. It is not stopped or reconfigured.
            **settings: As for `forecast`.

        Returns:
            The rows or their counts, as for `filter`.

        Raises:
            SettingsError: The model has no time column, or an argument is invalid.
            DataError: The table cannot be read, or its times are invalid.
        """
        from bnspark.api.forecasting import estimate_states

        resolved = resolve_settings(SeriesSettings, settings)
        with ExecutionContext(resolved, spark) as context:
            return estimate_states(self.result, data, target, output, resolved, context, is_smoothing=True)

    def to_dynamic(
        self,
        time_column: str,
        entity_column: str | None = None,
        *,
        time_step: float | str | None = None,
        static: Sequence[str] | str = (),
        latent: Sequence[str] | str = (),
    ) -> Self:
        """Return the dynamic model of a network whose variables are named as in `x` and `x[t-1]`.

        The CPDs of the lagged variables describe the start of a series. A lagged variable that the network
        lacks repeats the CPD of the next step.

        Args:
            time_column: The column that orders the rows of the tables to which the model is applied.
            entity_column: The column that identifies each series. By default, a table is one series.
            time_step: A duration such as `"5min"` if the times are dates or timestamps, or else a number.
                By default, 1.
            static: The variables that are constant for each entity.
            latent: The variables that have no column.

        Returns:
            A new model.

        Raises:
            SettingsError: An argument is invalid, an arc points backward in time, or a CPD is lacking.
        """
        from bnspark.api.dynamic_building import create_dynamic_result

        options = {"time_column": time_column, "entity_column": entity_column, "time_step": time_step}
        has_timestamps = time_step is not None and not isinstance(time_step, Real)
        names = ([group] if isinstance(group, str) else list(group) for group in (static, latent))
        settings = resolve_settings(LearnSettings, options)
        return type(self)(create_dynamic_result(self.result, settings, has_timestamps, *names))

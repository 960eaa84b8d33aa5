"""`Model` and `load`. Each method creates an `ExecutionContext` if it needs one, and delegates."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

from bnspark.api.context import ExecutionContext
from bnspark.api.methods.attribution import AttributionMethods
from bnspark.api.methods.decisions import DecisionMethods
from bnspark.api.methods.editing import EditingMethods
from bnspark.api.methods.effects import EffectMethods
from bnspark.api.methods.forecasting import ForecastingMethods
from bnspark.api.signatures import expose_settings
from bnspark.core.network import Network
from bnspark.errors import BnsparkError, SettingsError
from bnspark.settings import resolve_settings
from bnspark.settings.inference import (
    EvaluateSettings,
    ImputeSettings,
    PosteriorSettings,
    PredictSettings,
    QuerySettings,
)
from bnspark.settings.temporal import SampleSettings
from bnspark.storage.locations import Uri

if TYPE_CHECKING:
    from pandas import DataFrame
    from pyspark.sql import SparkSession

    from bnspark.evaluation.comparison import Comparison
    from bnspark.prediction.queries import QueryService

type Assignments = Mapping[str, Any] | None

_MAX_NAMES_IN_REPR = 6


class Model(EditingMethods, ForecastingMethods, EffectMethods, AttributionMethods, DecisionMethods):
    """A Bayesian network, as returned by `bnspark.learn`, `bnspark.load` or `bnspark.build`."""

    @property
    def network(self) -> Network:
        """The graph and the conditional probability distributions."""
        return self.result.network

    @property
    def variables(self) -> list[str]:
        """The names of the network's variables."""
        return list(self.network.names)

    @property
    def states(self) -> dict[str, list[str]]:
        """The states of each variable."""
        return dict(zip(self.network.names, map(list, self.network.states), strict=True))

    @property
    def arcs(self) -> list[tuple[str, str]]:
        """Each arc as (source, target). `edges` has their details."""
        names = self.network.names
        return [(names[arc.source], names[arc.target]) for arc in self.result.arcs]

    @property
    def manifest(self) -> dict[str, Any]:
        """The settings, versions and summary statistics of the learning run. Empty for a network file."""
        return self.result.manifest

    @property
    def edges(self) -> DataFrame:
        """One row for each arc, with its strength and whether its direction is compelled."""
        return self._build_frame("edges")

    @property
    def columns(self) -> DataFrame:
        """One row for each input column, with its treatment and the reason for it (variables.parquet)."""
        return self._build_frame("variables")

    @property
    def cpds(self) -> DataFrame:
        """One row for each variable, with the kind of its CPD and the parameters (cpds.parquet)."""
        return self._build_frame("cpds")

    @property
    def discrepancies(self) -> DataFrame:
        """One row for each pair of variables whose table in the network differs from the counted one."""
        return self._build_frame("discrepancies")

    @property
    def cpts(self) -> DataFrame:
        """One row for each cell of each probability table."""
        return self._build_frame("cpts")

    @property
    def independences(self) -> DataFrame:
        """One row for each link that a conditional independence test removed."""
        return self._build_frame("independences")

    @property
    def missingness(self) -> DataFrame:
        """One row for each column that had unknown values, with what its missingness depends on."""
        return self._build_frame("missingness")

    @property
    def trace(self) -> DataFrame:
        """One row for each stage of learning."""
        return self._build_frame("trace")

    @expose_settings(PosteriorSettings)
    def query(
        self,
        variables: str | Sequence[str] | None = None,
        given: Assignments = None,
        *,
        do: Assignments = None,
        joint: bool = False,
        **settings: Any,
    ) -> dict[Any, Any]:
        """Compute posterior distributions.

        Args:
            variables: One variable's name, or a list of names.
            given: The evidence: for each variable a value, a state, a range such as `">60"`, a set of
                states, or `{state: likelihood}` (soft evidence).
            do: The interventions: for each variable the state or the value to which it is set.
            joint: Return the joint distribution of `variables` instead of their marginals.
            **settings: `memory_limit`, `credible_level`, and `approximate` with `samples` and `seed`.

        Returns:
            A `Distribution`, which is a dict `{state: probability}`, for one variable, and one for each
            variable of a list. That of a continuous variable is a `NumericDistribution`, with `mean`,
            `deviation`, `quantiles` and `histogram`. Where exact inference is not feasible, the answer is
            sampled, has a `standard_error`, and comes with an `AnswerWarning`. With `approximate`,
            `{"probabilities": ..., "standard_error": ...}`.

        Raises:
            SettingsError: A variable, a state or a setting is invalid.
            DataError: The evidence has probability zero.
        """
        return self._get_query_service(variables, given, do).query(variables, given, do, joint, settings)

    def explain(
        self,
        given: Assignments = None,
        *,
        do: Assignments = None,
        variables: str | Sequence[str] | None = None,
        memory_limit: float | None = None,
    ) -> dict[str, Any]:
        """Find the most probable explanation (MPE), or the MAP assignment of `variables`.

        Args:
            given: The evidence, as for `query`.
            do: The interventions, as for `query`.
            variables: The variables to maximize over. By default, all that are unobserved.
            memory_limit: The memory limit of exact inference, as for `query`.

        Returns:
            The most probable joint assignment, with its probability. Beyond `memory_limit` it is the best
            that a search finds, and the answer also has `approximate` and `standard_error`.

        Raises:
            SettingsError: A variable or a state is invalid.
            DataError: The evidence has probability zero.
        """
        service = self._get_query_service(variables, given, do)
        return service.explain(variables, given, do, {"memory_limit": memory_limit})

    @expose_settings(QuerySettings)
    def drivers(
        self, target: str | None = None, given: Assignments = None, **settings: Any
    ) -> dict[str, Any]:
        """Rank the variables by their mutual information with a target.

        Args:
            target: The target variable. By default, the one that the model was learned with.
            given: The evidence, as for `query`.
            **settings: Inference settings, such as `memory_limit`.

        Returns:
            The target's Markov blanket, and the other variables with their mutual information in bits.
            A sampled answer also has `approximate`, and a `standard_error` for each variable.

        Raises:
            SettingsError: There is no target, or a variable, a state or a setting is invalid.
        """
        return self._get_query_service(target, given).drivers(target, given, settings)

    @expose_settings(PredictSettings)
    def predict(
        self,
        data: Any,
        target: str | None = None,
        output: Uri | None = None,
        *,
        spark: SparkSession | None = None,
        **settings: Any,
    ) -> Any:
        """Add the columns `prediction`, `probabilities` and `log_likelihood` to every row of a table.

        A continuous target gets its mean, with `prediction_lower` and `prediction_upper`. A row that is too
        costly for exact inference is sampled. See docs/prediction.md.

        Args:
            data: A table, as for `bnspark.learn`.
            target: The variable to predict. By default, the one that the model was learned with. With no
                target, only `log_likelihood` is added.
            output: The path at which to write the rows as Parquet.
            spark: A session to use. It is not stopped or reconfigured.
            **settings: The reading, engine and prediction settings of docs/settings.md.

        Returns:
            Without `output`, the rows: a lazy DataFrame on Spark, an Arrow table for Arrow input, and
            otherwise a pandas DataFrame. With `output`, the counts of rows and of marginalized cells.

        Raises:
            SettingsError: A setting or `output` is invalid, or a lazy DataFrame would outlive its session.
            DataError: The table cannot be read.
        """
        from bnspark.api.prediction import predict_rows

        resolved = resolve_settings(PredictSettings, settings)
        with ExecutionContext(resolved, spark) as context:
            return predict_rows(self.result, data, target, output, resolved, context)

    @expose_settings(ImputeSettings)
    def impute(
        self, data: Any, output: Uri | None = None, *, spark: SparkSession | None = None, **settings: Any
    ) -> Any:
        """Fill the missing cells of the model's columns, keeping the table's rows, columns and types.

        Args:
            data: A table, as for `bnspark.learn`.
            output: The path at which to write the rows as Parquet.
            spark: A session to use. It is not stopped or reconfigured.
            **settings: `draw` with `seed`, `probabilities`, and the reading and engine settings. By default
                each cell gets its most probable value, or if continuous its mean. See docs/imputation.md.

        Returns:
            Without `output`, the rows, in the same table type as `predict` returns. With `output`, the counts
            of rows and of filled and unfilled cells.

        Raises:
            SettingsError: A setting or `output` is invalid, or a lazy DataFrame would outlive its session.
            DataError: The table cannot be read, or has none of the model's columns.
        """
        from bnspark.api.imputation import impute_rows

        resolved = resolve_settings(ImputeSettings, settings)
        with ExecutionContext(resolved, spark) as context:
            return impute_rows(self.result, data, output, resolved, context)

    @expose_settings(EvaluateSettings)
    def evaluate(
        self,
        data: Any,
        target: str | None = None,
        output: Uri | None = None,
        *,
        align_with: Model | Uri | None = None,
        spark: SparkSession | None = None,
        **settings: Any,
    ) -> dict[str, Any]:
        """Measure how well the model fits a table and predicts a target.

        Args:
            data: A table, as for `bnspark.learn`.
            target: The variable for which to compute classification metrics.
            output: A file in which to also write the metrics as JSON.
            align_with: Another model or its path. The rows are scored under an encoding common to both.
            spark: A session to use. It is not stopped or reconfigured.
            **settings: The reading, engine and evaluation settings of docs/settings.md.

        Returns:
            The mean log-likelihood of the rows and, with a target, its classification metrics.

        Raises:
            SettingsError: A setting or `output` is invalid.
            DataError: The table cannot be read, or lacks `target`.
        """
        from bnspark.api.evaluation import evaluate_result

        resolved = resolve_settings(EvaluateSettings, settings)
        with ExecutionContext(resolved, spark) as context:
            return evaluate_result(
                self.result, data, target, output, resolved, context, align_with=align_with
            )

    @expose_settings(SampleSettings)
    def sample(
        self,
        rows: int,
        output: Uri | None = None,
        *,
        seed: int = 0,
        complete: bool = False,
        spark: SparkSession | None = None,
        **settings: Any,
    ) -> Any:
        """Draw a synthetic table, with the columns and the types of the training table.

        Args:
            rows: The number of rows.
            output: The path at which to write the rows as Parquet.
            seed: The random seed. The same seed gives the same rows on both engines.
            complete: Whether to write a value in the cells that would be unknown values.
            spark: A session to use. It is not stopped or reconfigured.
            **settings: `engine`, `master`, `remote`, `overwrite` and `quiet`. For a dynamic model, `steps` is
                the number of rows in each series.

        Returns:
            Without `output`, a pandas DataFrame, or a lazy DataFrame on Spark. With `output`, None.

        Raises:
            SettingsError: An argument is invalid, or a lazy DataFrame would outlive its session.
        """
        from bnspark.api.sampling import sample_rows

        resolved = resolve_settings(SampleSettings, settings)
        with ExecutionContext(resolved, spark) as context:
            return sample_rows(self.result, rows, output, resolved, context, seed=seed, complete=complete)

    def compare(self, other: Model | Uri, *, spark: SparkSession | None = None) -> Comparison:
        """Compare this model with another.

        Args:
            other: The later model, or its path.
            spark: The session through which to read `other`.

        Returns:
            The differences in variables, arcs and probabilities.

        Raises:
            DataError: `other` cannot be read.
        """
        from bnspark.evaluation.comparison import compare_results

        return compare_results(
            self.result, (other if isinstance(other, Model) else load(other, spark)).result
        )

    def export(
        self,
        path: Uri,
        *,
        overwrite: bool = False,
        show_rare_values: bool = False,
        spark: SparkSession | None = None,
    ) -> None:
        """Write a network file, a picture or the HTML report.

        Args:
            path: The file. Its suffix selects the format; docs/exchange.md lists them.
            overwrite: Replace an existing file.
            show_rare_values: Do not mask the values that occur in fewer than 10 of at least 1,000 rows.
            spark: The session through which to write.

        Raises:
            SettingsError: The suffix is unknown, or `path` exists or cannot be written.
        """
        from bnspark.api.export import export_result

        with ExecutionContext(spark=spark) as context:
            export_result(self.result, path, context, overwrite=overwrite, show_rare_values=show_rare_values)

    def save(
        self,
        output: Uri,
        *,
        overwrite: bool = False,
        show_rare_values: bool | None = None,
        spark: SparkSession | None = None,
    ) -> None:
        """Publish a result directory, which `bnspark.load` opens.

        Args:
            output: The directory.
            overwrite: Replace an existing result.
            show_rare_values: As for `export`, in network.bif and report.html. By default, the setting that
                the model was learned with. The Parquet tables always hold every value.
            spark: The session through which to write.

        Raises:
            SettingsError: `output` holds a result and `overwrite` is false, or it holds conflicting files.
            BnsparkError: The result cannot be written.
        """
        from bnspark.api.export import save_result

        with ExecutionContext(spark=spark) as context:
            directory = context.resolve_location(output)
            save_result(self.result, directory, overwrite=overwrite, show_rare_values=show_rare_values)

    def to_pgmpy(self) -> Any:
        """Return a pgmpy `LinearGaussianBayesianNetwork` if the model is one, else a discrete network.

        Warns if a table of the `DiscreteBayesianNetwork` is an approximation. Raises BnsparkError if pgmpy is
        not installed.
        """
        from bnspark.api.converters import to_pgmpy

        return to_pgmpy(self.network, self.result.approximations)

    def to_networkx(self) -> Any:
        """Return the graph as a networkx `DiGraph`. Raises BnsparkError if networkx is not installed."""
        from bnspark.api.converters import to_networkx

        return to_networkx(self.network, self.result.arcs)

    def __repr__(self) -> str:
        names = self.network.names
        listed = ", ".join(map(repr, names[:_MAX_NAMES_IN_REPR])) + (
            ", ..." if names[_MAX_NAMES_IN_REPR:] else ""
        )
        row_count = self.manifest.get("rows")
        origin = f", learned from {row_count:,} rows" if row_count else ""
        variables, arcs = (
            f"{count:,} {noun}{'s' * (count != 1)}"
            for count, noun in [(len(names), "variable"), (len(self.arcs), "arc")]
        )
        return f"<bnspark.Model: {variables} ({listed}), {arcs}{origin}>"

    def __reduce__(self) -> tuple[type, tuple[object]]:
        return type(self), (self.result,)  # Without the cached inference engines.

    def _repr_svg_(self) -> str | None:
        from bnspark.report.pictures import render_picture

        try:
            return render_picture(self.result, "svg").decode()
        except BnsparkError:  # The notebook then shows the text form.
            return None

    @cached_property
    def _query_service(self) -> QueryService:
        from bnspark.prediction.queries import QueryService

        return QueryService(self.result)

    def _get_query_service(self, *arguments: object) -> QueryService:
        """Return the service of a network that has the steps that `arguments` name, as in `x[t+2]`."""
        from bnspark.temporal.unrolling import unroll_for_query

        unrolled = unroll_for_query(self.result, *arguments)
        return (self if unrolled is self.result else Model(unrolled))._query_service

    def _build_frame(self, name: str) -> DataFrame:
        from bnspark.api.frames import ModelFrame
        from bnspark.persistence.tables import build_table

        return ModelFrame(build_table(self.result, name).to_pandas())


def load(path: Uri, spark: SparkSession | None = None, *, encoding: str | None = None) -> Model:
    """Load a result directory or a network file.

    Args:
        path: Its path or URI.
        spark: The session through which to read.
        encoding: The text encoding of a network file that is not UTF-8.

    Returns:
        The model.

    Raises:
        SettingsError: `path` is not a path, or no filesystem can open it.
        DataError: The model is missing, damaged or malformed.
    """
    if not isinstance(path, str | PathLike):
        raise SettingsError(f"A model is loaded from a path or a URI, not from a {type(path).__name__}.")
    with ExecutionContext(spark=spark) as context:
        return Model(context.load_result(path, encoding))

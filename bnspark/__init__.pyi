# scripts/type_stubs.py generates this file.
# ruff: noqa
# fmt: off
# mypy: ignore-errors

from bnspark.api.building import LinearGaussianCPD as LinearGaussianCPD
from bnspark.api.building import TableCPD as TableCPD
from bnspark.api.influence_diagram import InfluenceDiagram as InfluenceDiagram
from bnspark.api.methods.decisions import Assignments
from bnspark.api.model import Assignments
from bnspark.api.model import Model as _Model
from bnspark.errors import AnswerWarning as AnswerWarning
from bnspark.errors import BnsparkError as BnsparkError
from bnspark.errors import DataError as DataError
from bnspark.errors import SettingsError as SettingsError
from bnspark.storage.locations import Uri
from collections.abc import Mapping
from collections.abc import Sequence
from networkx import DiGraph
from pandas import DataFrame
from pyspark.sql import SparkSession
from typing import Any
from typing import Literal
from typing import Self

__all__ = ['AnswerWarning', 'BnsparkError', 'DataError', 'InfluenceDiagram', 'LinearGaussianCPD', 'Model', 'SettingsError', 'TableCPD', 'build', 'learn', 'load', 'profile']
__version__: str

class Model(_Model):
    """A Bayesian network, as returned by `bnspark.learn`, `bnspark.load` or `bnspark.build`.
    """

    def attribute(
        self,
        data: Any,
        target: str | None = None,
        output: Uri | None = None,
        *,
        spark: SparkSession | None = None,
        engine: Literal['spark', 'local'] | None = None,
        master: str | None = None,
        remote: str | None = None,
        overwrite: bool = False,
        quiet: bool = False,
        format: str | None = None,
        where: str | None = None,
        no_header: bool = False,
        separator: str | None = None,
        encoding: str | None = None,
        skip_rows: int | None = None,
        sheet: str | None = None,
        decimal: str | None = None,
        null_values: Sequence[str] | str = (),
        max_causes: int = 5,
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

        Keyword Args:
            engine: The execution engine. Default: local (in-process) for local data that fits in memory,
                else Spark.
            master: The Spark master, when bnspark starts the session. Default: local[*].
            remote: A Spark Connect server, as sc://host:port.
            overwrite: Replace an existing output.
            quiet: Show no progress and no summary.
            format: parquet, csv, orc, json (JSON Lines), excel, arff, delta or table (in Spark's catalog).
                Default: by the file name.
            where: Read only the rows that satisfy this Spark SQL condition.
            no_header: The CSV file or the sheet has no header: name the columns c1, c2, ...
            separator: The CSV field separator; \\t for a tab. Default: detected.
            encoding: The character encoding of the CSV or ARFF file. Default: UTF-8.
            skip_rows: The number of lines above the header of a CSV file or a sheet. Default: detected.
            sheet: The name of the sheet to read from an Excel workbook. Default: the only sheet with cells.
            decimal: The decimal separator of numbers stored as strings, . or , (the other separates
                thousands).
            null_values: The strings that denote a missing value. Default: in CSV, sentinels such as NA and
                ?.
            max_causes: The number of variables to list in root_causes.
        """

    def attribute_change(
        self,
        before: Any,
        after: Any,
        target: str | None = None,
        *,
        spark: SparkSession | None = None,
        engine: Literal['spark', 'local'] | None = None,
        master: str | None = None,
        remote: str | None = None,
        overwrite: bool = False,
        quiet: bool = False,
        format: str | None = None,
        where: str | None = None,
        no_header: bool = False,
        separator: str | None = None,
        encoding: str | None = None,
        skip_rows: int | None = None,
        sheet: str | None = None,
        decimal: str | None = None,
        null_values: Sequence[str] | str = (),
        weight: str | None = None,
        include_separating: bool = False,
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

        Keyword Args:
            engine: The execution engine. Default: local (in-process) for local data that fits in memory,
                else Spark.
            master: The Spark master, when bnspark starts the session. Default: local[*].
            remote: A Spark Connect server, as sc://host:port.
            overwrite: Replace an existing output.
            quiet: Show no progress and no summary.
            format: parquet, csv, orc, json (JSON Lines), excel, arff, delta or table (in Spark's catalog).
                Default: by the file name.
            where: Read only the rows that satisfy this Spark SQL condition.
            no_header: The CSV file or the sheet has no header: name the columns c1, c2, ...
            separator: The CSV field separator; \\t for a tab. Default: detected.
            encoding: The character encoding of the CSV or ARFF file. Default: UTF-8.
            skip_rows: The number of lines above the header of a CSV file or a sheet. Default: detected.
            sheet: The name of the sheet to read from an Excel workbook. Default: the only sheet with cells.
            decimal: The decimal separator of numbers stored as strings, . or , (the other separates
                thousands).
            null_values: The strings that denote a missing value. Default: in CSV, sentinels such as NA and
                ?.
            weight: A column of weights. Default: the model's, if the table has it.
            include_separating: Also attribute the change to a variable that separates the two tables, such
                as their month.
        """

    def decide(
        self,
        given: Assignments = None,
        *,
        engine: Literal['spark', 'local'] | None = None,
        master: str | None = None,
        remote: str | None = None,
        quiet: bool = False,
        memory_limit: float = 1024.0,
        limited_memory: bool = False,
    ) -> dict[str, Any]:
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

        Keyword Args:
            engine: The execution engine. Default: local (in-process) for local data that fits in memory,
                else Spark.
            master: The Spark master, when bnspark starts the session. Default: local[*].
            remote: A Spark Connect server, as sc://host:port.
            quiet: Show no progress and no summary.
            memory_limit: The memory limit for exact inference. Beyond it, the answer is approximate.
            limited_memory: A decision knows only its parents, and forgets earlier decisions and
                observations (a LIMID).
        """

    def drivers(
        self,
        target: str | None = None,
        given: Assignments = None,
        *,
        memory_limit: float = 1024.0,
        approximate: bool = False,
        samples: int = 100000,
        seed: int = 0,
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

        Keyword Args:
            memory_limit: The memory limit for exact inference. Beyond it, the answer is approximate.
            approximate: Always estimate the result by sampling, and give its standard error.
            samples: The number of samples for `approximate`.
            seed: The random seed for `approximate`.
        """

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
        engine: Literal['spark', 'local'] | None = None,
        master: str | None = None,
        remote: str | None = None,
        overwrite: bool = False,
        quiet: bool = False,
        format: str | None = None,
        where: str | None = None,
        no_header: bool = False,
        separator: str | None = None,
        encoding: str | None = None,
        skip_rows: int | None = None,
        sheet: str | None = None,
        decimal: str | None = None,
        null_values: Sequence[str] | str = (),
        weight: str | None = None,
        adjust: Sequence[str] | str = (),
        confidence_level: float = 0.95,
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

        Keyword Args:
            engine: The execution engine. Default: local (in-process) for local data that fits in memory,
                else Spark.
            master: The Spark master, when bnspark starts the session. Default: local[*].
            remote: A Spark Connect server, as sc://host:port.
            overwrite: Replace an existing output.
            quiet: Show no progress and no summary.
            format: parquet, csv, orc, json (JSON Lines), excel, arff, delta or table (in Spark's catalog).
                Default: by the file name.
            where: Read only the rows that satisfy this Spark SQL condition.
            no_header: The CSV file or the sheet has no header: name the columns c1, c2, ...
            separator: The CSV field separator; \\t for a tab. Default: detected.
            encoding: The character encoding of the CSV or ARFF file. Default: UTF-8.
            skip_rows: The number of lines above the header of a CSV file or a sheet. Default: detected.
            sheet: The name of the sheet to read from an Excel workbook. Default: the only sheet with cells.
            decimal: The decimal separator of numbers stored as strings, . or , (the other separates
                thousands).
            null_values: The strings that denote a missing value. Default: in CSV, sentinels such as NA and
                ?.
            weight: A column of weights. Default: the model's, if the table has it.
            adjust: Adjust for exactly these variables. Default: those that the graph and prior knowledge
                call for.
            confidence_level: The level of the confidence intervals.
        """

    def evaluate(
        self,
        data: Any,
        target: str | None = None,
        output: Uri | None = None,
        *,
        align_with: _Model | Uri | None = None,
        spark: SparkSession | None = None,
        engine: Literal['spark', 'local'] | None = None,
        master: str | None = None,
        remote: str | None = None,
        overwrite: bool = False,
        quiet: bool = False,
        format: str | None = None,
        where: str | None = None,
        no_header: bool = False,
        separator: str | None = None,
        encoding: str | None = None,
        skip_rows: int | None = None,
        sheet: str | None = None,
        decimal: str | None = None,
        null_values: Sequence[str] | str = (),
        memory_limit: float = 512.0,
        interval_level: float = 0.9,
        cost_matrix: Mapping[Any, Any] | DataFrame | Uri | None = None,
        weight: str | None = None,
        experiment: str | None = None,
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

        Keyword Args:
            engine: The execution engine. Default: local (in-process) for local data that fits in memory,
                else Spark.
            master: The Spark master, when bnspark starts the session. Default: local[*].
            remote: A Spark Connect server, as sc://host:port.
            overwrite: Replace an existing output.
            quiet: Show no progress and no summary.
            format: parquet, csv, orc, json (JSON Lines), excel, arff, delta or table (in Spark's catalog).
                Default: by the file name.
            where: Read only the rows that satisfy this Spark SQL condition.
            no_header: The CSV file or the sheet has no header: name the columns c1, c2, ...
            separator: The CSV field separator; \\t for a tab. Default: detected.
            encoding: The character encoding of the CSV or ARFF file. Default: UTF-8.
            skip_rows: The number of lines above the header of a CSV file or a sheet. Default: detected.
            sheet: The name of the sheet to read from an Excel workbook. Default: the only sheet with cells.
            decimal: The decimal separator of numbers stored as strings, . or , (the other separates
                thousands).
            null_values: The strings that denote a missing value. Default: in CSV, sentinels such as NA and
                ?.
            memory_limit: The memory limit of each task for summing out the missing values of a row. Beyond
                it, the row is sampled.
            interval_level: The probability of the central prediction interval for a continuous target.
            cost_matrix: The cost of each prediction for each actual class of the target, as a CSV file with
                a row for each actual class, or as a mapping in JSON, YAML or TOML. The prediction minimizes
                the expected cost.
            weight: A column of frequency weights. Default: the model's, if the table has it.
            experiment: A column that identifies the intervened variable. Default: the model's, if the table
                has it.
        """

    def filter(
        self,
        data: Any,
        target: str | None = None,
        output: Uri | None = None,
        *,
        spark: SparkSession | None = None,
        engine: Literal['spark', 'local'] | None = None,
        master: str | None = None,
        remote: str | None = None,
        overwrite: bool = False,
        quiet: bool = False,
        format: str | None = None,
        where: str | None = None,
        no_header: bool = False,
        separator: str | None = None,
        encoding: str | None = None,
        skip_rows: int | None = None,
        sheet: str | None = None,
        decimal: str | None = None,
        null_values: Sequence[str] | str = (),
        interval_level: float = 0.9,
        samples: int = 2560,
        seed: int = 0,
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

        Keyword Args:
            engine: The execution engine. Default: local (in-process) for local data that fits in memory,
                else Spark.
            master: The Spark master, when bnspark starts the session. Default: local[*].
            remote: A Spark Connect server, as sc://host:port.
            overwrite: Replace an existing output.
            quiet: Show no progress and no summary.
            format: parquet, csv, orc, json (JSON Lines), excel, arff, delta or table (in Spark's catalog).
                Default: by the file name.
            where: Read only the rows that satisfy this Spark SQL condition.
            no_header: The CSV file or the sheet has no header: name the columns c1, c2, ...
            separator: The CSV field separator; \\t for a tab. Default: detected.
            encoding: The character encoding of the CSV or ARFF file. Default: UTF-8.
            skip_rows: The number of lines above the header of a CSV file or a sheet. Default: detected.
            sheet: The name of the sheet to read from an Excel workbook. Default: the only sheet with cells.
            decimal: The decimal separator of numbers stored as strings, . or , (the other separates
                thousands).
            null_values: The strings that denote a missing value. Default: in CSV, sentinels such as NA and
                ?.
            interval_level: The probability of the central interval for a continuous target.
            samples: The number of particles where exact inference is not feasible. It also raises the limit
                of exact inference.
            seed: The random seed of the particles.
        """

    def forecast(
        self,
        data: Any,
        target: str | None = None,
        horizon: int = 1,
        output: Uri | None = None,
        *,
        spark: SparkSession | None = None,
        engine: Literal['spark', 'local'] | None = None,
        master: str | None = None,
        remote: str | None = None,
        overwrite: bool = False,
        quiet: bool = False,
        format: str | None = None,
        where: str | None = None,
        no_header: bool = False,
        separator: str | None = None,
        encoding: str | None = None,
        skip_rows: int | None = None,
        sheet: str | None = None,
        decimal: str | None = None,
        null_values: Sequence[str] | str = (),
        interval_level: float = 0.9,
        samples: int = 2560,
        seed: int = 0,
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

        Keyword Args:
            engine: The execution engine. Default: local (in-process) for local data that fits in memory,
                else Spark.
            master: The Spark master, when bnspark starts the session. Default: local[*].
            remote: A Spark Connect server, as sc://host:port.
            overwrite: Replace an existing output.
            quiet: Show no progress and no summary.
            format: parquet, csv, orc, json (JSON Lines), excel, arff, delta or table (in Spark's catalog).
                Default: by the file name.
            where: Read only the rows that satisfy this Spark SQL condition.
            no_header: The CSV file or the sheet has no header: name the columns c1, c2, ...
            separator: The CSV field separator; \\t for a tab. Default: detected.
            encoding: The character encoding of the CSV or ARFF file. Default: UTF-8.
            skip_rows: The number of lines above the header of a CSV file or a sheet. Default: detected.
            sheet: The name of the sheet to read from an Excel workbook. Default: the only sheet with cells.
            decimal: The decimal separator of numbers stored as strings, . or , (the other separates
                thousands).
            null_values: The strings that denote a missing value. Default: in CSV, sentinels such as NA and
                ?.
            interval_level: The probability of the central interval for a continuous target.
            samples: The number of particles where exact inference is not feasible. It also raises the limit
                of exact inference.
            seed: The random seed of the particles.
        """

    def impute(
        self,
        data: Any,
        output: Uri | None = None,
        *,
        spark: SparkSession | None = None,
        engine: Literal['spark', 'local'] | None = None,
        master: str | None = None,
        remote: str | None = None,
        overwrite: bool = False,
        quiet: bool = False,
        format: str | None = None,
        where: str | None = None,
        no_header: bool = False,
        separator: str | None = None,
        encoding: str | None = None,
        skip_rows: int | None = None,
        sheet: str | None = None,
        decimal: str | None = None,
        null_values: Sequence[str] | str = (),
        draw: bool = False,
        seed: int = 0,
        probabilities: bool = False,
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

        Keyword Args:
            engine: The execution engine. Default: local (in-process) for local data that fits in memory,
                else Spark.
            master: The Spark master, when bnspark starts the session. Default: local[*].
            remote: A Spark Connect server, as sc://host:port.
            overwrite: Replace an existing output.
            quiet: Show no progress and no summary.
            format: parquet, csv, orc, json (JSON Lines), excel, arff, delta or table (in Spark's catalog).
                Default: by the file name.
            where: Read only the rows that satisfy this Spark SQL condition.
            no_header: The CSV file or the sheet has no header: name the columns c1, c2, ...
            separator: The CSV field separator; \\t for a tab. Default: detected.
            encoding: The character encoding of the CSV or ARFF file. Default: UTF-8.
            skip_rows: The number of lines above the header of a CSV file or a sheet. Default: detected.
            sheet: The name of the sheet to read from an Excel workbook. Default: the only sheet with cells.
            decimal: The decimal separator of numbers stored as strings, . or , (the other separates
                thousands).
            null_values: The strings that denote a missing value. Default: in CSV, sentinels such as NA and
                ?.
            draw: Fill each row with a draw from its joint posterior, instead of the most probable values.
            seed: The random seed for `draw`. It gives the same values for the same input layout and engine.
            probabilities: Add a column NAME_probability for each model column, with the posterior of each
                filled value.
        """

    def predict(
        self,
        data: Any,
        target: str | None = None,
        output: Uri | None = None,
        *,
        spark: SparkSession | None = None,
        engine: Literal['spark', 'local'] | None = None,
        master: str | None = None,
        remote: str | None = None,
        overwrite: bool = False,
        quiet: bool = False,
        format: str | None = None,
        where: str | None = None,
        no_header: bool = False,
        separator: str | None = None,
        encoding: str | None = None,
        skip_rows: int | None = None,
        sheet: str | None = None,
        decimal: str | None = None,
        null_values: Sequence[str] | str = (),
        memory_limit: float = 512.0,
        interval_level: float = 0.9,
        cost_matrix: Mapping[Any, Any] | DataFrame | Uri | None = None,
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

        Keyword Args:
            engine: The execution engine. Default: local (in-process) for local data that fits in memory,
                else Spark.
            master: The Spark master, when bnspark starts the session. Default: local[*].
            remote: A Spark Connect server, as sc://host:port.
            overwrite: Replace an existing output.
            quiet: Show no progress and no summary.
            format: parquet, csv, orc, json (JSON Lines), excel, arff, delta or table (in Spark's catalog).
                Default: by the file name.
            where: Read only the rows that satisfy this Spark SQL condition.
            no_header: The CSV file or the sheet has no header: name the columns c1, c2, ...
            separator: The CSV field separator; \\t for a tab. Default: detected.
            encoding: The character encoding of the CSV or ARFF file. Default: UTF-8.
            skip_rows: The number of lines above the header of a CSV file or a sheet. Default: detected.
            sheet: The name of the sheet to read from an Excel workbook. Default: the only sheet with cells.
            decimal: The decimal separator of numbers stored as strings, . or , (the other separates
                thousands).
            null_values: The strings that denote a missing value. Default: in CSV, sentinels such as NA and
                ?.
            memory_limit: The memory limit of each task for summing out the missing values of a row. Beyond
                it, the row is sampled.
            interval_level: The probability of the central prediction interval for a continuous target.
            cost_matrix: The cost of each prediction for each actual class of the target, as a CSV file with
                a row for each actual class, or as a mapping in JSON, YAML or TOML. The prediction minimizes
                the expected cost.
        """

    def query(
        self,
        variables: str | Sequence[str] | None = None,
        given: Assignments = None,
        *,
        do: Assignments = None,
        joint: bool = False,
        memory_limit: float = 1024.0,
        approximate: bool = False,
        samples: int = 100000,
        seed: int = 0,
        credible_level: float | None = None,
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

        Keyword Args:
            memory_limit: The memory limit for exact inference. Beyond it, the answer is approximate.
            approximate: Always estimate the result by sampling, and give its standard error.
            samples: The number of samples for `approximate`.
            seed: The random seed for `approximate`.
            credible_level: Add credible intervals with this probability, from the posterior of the
                parameters.
        """

    def rank_observations(
        self,
        target: str | None = None,
        given: Assignments = None,
        *,
        engine: Literal['spark', 'local'] | None = None,
        master: str | None = None,
        remote: str | None = None,
        quiet: bool = False,
        memory_limit: float = 1024.0,
        limited_memory: bool = False,
        cost_matrix: Mapping[Any, Any] | DataFrame | Uri | None = None,
        observation_cost: Mapping[str, float] | Sequence[str] = (),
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

        Keyword Args:
            engine: The execution engine. Default: local (in-process) for local data that fits in memory,
                else Spark.
            master: The Spark master, when bnspark starts the session. Default: local[*].
            remote: A Spark Connect server, as sc://host:port.
            quiet: Show no progress and no summary.
            memory_limit: The memory limit for exact inference. Beyond it, the answer is approximate.
            limited_memory: A decision knows only its parents, and forgets earlier decisions and
                observations (a LIMID).
            cost_matrix: The cost of each prediction for each actual class of the target, as a CSV file with
                a row for each actual class, or as a mapping in JSON, YAML or TOML. The prediction minimizes
                the expected cost. Default: each error costs 1.
            observation_cost: The cost of observing a variable, in the units of the utilities or the costs.
        """

    def rank_parameters(
        self,
        target: str | None = None,
        given: Assignments = None,
        *,
        do: Assignments = None,
        engine: Literal['spark', 'local'] | None = None,
        master: str | None = None,
        remote: str | None = None,
        quiet: bool = False,
        memory_limit: float = 1024.0,
        limited_memory: bool = False,
        top: int = 20,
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

        Keyword Args:
            engine: The execution engine. Default: local (in-process) for local data that fits in memory,
                else Spark.
            master: The Spark master, when bnspark starts the session. Default: local[*].
            remote: A Spark Connect server, as sc://host:port.
            quiet: Show no progress and no summary.
            memory_limit: The memory limit for exact inference. Beyond it, the answer is approximate.
            limited_memory: A decision knows only its parents, and forgets earlier decisions and
                observations (a LIMID).
            top: The number of parameters.
        """

    def refit(
        self,
        data: Any,
        output: Uri | None = None,
        *,
        spark: SparkSession | None = None,
        engine: Literal['spark', 'local'] | None = None,
        master: str | None = None,
        remote: str | None = None,
        overwrite: bool = False,
        quiet: bool = False,
        format: str | None = None,
        where: str | None = None,
        no_header: bool = False,
        separator: str | None = None,
        encoding: str | None = None,
        skip_rows: int | None = None,
        sheet: str | None = None,
        decimal: str | None = None,
        null_values: Sequence[str] | str = (),
        weight: str | None = None,
        experiment: str | None = None,
        smoothing: float | None = None,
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

        Keyword Args:
            engine: The execution engine. Default: local (in-process) for local data that fits in memory,
                else Spark.
            master: The Spark master, when bnspark starts the session. Default: local[*].
            remote: A Spark Connect server, as sc://host:port.
            overwrite: Replace an existing output.
            quiet: Show no progress and no summary.
            format: parquet, csv, orc, json (JSON Lines), excel, arff, delta or table (in Spark's catalog).
                Default: by the file name.
            where: Read only the rows that satisfy this Spark SQL condition.
            no_header: The CSV file or the sheet has no header: name the columns c1, c2, ...
            separator: The CSV field separator; \\t for a tab. Default: detected.
            encoding: The character encoding of the CSV or ARFF file. Default: UTF-8.
            skip_rows: The number of lines above the header of a CSV file or a sheet. Default: detected.
            sheet: The name of the sheet to read from an Excel workbook. Default: the only sheet with cells.
            decimal: The decimal separator of numbers stored as strings, . or , (the other separates
                thousands).
            null_values: The strings that denote a missing value. Default: in CSV, sentinels such as NA and
                ?.
            weight: A column of weights. Default: the model's, if the table has it.
            experiment: A column that identifies the intervened variable. Default: the model's, if the table
                has it.
            smoothing: The weight of a uniform Dirichlet prior in each row of a probability table. Default:
                the model's.
        """

    def sample(
        self,
        rows: int,
        output: Uri | None = None,
        *,
        seed: int = 0,
        complete: bool = False,
        spark: SparkSession | None = None,
        engine: Literal['spark', 'local'] | None = None,
        master: str | None = None,
        remote: str | None = None,
        overwrite: bool = False,
        quiet: bool = False,
        steps: int | None = None,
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

        Keyword Args:
            engine: The execution engine. Default: local (in-process) for local data that fits in memory,
                else Spark.
            master: The Spark master, when bnspark starts the session. Default: local[*].
            remote: A Spark Connect server, as sc://host:port.
            overwrite: Replace an existing output.
            quiet: Show no progress and no summary.
            steps: The rows of each series, for a dynamic model. Default: 100 for each entity, or else
                10,000.
        """

    def smooth(
        self,
        data: Any,
        target: str | None = None,
        output: Uri | None = None,
        *,
        spark: SparkSession | None = None,
        engine: Literal['spark', 'local'] | None = None,
        master: str | None = None,
        remote: str | None = None,
        overwrite: bool = False,
        quiet: bool = False,
        format: str | None = None,
        where: str | None = None,
        no_header: bool = False,
        separator: str | None = None,
        encoding: str | None = None,
        skip_rows: int | None = None,
        sheet: str | None = None,
        decimal: str | None = None,
        null_values: Sequence[str] | str = (),
        interval_level: float = 0.9,
        samples: int = 2560,
        seed: int = 0,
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

        Keyword Args:
            engine: The execution engine. Default: local (in-process) for local data that fits in memory,
                else Spark.
            master: The Spark master, when bnspark starts the session. Default: local[*].
            remote: A Spark Connect server, as sc://host:port.
            overwrite: Replace an existing output.
            quiet: Show no progress and no summary.
            format: parquet, csv, orc, json (JSON Lines), excel, arff, delta or table (in Spark's catalog).
                Default: by the file name.
            where: Read only the rows that satisfy this Spark SQL condition.
            no_header: The CSV file or the sheet has no header: name the columns c1, c2, ...
            separator: The CSV field separator; \\t for a tab. Default: detected.
            encoding: The character encoding of the CSV or ARFF file. Default: UTF-8.
            skip_rows: The number of lines above the header of a CSV file or a sheet. Default: detected.
            sheet: The name of the sheet to read from an Excel workbook. Default: the only sheet with cells.
            decimal: The decimal separator of numbers stored as strings, . or , (the other separates
                thousands).
            null_values: The strings that denote a missing value. Default: in CSV, sentinels such as NA and
                ?.
            interval_level: The probability of the central interval for a continuous target.
            samples: The number of particles where exact inference is not feasible. It also raises the limit
                of exact inference.
            seed: The random seed of the particles.
        """

    def update(
        self,
        data: Any,
        output: Uri | None = None,
        *,
        spark: SparkSession | None = None,
        engine: Literal['spark', 'local'] | None = None,
        master: str | None = None,
        remote: str | None = None,
        overwrite: bool = False,
        quiet: bool = False,
        format: str | None = None,
        where: str | None = None,
        no_header: bool = False,
        separator: str | None = None,
        encoding: str | None = None,
        skip_rows: int | None = None,
        sheet: str | None = None,
        decimal: str | None = None,
        null_values: Sequence[str] | str = (),
        weight: str | None = None,
        experiment: str | None = None,
        smoothing: float | None = None,
        forgetting_factor: float = 1.0,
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

        Keyword Args:
            engine: The execution engine. Default: local (in-process) for local data that fits in memory,
                else Spark.
            master: The Spark master, when bnspark starts the session. Default: local[*].
            remote: A Spark Connect server, as sc://host:port.
            overwrite: Replace an existing output.
            quiet: Show no progress and no summary.
            format: parquet, csv, orc, json (JSON Lines), excel, arff, delta or table (in Spark's catalog).
                Default: by the file name.
            where: Read only the rows that satisfy this Spark SQL condition.
            no_header: The CSV file or the sheet has no header: name the columns c1, c2, ...
            separator: The CSV field separator; \\t for a tab. Default: detected.
            encoding: The character encoding of the CSV or ARFF file. Default: UTF-8.
            skip_rows: The number of lines above the header of a CSV file or a sheet. Default: detected.
            sheet: The name of the sheet to read from an Excel workbook. Default: the only sheet with cells.
            decimal: The decimal separator of numbers stored as strings, . or , (the other separates
                thousands).
            null_values: The strings that denote a missing value. Default: in CSV, sentinels such as NA and
                ?.
            weight: A column of weights. Default: the model's, if the table has it.
            experiment: A column that identifies the intervened variable. Default: the model's, if the table
                has it.
            smoothing: The weight of a uniform Dirichlet prior in each row of a probability table. Default:
                the model's.
            forgetting_factor: Multiply the weight of the model's old rows by this. With 0, only the new
                rows count.
        """

def build(
    cpds: Mapping[str, TableCPD | LinearGaussianCPD],
) -> Model:
    """Build a model from a CPD for each variable. The parents in the CPDs define the graph.

    Args:
        cpds: The CPDs by the name of their variable, in any order.

    Returns:
        The model. It has no counts, like one from a network file.

    Raises:
        SettingsError: A parent is unknown, the arcs form a cycle, or a CPD is invalid.
    """

def learn(
    data: Any,
    output: Uri | None = None,
    *,
    config: Uri | None = None,
    spark: SparkSession | None = None,
    engine: Literal['spark', 'local'] | None = None,
    master: str | None = None,
    remote: str | None = None,
    overwrite: bool = False,
    quiet: bool = False,
    format: str | None = None,
    where: str | None = None,
    no_header: bool = False,
    separator: str | None = None,
    encoding: str | None = None,
    skip_rows: int | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    null_values: Sequence[str] | str = (),
    columns: Sequence[str] | str = (),
    exclude: Sequence[str] | str = (),
    target: str | None = None,
    categorical: Sequence[str] | str = (),
    bins: Mapping[str, Sequence[float]] | Sequence[str] = (),
    max_bins: int | None = None,
    max_states: int = 100,
    missing: Literal['auto', 'state'] = 'auto',
    missing_as_state: Sequence[str] | str = (),
    latent: Mapping[str, int | str] | Sequence[str] = (),
    weight: str | None = None,
    experiment: str | None = None,
    holdout: float | None = None,
    holdout_by: str | None = None,
    time_column: str | None = None,
    entity_column: str | None = None,
    max_lag: int = 1,
    time_step: float | str | None = None,
    event_column: str | None = None,
    max_delay: float | str | None = None,
    algorithm: str = 'hybrid',
    score: str = 'mdl',
    cpd: Literal['auto', 'table'] = 'auto',
    numeric: Literal['auto', 'bins', 'gaussian'] = 'auto',
    noisy_or: Sequence[str] | str = (),
    noisy_max: Sequence[str] | str = (),
    equivalent_sample_size: float = 1.0,
    alpha: float = 0.001,
    epsilon: float | None = None,
    order: Sequence[str] | str = (),
    effort: int | None = None,
    time_limit: float | None = None,
    min_strength: float = 0.0,
    bootstrap: int = 0,
    posterior_samples: int = 0,
    start_from: _Model | Uri | Sequence[tuple[str, str]] | DiGraph | None = None,
    structure: _Model | Uri | Sequence[tuple[str, str]] | DiGraph | None = None,
    smoothing: float | None = None,
    seed: int = 0,
    pass_megabytes: float = 64.0,
    require_arc: Sequence[tuple[str, str] | str] | str = (),
    forbid_arc: Sequence[tuple[str, str] | str] | str = (),
    require_link: Sequence[tuple[str, str] | str] | str = (),
    forbid_link: Sequence[tuple[str, str] | str] | str = (),
    tiers: Sequence[Sequence[str] | str] = (),
    max_parents: int | None = None,
    max_cells: int = 1000000,
    show_rare_values: bool = False,
) -> Model:
    """Learn the structure and the parameters of a Bayesian network from every row of a table.

    Args:
        data: A path, a glob, a URI, a catalog table's name, a Spark or pandas DataFrame, Arrow data or a
            `TableSource`.
        output: The directory in which to publish the result. By default nothing is written.
        config: A TOML, YAML or JSON file of settings.
        spark: A session to use. It is not stopped or reconfigured.
        **options: The settings of docs/settings.md, which override those in `config`.

    Returns:
        The learned model.

    Raises:
        SettingsError: A setting, a constraint or `output` is invalid.
        DataError: The table or the initial structure cannot be read.
        BnsparkError: Spark fails, or the result cannot be written.

    Keyword Args:
        engine: The execution engine. Default: local (in-process) for local data that fits in memory,
            else Spark.
        master: The Spark master, when bnspark starts the session. Default: local[*].
        remote: A Spark Connect server, as sc://host:port.
        overwrite: Replace an existing output.
        quiet: Show no progress and no summary.
        format: parquet, csv, orc, json (JSON Lines), excel, arff, delta or table (in Spark's catalog).
            Default: by the file name.
        where: Read only the rows that satisfy this Spark SQL condition.
        no_header: The CSV file or the sheet has no header: name the columns c1, c2, ...
        separator: The CSV field separator; \\t for a tab. Default: detected.
        encoding: The character encoding of the CSV or ARFF file. Default: UTF-8.
        skip_rows: The number of lines above the header of a CSV file or a sheet. Default: detected.
        sheet: The name of the sheet to read from an Excel workbook. Default: the only sheet with cells.
        decimal: The decimal separator of numbers stored as strings, . or , (the other separates
            thousands).
        null_values: The strings that denote a missing value. Default: in CSV, sentinels such as NA and
            ?.
        columns: Use only these columns.
        exclude: Exclude these columns.
        target: The column to explain or predict. It supervises the discretization of numeric columns.
        categorical: Treat these columns as categorical, with each value as a state.
        bins: A column's bin edges, as in age=18,40,65.
        max_bins: The maximum number of bins for a numeric column. Default: grows with the row count.
        max_states: In a column with more distinct values than this, infrequent categories share one
            state.
        missing: With auto, missing values are unknown values, learned by EM. With state, they are a
            separate state.
        missing_as_state: Treat the missing values of these columns as a separate state.
        latent: Add an unobserved variable with this many states. With auto, the score selects the
            number. With `time_column` it is a hidden state, which may also be continuous.
        weight: A column of weights. Integers are the number of observations that each row represents.
            If any is fractional, all are sampling weights, as of a survey.
        experiment: A column that identifies the intervened variable of each row, by name or by 1-based
            position. A missing value or 0 means no intervention.
        holdout: Hold out this fraction of the rows from learning, and evaluate on it.
        holdout_by: Hold out entire groups of rows, by the values of this column. Default: an ID column
            that repeats.
        time_column: The column that orders the rows in time. With it, the network has arcs across
            steps.
        entity_column: The column that identifies each series, such as a machine. Default: the table is
            one series.
        max_lag: The maximum number of steps that an arc spans.
        time_step: The length of a step, as in 30s, 5min, 1h or 1d, or in the unit of a numeric time
            column. Default: inferred from the times.
        event_column: The column of event types in a log with one row for each event. Learn which types
            trigger which.
        max_delay: The longest delay between an event and its trigger, as in 90s or 2h, or in the unit
            of a numeric time column. Default: a tenth of the log's duration.
        algorithm: The structure learning algorithm: hybrid, classic, k2, chow-liu, naive-bayes, tan.
        score: The scoring function: mdl, bic, aic, bdeu, k2.
        cpd: With auto, each variable takes a table, a tree or an additive model, by description length.
        numeric: With auto, each numeric variable takes a continuous distribution or bins, by
            description length. With gaussian, it is linear Gaussian.
        noisy_or: Give these two-state variables a noisy-OR distribution.
        noisy_max: Give these variables with ordered states a noisy-MAX distribution.
        equivalent_sample_size: The weight of the prior in the bdeu score.
        alpha: The significance level of the G² independence test that prunes links.
        epsilon: Prune links at this mutual information threshold, instead of by the G² test.
        order: The variable ordering for the k2 algorithm. Default: derived from the data.
        effort: The number of steps of ordering-based search in each round. Default: by the number of
            variables.
        time_limit: Stop the search after this time, and return the best network found so far.
        min_strength: Keep only arcs that improve the score by this many bits per row.
        bootstrap: Estimate each arc's confidence from this many replicates.
        posterior_samples: Compute each arc's posterior probability from this many DAGs, or exactly for
            up to 12 variables.
        start_from: Start the search from this model or list of arcs, keeping its bins and directions
            unless the data favours others. The model's counts are not kept: to add rows to them, use
            update.
        structure: Only estimate parameters, for the graph in this model, network file or list of arcs.
        smoothing: The weight of a uniform Dirichlet prior in each row of a probability table; 0 for
            maximum likelihood. Default: sparse rows shrink toward the estimate from fewer parents.
        seed: The random seed for the holdout split, the bootstrap replicates and the posterior samples.
        pass_megabytes: The maximum size of the contingency tables of one pass. It does not affect the
            result.
        require_arc: A required arc.
        forbid_arc: A forbidden arc.
        require_link: Two variables that must be adjacent, in either direction.
        forbid_link: Two variables that must not be adjacent.
        tiers: One tier of columns, earliest first. No column has a parent in a later tier.
        max_parents: The maximum number of parents of a variable. Default: no limit.
        max_cells: The maximum number of cells in a variable's probability table.
        show_rare_values: Include values that occur in fewer than 10 rows in report.html and
            network.bif.
    """

def load(
    path: Uri,
    spark: SparkSession | None = None,
    *,
    encoding: str | None = None,
) -> Model:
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

def profile(
    data: Any,
    *,
    config: Uri | None = None,
    spark: SparkSession | None = None,
    engine: Literal['spark', 'local'] | None = None,
    master: str | None = None,
    remote: str | None = None,
    overwrite: bool = False,
    quiet: bool = False,
    format: str | None = None,
    where: str | None = None,
    no_header: bool = False,
    separator: str | None = None,
    encoding: str | None = None,
    skip_rows: int | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    null_values: Sequence[str] | str = (),
    columns: Sequence[str] | str = (),
    exclude: Sequence[str] | str = (),
    target: str | None = None,
    categorical: Sequence[str] | str = (),
    bins: Mapping[str, Sequence[float]] | Sequence[str] = (),
    max_bins: int | None = None,
    max_states: int = 100,
    missing: Literal['auto', 'state'] = 'auto',
    missing_as_state: Sequence[str] | str = (),
    latent: Mapping[str, int | str] | Sequence[str] = (),
    weight: str | None = None,
    experiment: str | None = None,
    holdout: float | None = None,
    holdout_by: str | None = None,
    time_column: str | None = None,
    entity_column: str | None = None,
    max_lag: int = 1,
    time_step: float | str | None = None,
    event_column: str | None = None,
    max_delay: float | str | None = None,
    algorithm: str = 'hybrid',
    score: str = 'mdl',
    cpd: Literal['auto', 'table'] = 'auto',
    numeric: Literal['auto', 'bins', 'gaussian'] = 'auto',
    noisy_or: Sequence[str] | str = (),
    noisy_max: Sequence[str] | str = (),
    equivalent_sample_size: float = 1.0,
    alpha: float = 0.001,
    epsilon: float | None = None,
    order: Sequence[str] | str = (),
    effort: int | None = None,
    time_limit: float | None = None,
    min_strength: float = 0.0,
    bootstrap: int = 0,
    posterior_samples: int = 0,
    start_from: _Model | Uri | Sequence[tuple[str, str]] | DiGraph | None = None,
    structure: _Model | Uri | Sequence[tuple[str, str]] | DiGraph | None = None,
    smoothing: float | None = None,
    seed: int = 0,
    pass_megabytes: float = 64.0,
    require_arc: Sequence[tuple[str, str] | str] | str = (),
    forbid_arc: Sequence[tuple[str, str] | str] | str = (),
    require_link: Sequence[tuple[str, str] | str] | str = (),
    forbid_link: Sequence[tuple[str, str] | str] | str = (),
    tiers: Sequence[Sequence[str] | str] = (),
    max_parents: int | None = None,
    max_cells: int = 1000000,
    show_rare_values: bool = False,
) -> DataFrame:
    """Report how `learn` would encode each column, without learning or writing anything.

    Args:
        data: A table, as for `learn`.
        config: A TOML, YAML or JSON file of settings.
        spark: A session to use. It is not stopped or reconfigured.
        **options: The settings of docs/settings.md, which override those in `config`.

    Returns:
        One row for each input column, with its treatment, the reason for it and its states.

    Raises:
        SettingsError: A setting or a constraint is invalid.
        DataError: The table cannot be read.

    Keyword Args:
        engine: The execution engine. Default: local (in-process) for local data that fits in memory,
            else Spark.
        master: The Spark master, when bnspark starts the session. Default: local[*].
        remote: A Spark Connect server, as sc://host:port.
        overwrite: Replace an existing output.
        quiet: Show no progress and no summary.
        format: parquet, csv, orc, json (JSON Lines), excel, arff, delta or table (in Spark's catalog).
            Default: by the file name.
        where: Read only the rows that satisfy this Spark SQL condition.
        no_header: The CSV file or the sheet has no header: name the columns c1, c2, ...
        separator: The CSV field separator; \\t for a tab. Default: detected.
        encoding: The character encoding of the CSV or ARFF file. Default: UTF-8.
        skip_rows: The number of lines above the header of a CSV file or a sheet. Default: detected.
        sheet: The name of the sheet to read from an Excel workbook. Default: the only sheet with cells.
        decimal: The decimal separator of numbers stored as strings, . or , (the other separates
            thousands).
        null_values: The strings that denote a missing value. Default: in CSV, sentinels such as NA and
            ?.
        columns: Use only these columns.
        exclude: Exclude these columns.
        target: The column to explain or predict. It supervises the discretization of numeric columns.
        categorical: Treat these columns as categorical, with each value as a state.
        bins: A column's bin edges, as in age=18,40,65.
        max_bins: The maximum number of bins for a numeric column. Default: grows with the row count.
        max_states: In a column with more distinct values than this, infrequent categories share one
            state.
        missing: With auto, missing values are unknown values, learned by EM. With state, they are a
            separate state.
        missing_as_state: Treat the missing values of these columns as a separate state.
        latent: Add an unobserved variable with this many states. With auto, the score selects the
            number. With `time_column` it is a hidden state, which may also be continuous.
        weight: A column of weights. Integers are the number of observations that each row represents.
            If any is fractional, all are sampling weights, as of a survey.
        experiment: A column that identifies the intervened variable of each row, by name or by 1-based
            position. A missing value or 0 means no intervention.
        holdout: Hold out this fraction of the rows from learning, and evaluate on it.
        holdout_by: Hold out entire groups of rows, by the values of this column. Default: an ID column
            that repeats.
        time_column: The column that orders the rows in time. With it, the network has arcs across
            steps.
        entity_column: The column that identifies each series, such as a machine. Default: the table is
            one series.
        max_lag: The maximum number of steps that an arc spans.
        time_step: The length of a step, as in 30s, 5min, 1h or 1d, or in the unit of a numeric time
            column. Default: inferred from the times.
        event_column: The column of event types in a log with one row for each event. Learn which types
            trigger which.
        max_delay: The longest delay between an event and its trigger, as in 90s or 2h, or in the unit
            of a numeric time column. Default: a tenth of the log's duration.
        algorithm: The structure learning algorithm: hybrid, classic, k2, chow-liu, naive-bayes, tan.
        score: The scoring function: mdl, bic, aic, bdeu, k2.
        cpd: With auto, each variable takes a table, a tree or an additive model, by description length.
        numeric: With auto, each numeric variable takes a continuous distribution or bins, by
            description length. With gaussian, it is linear Gaussian.
        noisy_or: Give these two-state variables a noisy-OR distribution.
        noisy_max: Give these variables with ordered states a noisy-MAX distribution.
        equivalent_sample_size: The weight of the prior in the bdeu score.
        alpha: The significance level of the G² independence test that prunes links.
        epsilon: Prune links at this mutual information threshold, instead of by the G² test.
        order: The variable ordering for the k2 algorithm. Default: derived from the data.
        effort: The number of steps of ordering-based search in each round. Default: by the number of
            variables.
        time_limit: Stop the search after this time, and return the best network found so far.
        min_strength: Keep only arcs that improve the score by this many bits per row.
        bootstrap: Estimate each arc's confidence from this many replicates.
        posterior_samples: Compute each arc's posterior probability from this many DAGs, or exactly for
            up to 12 variables.
        start_from: Start the search from this model or list of arcs, keeping its bins and directions
            unless the data favours others. The model's counts are not kept: to add rows to them, use
            update.
        structure: Only estimate parameters, for the graph in this model, network file or list of arcs.
        smoothing: The weight of a uniform Dirichlet prior in each row of a probability table; 0 for
            maximum likelihood. Default: sparse rows shrink toward the estimate from fewer parents.
        seed: The random seed for the holdout split, the bootstrap replicates and the posterior samples.
        pass_megabytes: The maximum size of the contingency tables of one pass. It does not affect the
            result.
        require_arc: A required arc.
        forbid_arc: A forbidden arc.
        require_link: Two variables that must be adjacent, in either direction.
        forbid_link: Two variables that must not be adjacent.
        tiers: One tier of columns, earliest first. No column has a parent in a later tier.
        max_parents: The maximum number of parents of a variable. Default: no limit.
        max_cells: The maximum number of cells in a variable's probability table.
        show_rare_values: Include values that occur in fewer than 10 rows in report.html and
            network.bif.
    """

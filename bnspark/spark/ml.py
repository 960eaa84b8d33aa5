"""Stages for pyspark.ml. Their params are bnspark's settings, under the same names."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pyarrow as pa
from pyspark import ml
from pyspark.ml.functions import array_to_vector
from pyspark.ml.param import Param, Params
from pyspark.ml.util import (
    DefaultParamsReadable,
    DefaultParamsReader,
    DefaultParamsWritable,
    DefaultParamsWriter,
)
from pyspark.sql import DataFrame

from bnspark.api.context import ExecutionContext
from bnspark.api.costs import load_costs
from bnspark.api.learning import learn
from bnspark.api.model import Model, load
from bnspark.core.variables import MISSING
from bnspark.errors import DataError, SettingsError, format_unknown_name
from bnspark.inference.row_inference import RowScores
from bnspark.prediction.predictor import Predictor, find_unused_name
from bnspark.preprocessing.dates.calendar_table import add_calendar_columns
from bnspark.preprocessing.query_encoding import QueryEncoder
from bnspark.settings import LearnSettings, ReadSettings, get_options, resolve_settings
from bnspark.settings.inference import PredictSettings
from bnspark.settings.parsers import declare_option, parse_string
from bnspark.spark.features import expand_vector, has_vector, is_nominal, read_attributes

_VECTOR_COLUMNS = ("probability", "rawPrediction")
_MAX_CLASS_COUNT = 1_000
# Spark's tuners add a column of random numbers, for splitting, to the frames that they fit on.
_SPLIT_COLUMN = re.compile(r"(CrossValidator|TrainValidationSplit)_[0-9a-f]+_rand")
# A stage receives a DataFrame, so it omits the settings that start Spark or read files.
_FILE_SETTINGS = get_options(ReadSettings).keys() - {"quiet", "decimal", "null_values"}
_ALIASES = {"labelCol": "target", "weightCol": "weight"}
_ROLE_SETTINGS = ("target", "weight", "experiment", "holdout_by", "time_column", "entity_column")


@dataclass(frozen=True)
class _ColumnParams:
    """The params that follow Spark's conventions, and are no settings of bnspark."""

    labelCol: str = declare_option("label", "columns", parse_string, "The column to predict, as `target`.")
    weightCol: str | None = declare_option(
        None, "columns", parse_string, "The column of weights, as `weight`."
    )
    featuresCol: str = declare_option(
        "features", "columns", parse_string, "A column of dense or sparse vectors."
    )
    featureNames: tuple[str, ...] = declare_option(
        (), "columns", tuple, "The variable of each entry of the vector, or an empty string if it has none."
    )


def _parse_param(name: str, parse: Callable[[Any], Any], value: Any) -> Any:
    try:
        return None if value is None else parse(value)
    except ValueError as error:
        raise SettingsError(f"`{name}` {error}") from None


class _SettingsParams(Params, DefaultParamsReadable, DefaultParamsWritable):
    def _declare_params(self, settings_type: type, names: Iterable[str]) -> None:
        declared, defaults = get_options(settings_type), settings_type()
        for name in names:
            option = declared[name]
            setattr(self, name, Param(self, name, option.help, partial(_parse_param, name, option.parse)))
            self._setDefault(**{name: getattr(defaults, name)})
        self._params = None  # Invalidate the list of params that pyspark cached before these were added.

    def setParams(self, **settings: Any) -> Self:
        names = [param.name for param in self.params]
        for name in settings:
            if name not in names:
                raise SettingsError(format_unknown_name("param", name, names))
        return self._set(**settings)

    def _get_settings(self) -> dict[str, Any]:
        return {param.name: self.getOrDefault(param) for param in self.params if self.isSet(param)}


class BayesianNetwork(ml.Estimator, _SettingsParams):
    """Learns a network from a DataFrame, as `bnspark.learn` does.

    With `labelCol` or `featuresCol`, or with their default columns and no `target`, it learns from the label
    and the entries of the vector, as Spark's own estimators do. Otherwise it learns from all columns, and
    from those entries of a `features` vector that are not columns too.
    """

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self._declare_params(LearnSettings, get_options(LearnSettings).keys() - _FILE_SETTINGS)
        self._declare_params(_ColumnParams, ["labelCol", "featuresCol", "weightCol"])
        self.setParams(**settings)

    def setLabelCol(self, value: str) -> Self:
        return self.setParams(labelCol=value)

    def setFeaturesCol(self, value: str) -> Self:
        return self.setParams(featuresCol=value)

    def _fit(self, dataset: DataFrame) -> "BayesianNetworkModel":
        settings, vector_name = self._get_settings(), self.getOrDefault("featuresCol")
        rows = dataset.drop(*filter(_SPLIT_COLUMN.fullmatch, dataset.columns))
        is_vector_used = "featuresCol" in settings or (
            has_vector(rows, vector_name)
            and vector_name not in settings.get("exclude", ())
            and "columns" not in settings
        )
        is_vector_only = "target" not in settings or not settings.keys().isdisjoint(
            ["labelCol", "featuresCol"]
        )
        settings.pop("featuresCol", None)
        for alias, name in _ALIASES.items():
            if alias in settings and settings.setdefault(name, settings[alias]) != settings.pop(alias):
                raise SettingsError(f"`{alias}` and `{name}` mean the same, but name different columns.")
        if not is_vector_used:
            return BayesianNetworkModel(learn(rows, **settings), target=settings.get("target"))
        if "target" not in settings and _ColumnParams.labelCol in rows.columns:
            settings["target"] = _ColumnParams.labelCol
        roles = {settings[name] for name in _ROLE_SETTINGS if settings.get(name)}
        is_vector_only &= "target" in settings or self.isSet("featuresCol")
        retained = [
            name for name in rows.columns if name != vector_name and (name in roles or not is_vector_only)
        ]
        names, nominal_names = read_attributes(rows, vector_name, retained)
        nominal_names += [name for name in roles if name == settings.get("target") and is_nominal(rows, name)]
        settings["categorical"] = [*settings.get("categorical", ()), *nominal_names]
        model = learn(expand_vector(rows, vector_name, names, retained), **settings)
        return BayesianNetworkModel(
            model, target=settings.get("target"), featuresCol=vector_name, featureNames=names
        )


class BayesianNetworkModel(ml.Model, _SettingsParams):
    """Adds the columns of `Model.predict` and those that Spark's evaluators read."""

    def __init__(self, model: Model | None = None, **settings: Any) -> None:
        super().__init__()
        self._model = model
        self._declare_params(LearnSettings, ["target"])
        self._declare_params(_ColumnParams, ["featuresCol", "featureNames"])
        self._declare_params(
            PredictSettings, get_options(PredictSettings).keys() - _FILE_SETTINGS - {"quiet"}
        )
        self.setParams(**settings)

    @property
    def model(self) -> Model:
        """The underlying `bnspark.Model`. Raises SettingsError if the stage has none."""
        if self._model is None:
            raise SettingsError("This stage has no network. Fit one, or pass it a loaded bnspark model.")
        return self._model

    def _transform(self, dataset: DataFrame) -> DataFrame:
        names, vector_name = self.getOrDefault("featureNames"), self.getOrDefault("featuresCol")
        if not any(names):
            return self._append_predictions(dataset)
        if (size := len(read_attributes(dataset, vector_name, ())[0])) != len(names):
            raise DataError(f"The vectors in '{vector_name}' have {size:,} entries, expected {len(names):,}.")
        # An input column may have the name of an entry, so it gets another until the entries are dropped.
        folded_names = {name.casefold() for name in names}
        aliases = {
            name: find_unused_name(f"input_{index}", [*dataset.columns, *names])
            for index, name in enumerate(dataset.columns)
            if name.casefold() in folded_names
        }
        rows = dataset.withColumnsRenamed(aliases)
        frame = self._append_predictions(expand_vector(rows, vector_name, names, rows.columns))
        return frame.drop(*filter(None, names)).withColumnsRenamed({new: old for old, new in aliases.items()})

    def _append_predictions(self, dataset: DataFrame) -> DataFrame:
        result = self.model.result
        params = {
            name: value for name, value in self._get_settings().items() if not hasattr(_ColumnParams, name)
        }
        if result.dynamics:
            raise SettingsError(
                "A pyspark.ml stage scores independent rows, but this model has a `time_column`. Call "
                "`predict` or `forecast` on the stage's `model`."
            )
        target_name = params.pop("target", None)
        target = QueryEncoder(result).get_target(target_name)
        settings = resolve_settings(PredictSettings, params)
        with ExecutionContext(settings) as context, context.open_table(dataset, settings) as source:
            table = add_calendar_columns(source, result.columns, settings.null_values)
            predictor_type = Predictor if target is None else _Classifier
            costs = load_costs(result, target_name, settings.cost_matrix, context)
            predictor = predictor_type(result, target, table.schema, settings, costs)
            frame = table.append_columns(predictor.columns, predictor, predictor.output_schema).to_native()[0]
        predictor.warn_about_renamed_columns()
        if target is not None and any(map(_SPLIT_COLUMN.fullmatch, dataset.columns)):
            # A tuner passes these rows straight to its evaluator, which cannot skip unlabelled ones.
            frame = frame.dropna(subset=[predictor.output_names["label_index"]])
        vectors = [predictor.output_names[name] for name in _VECTOR_COLUMNS if name in predictor.output_names]
        return (
            frame.withColumns({name: array_to_vector(frame[name]) for name in vectors}) if vectors else frame
        )

    def write(self) -> DefaultParamsWriter:
        return _Writer(self)

    @classmethod
    def read(cls) -> DefaultParamsReader:
        return _Reader(cls)


class _Writer(DefaultParamsWriter):
    """Writes the params as JSON, and the network as a result directory."""

    def saveImpl(self, path: str) -> None:
        assert isinstance(self.instance, BayesianNetworkModel)
        model = self.instance.model
        super().saveImpl(path)
        model.save(f"{path}/model", spark=self.sparkSession)


class _Reader(DefaultParamsReader):
    def load(self, path: str) -> BayesianNetworkModel:
        stage = super().load(path)
        stage._model = load(f"{path}/model", self.sparkSession)
        return stage


class _Classifier(Predictor):
    """Adds the classes as doubles that index a probability vector, as Spark's evaluators require."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.indices = np.arange(len(self.values))
        if pa.types.is_integer(self.values.type) or pa.types.is_floating(self.values.type):
            self.values = self.values.cast(pa.float64(), safe=False)
            numbers = self.values.to_numpy(zero_copy_only=False)
            # A label in Spark's convention equals its index.
            if np.isin(numbers, np.arange(_MAX_CLASS_COUNT)).all():
                self.indices = numbers.astype(np.int64)
        self.vector_size = max(int(self.indices.max()) + 1, 2)

    def get_output_types(self) -> dict[str, pa.DataType]:
        vectors = dict.fromkeys(_VECTOR_COLUMNS, pa.list_(pa.float64()))
        return (
            super().get_output_types()
            | vectors
            | dict.fromkeys(("prediction_index", "label_index"), pa.float64())
        )

    def build_arrays(self, scores: RowScores, codes: np.ndarray) -> list[pa.Array]:
        row_count = codes.shape[1]
        table = np.zeros((row_count, self.vector_size))
        table[:, self.indices] = np.exp(scores.log_posteriors.T)
        vectors = pa.ListArray.from_arrays(
            np.arange(row_count + 1, dtype=np.int32) * self.vector_size, table.ravel()
        )
        actual = self.classes.get_class_indices(codes[self.target])
        # An out-of-range index means no class. The two differ, so that they never count as a match.
        predicted = np.where(
            scores.possible, self.indices[self.select_classes(scores)[0]], self.vector_size + 1
        )
        labels = np.where(actual >= 0, self.indices[np.maximum(actual, 0)], self.vector_size)
        indices = pa.array(predicted.astype(float)), pa.array(labels.astype(float), mask=actual == MISSING)
        return [*super().build_arrays(scores, codes), vectors, vectors, *indices]

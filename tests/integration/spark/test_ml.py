import numpy as np
import pandas as pd
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.evaluation import (
    BinaryClassificationEvaluator,
    MulticlassClassificationEvaluator,
    RegressionEvaluator,
)
from pyspark.ml.feature import StringIndexer, VectorAssembler
from pyspark.ml.linalg import Vectors
from pyspark.ml.tuning import CrossValidator, CrossValidatorModel, ParamGridBuilder

import bnspark
from bnspark import SettingsError
from bnspark.settings import LearnSettings, get_options
from bnspark.spark.ml import BayesianNetwork, BayesianNetworkModel
from tests.support.inference import MACHINES


@pytest.fixture(scope="module")
def rows(spark):
    sampled = bnspark.load(MACHINES).sample(1500)[["fault", "noise", "vibration_alarm"]]
    return spark.createDataFrame(sampled.astype(object)).coalesce(1)


def test_estimator_params_are_validated_and_persisted(spark, tmp_path):
    stage = BayesianNetwork(target="y", bins={"age": [18, 65]}, require_arc="a->b", max_parents=2)
    assert stage.getOrDefault("score") == "mdl" and get_options(LearnSettings)[
        "max_parents"
    ].help in stage.explainParam("max_parents")
    stage.save(str(tmp_path / "stage"))
    loaded = BayesianNetwork.load(str(tmp_path / "stage"))
    assert loaded.extractParamMap() == stage.extractParamMap()
    with pytest.raises(SettingsError, match="`max_parents` must be an integer"):
        BayesianNetwork(max_parents=-1)
    with pytest.raises(SettingsError, match="Did you mean 'max_parents'"):
        BayesianNetwork(maxParents=1)


def test_spark_evaluators_match_evaluate_on_string_target(rows):
    model = bnspark.load(MACHINES)
    predicted, expected = (
        BayesianNetworkModel(model, target="fault").transform(rows),
        model.evaluate(rows, "fault"),
    )
    evaluator = MulticlassClassificationEvaluator(labelCol="label_index", predictionCol="prediction_index")
    assert evaluator.setMetricName("accuracy").evaluate(predicted) == pytest.approx(expected["accuracy"])
    assert evaluator.setMetricName("logLoss").evaluate(predicted) == pytest.approx(expected["log_loss"])


@pytest.mark.slow
def test_pipeline_round_trips_through_save_and_load(rows, tmp_path):
    stages = [
        StringIndexer(inputCol="fault", outputCol="label"),
        VectorAssembler(inputCols=["label"], outputCol="features"),
        BayesianNetwork(target="label", exclude=["fault"]),
    ]
    fitted = Pipeline(stages=stages).fit(rows)
    fitted.save(str(tmp_path / "pipeline"))
    predicted = PipelineModel.load(str(tmp_path / "pipeline")).transform(rows)
    assert predicted.collect() == fitted.transform(rows).collect()
    assert MulticlassClassificationEvaluator(metricName="accuracy").evaluate(predicted) > 0.85


@pytest.mark.slow
def test_cross_validation_selects_network_with_arcs(rows, tmp_path):
    labelled = rows.selectExpr("int(fault != 'none') as label", "noise", "vibration_alarm")
    learner = BayesianNetwork(target="label")
    grid = ParamGridBuilder().addGrid(learner.max_parents, [0, 2]).build()
    search = CrossValidator(
        estimator=learner,
        estimatorParamMaps=grid,
        evaluator=BinaryClassificationEvaluator(),
        numFolds=2,
        collectSubModels=True,
        parallelism=2,
    )
    fitted = search.fit(labelled)
    assert fitted.subModels[0][0].model.variables == ["label", "noise", "vibration_alarm"]
    fitted.write().option("persistSubModels", "false").save(str(tmp_path / "search"))
    loaded = CrossValidatorModel.load(str(tmp_path / "search"))
    assert loaded.avgMetrics[0] == pytest.approx(0.5) and loaded.avgMetrics[1] > 0.8
    assert loaded.bestModel.model.manifest["settings"]["max_parents"] == 2


@pytest.mark.slow
def test_continuous_target_works_with_the_regression_evaluator_and_tuning(spark):
    x, noise = np.random.default_rng(0).normal(size=(2, 1500))
    table = pd.DataFrame({"x": x, "label": np.where(np.arange(1500) < 20, np.nan, 3 * x + noise)})
    frame, learner = spark.createDataFrame(table), BayesianNetwork(target="label", numeric="auto")
    grid = ParamGridBuilder().addGrid(learner.max_parents, [0, 2]).build()
    search = CrossValidator(
        estimator=learner, estimatorParamMaps=grid, evaluator=RegressionEvaluator(), numFolds=2
    )
    fitted = search.fit(frame)
    assert fitted.avgMetrics == pytest.approx([10**0.5, 1], rel=0.15)
    model = fitted.bestModel.model
    expected = model.evaluate(table, "label")
    assert RegressionEvaluator().evaluate(fitted.transform(frame.dropna())) == pytest.approx(expected["rmse"])
    assert model.evaluate(frame, "label") == expected


@pytest.mark.slow
def test_stage_learns_from_the_named_entries_of_a_vector(rows, tmp_path):
    stages = [
        StringIndexer(inputCols=rows.columns, outputCols=["class", "noise_index", "alarm_index"]),
        VectorAssembler(inputCols=["noise_index", "alarm_index"], outputCol="features"),
        BayesianNetwork(labelCol="class"),
    ]
    Pipeline(stages=stages).fit(rows).save(str(tmp_path / "pipeline"))
    fitted = PipelineModel.load(str(tmp_path / "pipeline"))
    assert fitted.stages[-1].model.variables == ["alarm_index", "class", "noise_index"]
    predicted = fitted.transform(rows)
    assert predicted.columns[:7] == [*rows.columns, "class", "noise_index", "alarm_index", "features"]
    assert (
        MulticlassClassificationEvaluator(labelCol="class", metricName="accuracy").evaluate(predicted) > 0.85
    )


@pytest.mark.parametrize("settings", [{}, {"target": "label"}])
def test_stage_reads_dense_and_sparse_vectors_without_attributes(spark, settings):
    examples = [(0.0, Vectors.sparse(2, {0: 1.0})), (1.0, Vectors.dense(1.0, 5.0))] * 50
    frame = spark.createDataFrame(examples, ["label", "features"]).coalesce(1)
    stage = BayesianNetwork(**settings).fit(frame)
    assert stage.model.variables == ["features_0", "features_1", "label"]
    predicted = stage.transform(frame.drop("label")).collect()
    assert [row.prediction for row in predicted] == [0.0, 1.0] * 50
    assert "features_0" not in predicted[0]

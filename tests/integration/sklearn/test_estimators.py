import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import bnspark
from bnspark.sklearn import BayesianNetworkClassifier, BayesianNetworkImputer, BayesianNetworkRegressor


@pytest.fixture(scope="module")
def rows():
    random = np.random.default_rng(0)
    region, load = random.choice(["north", "south", "west"], 1_500), random.normal(50, 10, 1_500)
    heat = 0.5 * load + 10 * (region == "south") + random.normal(0, 2, 1_500)
    shift = pd.Categorical(random.choice(["day", "night"], 1_500))
    fault = np.where(random.random(1_500) < np.where(region == "west", 0.9, 0.1), "yes", "no")
    features = pd.DataFrame({"region": region, "load": load, "shift": shift})
    frame = features.mask(random.random(features.shape) < 0.05).assign(heat=heat, fault=fault)
    return frame.set_axis(random.permutation(1_500))


@pytest.mark.parametrize(
    "estimator_type", [BayesianNetworkClassifier, BayesianNetworkRegressor, BayesianNetworkImputer]
)
def test_estimator_passes_every_check(estimator_type):
    results = check_estimator(estimator_type(), on_fail=None, on_skip=None)
    assert {item["check_name"]: item["exception"] for item in results if item["status"] == "failed"} == {}


def test_classifier_equals_the_model_and_survives_pickling(rows):
    features = rows[["region", "load", "shift"]]
    classifier = pickle.loads(pickle.dumps(BayesianNetworkClassifier().fit(features, rows.fault)))
    model = bnspark.learn(rows.drop(columns="heat"), target="fault", quiet=True)
    expected = [dict(row)["yes"] for row in model.predict(features, quiet=True).probabilities]
    np.testing.assert_allclose(classifier.predict_proba(features)[:, 1], expected)
    assert classifier.score(features, rows.fault) > 0.85


def test_grid_search_selects_a_network_with_arcs(rows):
    search = GridSearchCV(BayesianNetworkClassifier(), {"max_parents": [0, 2]}, cv=2, scoring="neg_log_loss")
    search.fit(rows[["region", "shift"]], rows.fault == "yes")
    assert search.best_params_ == {"max_parents": 2}
    assert search.classes_.tolist() == [False, True]


def test_regressor_in_cross_validation(rows):
    scores = cross_val_score(BayesianNetworkRegressor(), rows[["region", "load", "shift"]], rows.heat, cv=2)
    assert scores.min() > 0.8


def test_imputer_in_a_pipeline(rows):
    features = rows.drop(columns="fault").assign(id=[None, *map("id{}".format, range(1_499))])
    filled = BayesianNetworkImputer().fit_transform(features)
    assert not filled.isna().any().any()
    pd.testing.assert_frame_equal(filled.where(features.notna()), features)
    pipeline = make_pipeline(BayesianNetworkImputer(), LinearRegression())
    assert (
        pipeline.fit(rows[["load", "heat"]].to_numpy(), rows.heat).score(
            rows[["load", "heat"]].to_numpy(), rows.heat
        )
        > 0.99
    )


def test_fractional_sample_weights_give_weighted_frequencies():
    classifier = BayesianNetworkClassifier(smoothing=0).fit([["a"], ["a"]] * 10, [0, 1] * 10, [0.3, 0.9] * 10)
    np.testing.assert_allclose(classifier.predict_proba([["a"]]), [[0.25, 0.75]], atol=1e-4)


def test_parameters_are_the_settings():
    assert clone(BayesianNetworkRegressor(structure=[("a", "b")])).get_params()["structure"] == [("a", "b")]
    with pytest.raises(TypeError, match="max_parent'"):
        BayesianNetworkClassifier(max_parent=1)
    with pytest.raises(bnspark.SettingsError, match="`max_parents` must be"):
        BayesianNetworkClassifier(max_parents=-1).fit([[0], [1]], [0, 1])


def test_import_without_scikit_learn_names_the_extra():
    program = "import sys; sys.modules['sklearn'] = None; import bnspark.sklearn"
    assert (
        "bnspark[sklearn]"
        in subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    )

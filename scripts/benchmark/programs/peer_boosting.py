"""Print the held-out loss of scikit-learn's untuned gradient boosting. Arguments: TRAIN TEST TARGET."""

import json
import sys

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import log_loss

MAX_CATEGORIES = 250  # scikit-learn's limit is 255.
IDENTIFIERS = ["tailnum", "time_hour", "encounter_id", "patient_nbr"]


def main(train_path: str, test_path: str, target: str) -> None:
    train, test = (
        pd.read_csv(path, na_values=["?", ""], keep_default_na=False, skipinitialspace=True, low_memory=False)
        for path in (train_path, test_path)
    )
    features = pd.concat([train, test]).drop(columns=[target, *IDENTIFIERS], errors="ignore")
    for name, column in features.items():
        if not pd.api.types.is_numeric_dtype(column) or str(name).endswith("_id"):
            frequent = column.value_counts().index[:MAX_CATEGORIES]
            features[name] = column.where(column.isin(frequent)).astype("category")
    train_features, test_features = features[: len(train)], features[len(train) :]
    if pd.api.types.is_float_dtype(train[target]):
        regressor = HistGradientBoostingRegressor(random_state=0).fit(train_features, train[target])
        print(json.dumps({"rmse": np.sqrt(np.mean((regressor.predict(test_features) - test[target]) ** 2))}))
    else:
        classifier = HistGradientBoostingClassifier(random_state=0).fit(train_features, train[target])
        print(json.dumps({"log_loss": log_loss(test[target], classifier.predict_proba(test_features))}))


if __name__ == "__main__":
    main(*sys.argv[1:])

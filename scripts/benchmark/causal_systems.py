"""Seeded structural causal models, in which the effect of `treatment` on `outcome` is known."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

CONFOUNDERS = ["category_0", "category_1", "category_2", "number_0", "number_1", "number_2"]
DESCENDANTS = ["mediator", "collider", "symptom"]
TIERS = [[*CONFOUNDERS, "instrument"], ["treatment"], ["mediator"], ["outcome"], ["collider", "symptom"]]

_SHAPES = (lambda x: x, np.abs, lambda x: np.sin(1.5 * x), lambda x: 1.5 * (x > 0.4), np.tanh)


@dataclass(frozen=True)
class CausalSystem:
    """`seed` draws the mechanisms. In odd systems the mediator and the collider are numeric."""

    seed: int
    has_effect: bool = True

    def sample_rows(self, row_count: int, table_seed: int) -> tuple[pd.DataFrame, float]:
        """Return a table, and the mean difference between the potential outcomes' probabilities in it."""
        parameters, random = np.random.default_rng(self.seed), np.random.default_rng([self.seed, table_seed])
        columns, features = self._sample_confounders(row_count, parameters, random)
        slopes = parameters.uniform(0.25, 0.6, (2, len(features))) * parameters.choice(
            [1, 1, -1], len(features)
        )
        treatment_logits, outcome_logits = slopes @ (features - features.mean(axis=1, keepdims=True))
        direct, indirect = parameters.uniform(0.3, 0.8, 2) * parameters.choice([1, -1]) * self.has_effect
        is_numeric, noise = self.seed % 2, random.logistic(size=(5, row_count))
        instrument = random.random(row_count) < 0.4
        treatment = treatment_logits + 0.8 * instrument + noise[0] > 0.5
        mediators = np.array([0, 2 * indirect])[:, None] + noise[1]  # Without and with the treatment.
        mediators = mediators / 2 if is_numeric else mediators > 0
        probabilities = expit(outcome_logits + np.array([0, direct])[:, None] + 0.8 * mediators - 1.2)
        outcome = expit(noise[2]) < np.where(treatment, *probabilities[::-1])
        collider = 1.5 * treatment + 2 * outcome + noise[3]
        columns |= {
            "instrument": instrument,
            "treatment": treatment,
            "mediator": np.where(treatment, *mediators[::-1]),
            "outcome": outcome,
            "collider": collider if is_numeric else collider > 1.5,
            "symptom": 2 * outcome + noise[4] > 1,
        }
        return pd.DataFrame(columns), float(np.mean(probabilities[1] - probabilities[0]))

    def _sample_confounders(
        self, row_count: int, parameters: np.random.Generator, random: np.random.Generator
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Return the columns, and the features through which they act: one each, and an interaction."""
        columns, features = {}, []
        for index in range(3):
            cardinality = parameters.integers(2, 6)
            codes = random.integers(0, cardinality, row_count)
            features.append(parameters.permutation(np.linspace(-1, 1, cardinality))[codes])
            values = parameters.uniform(0, 0.6) * features[-1] + random.normal(size=row_count)
            features.append(_SHAPES[parameters.integers(len(_SHAPES))](values))
            columns[f"category_{index}"] = pd.Categorical.from_codes(codes, list("abcde"))
            columns[f"number_{index}"] = values if index else np.exp(values)
        first, second = parameters.choice(len(features), 2, replace=False)
        return columns, np.array([*features, features[first] * features[second]])

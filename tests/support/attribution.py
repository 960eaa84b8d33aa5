"""Small models with known mechanisms, and Shapley values by brute force."""

from itertools import permutations

import numpy as np
import pandas as pd

import bnspark
from bnspark import LinearGaussianCPD, TableCPD

STATES = ["no", "yes"]


def create_binary_cpd(yes_probabilities, parents=()):
    yes = np.asarray(yes_probabilities, float)
    return TableCPD(STATES, np.stack([1 - yes, yes], axis=-1), parents)


def build_churn_model(**changes):
    """region → plan → churn ← outage, churn → refund, and the unrelated survey."""
    probabilities = {
        "region": 0.3,
        "plan": [0.2, 0.7],
        "outage": 0.2,
        "churn": [[0.05, 0.3], [0.3, 0.9]],
        "refund": [0.1, 0.6],
        "survey": 0.5,
    }
    parents = {"plan": ["region"], "churn": ["plan", "outage"], "refund": ["churn"]}
    return bnspark.build(
        {
            name: create_binary_cpd(yes, parents.get(name, ()))
            for name, yes in (probabilities | changes).items()
        }
    )


def build_linear_chain():
    return bnspark.build(
        {
            "load": LinearGaussianCPD(50, deviation=10),
            "heat": LinearGaussianCPD(20, {"load": 0.5}, deviation=2),
            "wear": LinearGaussianCPD(0, {"heat": 2}, deviation=1),
        }
    )


def sample_linear_chain(row_count, seed, load=0.0, heat=0.0, wear=0.0):
    """Each keyword is added to the noise of that variable."""
    noise = np.random.default_rng(seed).normal(size=(3, row_count))
    loads = 50 + 10 * noise[0] + load
    heats = 20 + 0.5 * loads + 2 * noise[1] + heat
    return pd.DataFrame({"load": loads, "heat": heats, "wear": 2 * heats + noise[2] + wear})


def compute_shapley_values(players, compute_value):
    """Average the marginal contributions over all orders. `compute_value` takes a set of players."""
    orders, totals = list(permutations(players)), dict.fromkeys(players, 0.0)
    for order in orders:
        for index, player in enumerate(order):
            totals[player] += compute_value({*order[: index + 1]}) - compute_value({*order[:index]})
    return {player: total / len(orders) for player, total in totals.items()}


def get_contributions(rows):
    return pd.DataFrame(map(dict, rows["contributions"]), index=rows.index)

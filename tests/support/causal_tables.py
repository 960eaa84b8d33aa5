"""Simulated tables with a known effect of `offer` on `churn`."""

import numpy as np
import pandas as pd
from scipy.special import expit

CONFOUNDERS = ["age", "plan", "region", "spend"]
TIERS = [[*CONFOUNDERS, "campaign", "season"], ["offer"], ["usage"], ["churn"], ["complaint", "survey"]]
ARCS = [
    *((name, child) for name in CONFOUNDERS for child in ("offer", "churn")),
    ("age", "spend"),
    ("campaign", "offer"),
    ("season", "churn"),
    ("offer", "usage"),
    ("offer", "churn"),
    ("usage", "churn"),
    ("offer", "complaint"),
    ("churn", "complaint"),
    ("churn", "survey"),
]


def simulate_offer(row_count, seed, strength=0.738):
    """Return a table with six independent confounders, and the effect: -0.079 at the default `strength`."""
    random = np.random.default_rng(seed)
    codes = {f"z{index}": random.integers(0, 3 + index % 2, row_count) for index in range(6)}
    risk = sum(column - (1 + index % 2 / 2) for index, column in enumerate(codes.values()))
    offer = random.random(row_count) < expit(0.5 * risk)
    logit = 0.42 * risk - 1.8
    churn = random.random(row_count) < expit(logit - strength * offer)
    table = pd.DataFrame({name: np.array(list("abcd"))[column] for name, column in codes.items()})
    table["offer"], table["churn"] = np.where(offer, "yes", "no"), np.where(churn, "yes", "no")
    return table, np.mean(expit(logit - strength) - expit(logit))


def simulate_customers(row_count, seed, strength=1.0):
    """Return a table with the graph `ARCS`, and the effect in each row.

    The confounders act through a curve, a step and an interaction. `usage` is a mediator, `complaint` is a
    collider, `survey` is a child of the outcome, and `campaign` is an instrument.
    """
    random = np.random.default_rng(seed)
    age = random.normal(size=row_count)
    log_spend = 0.5 * age + random.normal(size=row_count)
    plan, region = random.integers(0, 2, row_count), random.integers(0, 4, row_count)
    campaign, season = random.integers(0, 2, (2, row_count))

    def draw_events(logits):
        return random.random(row_count) < expit(logits)

    shared = (
        0.5 * np.abs(age) + 0.7 * (age > 0.6) + 0.4 * log_spend * (0.5 + plan) + 0.5 * plan + 0.3 * region
    )
    offer = draw_events(0.8 * shared + 0.8 * campaign - 1.5)
    usage = draw_events(1.5 * strength * offer - 0.7)
    logit = shared + 0.6 * season - 2
    churn = draw_events(logit - 0.4 * strength * offer - 0.8 * usage)

    def compute_rate(is_treated):
        usage_rate, direct = expit(1.5 * strength * is_treated - 0.7), logit - 0.4 * strength * is_treated
        return usage_rate * expit(direct - 0.8) + (1 - usage_rate) * expit(direct)

    events = {"offer": offer, "usage": usage, "churn": churn, "campaign": campaign, "season": season}
    events |= {"complaint": draw_events(1.5 * offer + 2 * churn - 2), "survey": draw_events(2.5 * churn - 1)}
    table = pd.DataFrame(
        {
            "age": 45 + 10 * age,
            "spend": 30 * np.exp(log_spend),
            "plan": pd.Categorical.from_codes(plan, ["basic", "plus"]),
            "region": pd.Categorical.from_codes(region, ["east", "north", "south", "west"]),
        }
        | {
            name: pd.Categorical.from_codes(codes.astype(int), ["no", "yes"])
            for name, codes in events.items()
        }
    )
    return table, compute_rate(1) - compute_rate(0)

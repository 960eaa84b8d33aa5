# scripts/type_stubs.py generates this file.
# ruff: noqa
# fmt: off
# mypy: ignore-errors

from bnspark.api.model import Model as _Model
from bnspark.sklearn.imputer import BayesianNetworkImputer as _BayesianNetworkImputer
from bnspark.sklearn.predictors import BayesianNetworkClassifier as _BayesianNetworkClassifier
from bnspark.sklearn.predictors import BayesianNetworkRegressor as _BayesianNetworkRegressor
from bnspark.storage.locations import Uri
from collections.abc import Mapping
from collections.abc import Sequence
from networkx import DiGraph
from typing import Literal

__all__ = ['BayesianNetworkClassifier', 'BayesianNetworkImputer', 'BayesianNetworkRegressor']

class BayesianNetworkClassifier(_BayesianNetworkClassifier):
    """Predicts a class from a network over the features and the class.

    `X` is an array or a DataFrame, and may hold numbers, strings, categoricals and missing values.

    Attributes:
        model_: The learned `bnspark.Model`. The columns of an array are named x0, x1, ...
        target_name_: The name of the class in `model_`.
        classes_: The sorted classes.
    """

    def __init__(
        self,
        *,
        decimal: str | None = None,
        null_values: Sequence[str] | str = (),
        columns: Sequence[str] | str = (),
        exclude: Sequence[str] | str = (),
        categorical: Sequence[str] | str = (),
        bins: Mapping[str, Sequence[float]] | Sequence[str] = (),
        max_bins: int | None = None,
        max_states: int = 100,
        missing: Literal['auto', 'state'] = 'auto',
        missing_as_state: Sequence[str] | str = (),
        latent: Mapping[str, int | str] | Sequence[str] = (),
        experiment: str | None = None,
        algorithm: str = 'hybrid',
        scoring_method: str = 'mdl',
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
    ) -> None:
        """Store the settings of `bnspark.learn`. `fit` validates them. `scoring_method` is its `score`.

        Keyword Args:
            decimal: The decimal separator of numbers stored as strings, . or , (the other separates
                thousands).
            null_values: The strings that denote a missing value. Default: in CSV, sentinels such as NA and
                ?.
            columns: Use only these columns.
            exclude: Exclude these columns.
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
            experiment: A column that identifies the intervened variable of each row, by name or by 1-based
                position. A missing value or 0 means no intervention.
            algorithm: The structure learning algorithm: hybrid, classic, k2, chow-liu, naive-bayes, tan.
            scoring_method: The scoring function: mdl, bic, aic, bdeu, k2.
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
        """

class BayesianNetworkImputer(_BayesianNetworkImputer):
    """Fills each missing cell with its most probable value given its row, or a number with its mean.

    Attributes:
        model_: The learned `bnspark.Model`. The columns of an array are named x0, x1, ...
        fill_values_: By column, the mean or the most frequent value in training, and 0 for a column without
            any. They fill the cells that `Model.impute` leaves, such as those of an ID.
    """

    def __init__(
        self,
        *,
        decimal: str | None = None,
        null_values: Sequence[str] | str = (),
        columns: Sequence[str] | str = (),
        exclude: Sequence[str] | str = (),
        categorical: Sequence[str] | str = (),
        bins: Mapping[str, Sequence[float]] | Sequence[str] = (),
        max_bins: int | None = None,
        max_states: int = 100,
        missing: Literal['auto', 'state'] = 'auto',
        missing_as_state: Sequence[str] | str = (),
        latent: Mapping[str, int | str] | Sequence[str] = (),
        experiment: str | None = None,
        algorithm: str = 'hybrid',
        scoring_method: str = 'mdl',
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
    ) -> None:
        """Store the settings of `bnspark.learn`. `fit` validates them. `scoring_method` is its `score`.

        Keyword Args:
            decimal: The decimal separator of numbers stored as strings, . or , (the other separates
                thousands).
            null_values: The strings that denote a missing value. Default: in CSV, sentinels such as NA and
                ?.
            columns: Use only these columns.
            exclude: Exclude these columns.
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
            experiment: A column that identifies the intervened variable of each row, by name or by 1-based
                position. A missing value or 0 means no intervention.
            algorithm: The structure learning algorithm: hybrid, classic, k2, chow-liu, naive-bayes, tan.
            scoring_method: The scoring function: mdl, bic, aic, bdeu, k2.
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
        """

class BayesianNetworkRegressor(_BayesianNetworkRegressor):
    """Predicts the posterior mean of a number from a network over the features and that number.

    `X` is as for the classifier.

    Attributes:
        model_: The learned `bnspark.Model`, whose `predict` also gives prediction intervals.
        target_name_: The name of the number in `model_`.
    """

    def __init__(
        self,
        *,
        decimal: str | None = None,
        null_values: Sequence[str] | str = (),
        columns: Sequence[str] | str = (),
        exclude: Sequence[str] | str = (),
        categorical: Sequence[str] | str = (),
        bins: Mapping[str, Sequence[float]] | Sequence[str] = (),
        max_bins: int | None = None,
        max_states: int = 100,
        missing: Literal['auto', 'state'] = 'auto',
        missing_as_state: Sequence[str] | str = (),
        latent: Mapping[str, int | str] | Sequence[str] = (),
        experiment: str | None = None,
        algorithm: str = 'hybrid',
        scoring_method: str = 'mdl',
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
    ) -> None:
        """Store the settings of `bnspark.learn`. `fit` validates them. `scoring_method` is its `score`.

        Keyword Args:
            decimal: The decimal separator of numbers stored as strings, . or , (the other separates
                thousands).
            null_values: The strings that denote a missing value. Default: in CSV, sentinels such as NA and
                ?.
            columns: Use only these columns.
            exclude: Exclude these columns.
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
            experiment: A column that identifies the intervened variable of each row, by name or by 1-based
                position. A missing value or 0 means no intervention.
            algorithm: The structure learning algorithm: hybrid, classic, k2, chow-liu, naive-bayes, tan.
            scoring_method: The scoring function: mdl, bic, aic, bdeu, k2.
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
        """

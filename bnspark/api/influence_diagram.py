"""`InfluenceDiagram`, which builds a `Model` that has decisions and utilities."""

from collections.abc import Iterable
from typing import Any, Self

from bnspark.api.model import Model
from bnspark.core.network import Network
from bnspark.core.result import Result
from bnspark.decision.building import DeclaredNode, add_nodes
from bnspark.errors import SettingsError
from bnspark.preprocessing.query_encoding import is_scalar

type Names = str | Iterable[str]


class InfluenceDiagram:
    """Collects chance, decision and utility nodes in any order. Each `add_` method returns the diagram.

    A table is an array with one axis for each parent, a mapping from the parents' states (a tuple for several
    parents), or a function of them. A function receives labels, or for a numeric variable the mean of a bin.

    Args:
        model: A model whose variables are the first chance nodes. It is not modified.
    """

    def __init__(self, model: Model | None = None) -> None:
        if model is not None and not isinstance(model, Model):
            raise SettingsError(f"`model` must be a Model, not a {type(model).__name__}.")
        self._base = Result(Network((), (), (), ()), (), ()) if model is None else model.result
        self._chance_nodes: list[DeclaredNode] = []
        self._decisions: list[DeclaredNode] = []
        self._utilities: list[DeclaredNode] = []

    def add_chance(self, name: str, states: Iterable[str], probabilities: Any, parents: Names = ()) -> Self:
        """Add a random variable.

        Args:
            name: Its name.
            states: The labels of its states.
            probabilities: A table that gives one probability for each of `states`.
            parents: The variables and decisions on which it depends.

        Raises:
            SettingsError: `name` is taken, or `states` are not distinct.
        """
        node = DeclaredNode(str(name), _parse_states(name, states), _parse_names(parents), probabilities)
        self._check_name(node)
        self._chance_nodes.append(node)
        return self

    def add_decision(self, name: str, options: Iterable[str] | None = None, observed: Names = ()) -> Self:
        """Add a decision, or turn a variable of the model into one, which removes the arcs into it.

        Args:
            name: Its name.
            options: The labels of the options of a new decision. A variable of the model keeps its states.
            observed: The variables and decisions that are known when it is made.

        Raises:
            SettingsError: `name` is taken or, without `options`, is not a variable of the model.
        """
        if options is None and str(name) not in self._base.network.names:
            raise SettingsError(f"The decision '{name}' needs `options`: it is not a variable of `model`.")
        states = () if options is None else _parse_states(name, options)
        node = DeclaredNode(str(name), states, _parse_names(observed))
        self._check_name(node, is_new=options is not None)
        self._decisions.append(node)
        return self

    def add_utility(self, name: str, utilities: Any, parents: Names = ()) -> Self:
        """Add a term of the total utility. A cost is a negative utility.

        Args:
            name: Its name.
            utilities: A table that gives one number.
            parents: The variables and decisions on which it depends.

        Raises:
            SettingsError: `name` is taken.
        """
        node = DeclaredNode(str(name), (), _parse_names(parents), utilities)
        self._check_name(node)
        self._utilities.append(node)
        return self

    def to_model(self) -> Model:
        """Return the model, for `decide`, `rank_observations`, `save` and `export`.

        Raises:
            SettingsError: A parent is unknown, a table is invalid, or the arcs form a cycle.
        """
        if not (self._base.network.names or self._chance_nodes or self._decisions):
            raise SettingsError("The influence diagram has no chance node and no decision.")
        return Model(add_nodes(self._base, self._chance_nodes, self._decisions, self._utilities))

    def _check_name(self, node: DeclaredNode, is_new: bool = True) -> None:
        problem = self._base.decision_problem
        names = [other.name for other in (*self._chance_nodes, *self._decisions, *self._utilities)]
        names += [utility.name for utility in (problem.utilities if problem else ())]
        names += [column.name for column in (self._base.columns if is_new else ())]
        if node.name in names:
            raise SettingsError(f"The influence diagram already has a node or a column '{node.name}'.")


def _parse_names(names: Names) -> tuple[str, ...]:
    return (str(names),) if is_scalar(names) else tuple(map(str, names))


def _parse_states(name: str, states: Iterable[str]) -> tuple[str, ...]:
    labels = () if is_scalar(states) else tuple(map(str, states))
    if not labels or len(set(labels)) < len(labels):
        raise SettingsError(f"'{name}' needs a list of distinct labels, not {states!r}.")
    return labels

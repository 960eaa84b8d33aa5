"""The configuration of one structure-learning run. No other module of `learning` reads `LearnSettings`."""

from collections.abc import Mapping
from dataclasses import MISSING, dataclass, field, fields, replace
from typing import Any

from bnspark.errors import SettingsError, format_unknown_name
from bnspark.learning.structure.constraints.prior_knowledge import ConstraintConfig
from bnspark.learning.structure.learners import STRUCTURE_LEARNERS, HybridLearner, StructureLearner
from bnspark.learning.structure.scores.count_scores import SCORE_CONFIGS, MDLConfig
from bnspark.learning.structure.scores.local_score import ScoreConfig
from bnspark.learning.structure.scores.sparse_mdl import SparseMDLConfig
from bnspark.settings.definitions import LearnSettings

# Settings that have an effect only if the selected learner or score supports them.
_CONDITIONAL_SETTINGS = {
    "algorithm": ("alpha", "epsilon", "order", "effort", "time_limit", "start_from"),
    "score": ("equivalent_sample_size",),
}
# A class supports a setting through a field of the same name, or else through one of these class attributes.
_CAPABILITY_ATTRIBUTES = {"time_limit": "interruptible", "start_from": "supports_warm_start"}


@dataclass(frozen=True)
class StructureConfig:
    """The learner, score, constraints and limits of a run."""

    learner: StructureLearner = field(default_factory=HybridLearner)
    score: ScoreConfig = field(default_factory=SparseMDLConfig)
    constraints: ConstraintConfig = field(default_factory=ConstraintConfig)
    min_strength: float = 0.0  # Bits per row.
    time_limit: float | None = None  # Seconds.
    replicate_count: int = 0
    posterior_sample_count: int = 0
    seed: int = 0
    fixed_structure: bool = False  # The initial graph is the result, and no search runs.

    @classmethod
    def from_settings(cls, settings: LearnSettings) -> "StructureConfig":
        """Return the configuration in which each component's fields have the settings of the same names.

        Raise SettingsError if `algorithm` or `score` is not registered, does not support an explicit setting,
        or needs a setting that is unset.
        """
        learner = _create_registered("algorithm", STRUCTURE_LEARNERS, settings)
        score = _create_registered("score", SCORE_CONFIGS, settings)
        return cls(
            learner=learner,
            score=SparseMDLConfig() if score == MDLConfig() and settings.cpd == "auto" else score,
            constraints=ConstraintConfig(**_select_field_values(ConstraintConfig, settings)),
            min_strength=settings.min_strength,
            time_limit=settings.time_limit,
            replicate_count=settings.bootstrap,
            posterior_sample_count=settings.posterior_samples,
            seed=settings.seed,
            fixed_structure=settings.structure is not None,
        )

    def with_dense_score(self) -> "StructureConfig":
        """Return the configuration in which the default score charges every cell of a table."""
        return replace(self, score=MDLConfig()) if self.score == SparseMDLConfig() else self


def _create_registered[Component](
    selector: str, registry: Mapping[str, type[Component]], settings: LearnSettings
) -> Component:
    """Instantiate the class that the setting `selector` names in `registry`, after validating `settings`."""
    name = getattr(settings, selector)
    if name not in registry:
        raise SettingsError(format_unknown_name(selector, name, registry))
    component_type: Any = registry[name]
    for setting in _CONDITIONAL_SETTINGS[selector]:
        if setting in settings.explicit_names and not _supports_setting(component_type, setting):
            choices = [
                f'`{selector}="{key}"`' for key in registry if _supports_setting(registry[key], setting)
            ]
            raise SettingsError(f"`{setting}` applies only to {' or '.join(choices)}.")
    values = _select_field_values(component_type, settings)
    for parameter in fields(component_type):
        has_default = parameter.default is not MISSING or parameter.default_factory is not MISSING
        if not has_default and parameter.name not in values:
            raise SettingsError(f'`{selector}="{name}"` needs `{parameter.name}`.')
    return registry[name](**values)


def _supports_setting(component_type: Any, setting: str) -> bool:
    if setting in _CAPABILITY_ATTRIBUTES:
        return bool(getattr(component_type, _CAPABILITY_ATTRIBUTES[setting]))
    return any(parameter.name == setting for parameter in fields(component_type))


def _select_field_values(component_type: Any, settings: LearnSettings) -> dict[str, Any]:
    """Return the settings that are named like a field of the dataclass and are not None."""
    values = {parameter.name: getattr(settings, parameter.name, None) for parameter in fields(component_type)}
    return {name: value for name, value in values.items() if value is not None}

"""The settings that profiling and encoding depend on."""

from dataclasses import dataclass, fields
from typing import Self

from bnspark.settings import LearnSettings


@dataclass(frozen=True)
class EncodingConfig:
    """Each field has the name and the meaning of a setting in docs/settings.md."""

    where: str | None
    decimal: str | None
    null_values: tuple[str, ...]
    target: str | None
    weight: str | None
    experiment: str | None
    categorical: tuple[str, ...]
    bins: tuple[tuple[str, tuple[float, ...]], ...]
    max_bins: int | None
    max_states: int
    numeric: str
    missing: str
    missing_as_state: tuple[str, ...]
    holdout: float | None
    holdout_by: str | None
    seed: int
    pass_megabytes: float

    @classmethod
    def from_settings(cls, settings: LearnSettings) -> Self:
        """Return the subset of `settings` that this class declares."""
        return cls(**{field.name: getattr(settings, field.name) for field in fields(cls)})

    def has_explicit_bins(self, column_name: str) -> bool:
        """Return whether `bins` specifies the edges of this column."""
        return any(name == column_name for name, _ in self.bins)

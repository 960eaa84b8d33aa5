"""The types of the manifest's values. Any key may be absent, and unknown keys are allowed."""

from dataclasses import dataclass
from types import NoneType
from typing import Any

_MAX_DEPTH = 16
_OTHER_KEYS = "*"


@dataclass(frozen=True)
class _Nullable:
    schema: Any


# A schema is a tuple of scalar types, [item schema], [first schema, second schema] or {key: schema}.
_STRING, _NUMBER = (str,), (int, float)
_NULLABLE_STRING, _NULLABLE_NUMBER = (str, NoneType), (int, float, NoneType)
_NULLABLE_BOOLEAN = (bool, NoneType)
_METRICS = dict.fromkeys(("accuracy", "log_loss", "auc"), _NULLABLE_NUMBER)
_SETTINGS = {
    **dict.fromkeys(("target", "algorithm", "where", "weight", "experiment"), _NULLABLE_STRING),
    "bootstrap": _NULLABLE_NUMBER,
    "show_rare_values": _NULLABLE_BOOLEAN,
    "null_values": _Nullable([_STRING]),
    "bins": _Nullable([[_STRING, [_NUMBER]]]),
}
_HOLDOUT = {
    **_METRICS,
    **dict.fromkeys(("rows", "target_rows", "impossible_rows", "unknown_target_rows"), _NULLABLE_NUMBER),
    **dict.fromkeys(("log_likelihood", "rows_also_in_training"), _NULLABLE_NUMBER),
    **dict.fromkeys(("target", "group_column"), _NULLABLE_STRING),
    "rows_also_in_training_exact": _NULLABLE_BOOLEAN,
    "base_rate": _Nullable({**_METRICS, "prediction": _NULLABLE_STRING}),
    "confusion": {_OTHER_KEYS: {_OTHER_KEYS: _NUMBER}},
}
_MANIFEST = {
    **dict.fromkeys(("rows", "passes", "tables", "bootstrap_replicates"), (int, NoneType)),
    **dict.fromkeys(("run", "engine", "score", "input"), _NULLABLE_STRING),
    "description_length": _NULLABLE_NUMBER,
    "cut_short": _NULLABLE_BOOLEAN,
    "settings": _SETTINGS,
    "versions": {_OTHER_KEYS: _NULLABLE_STRING},
    "input_snapshot": {"format": _STRING, "table_id": _STRING, "version": (int,)},
    "notes": [_STRING],
    "tabular_approximations": {_OTHER_KEYS: [_STRING]},
    "holdout": _Nullable(_HOLDOUT),
    "event_log": {
        **dict.fromkeys(("event_column", "time_column"), _STRING),
        **dict.fromkeys(("entity_column", "date_order"), _NULLABLE_STRING),
        **dict.fromkeys(("resolution", "rate_prior_ticks", "step"), _NUMBER),
    },
    "dynamics": {
        "time_column": _STRING,
        **dict.fromkeys(("entity_column", "date_order"), _NULLABLE_STRING),
        "max_lag": (int,),
        "step": _NUMBER,
        "static_variables": [_STRING],
    },
}


def find_invalid_key(manifest: dict[str, Any]) -> str | None:
    """Return the dotted path of the first value that has the wrong type, or None if all are valid."""
    path = _find_invalid_path(manifest, _MANIFEST, 0)
    return None if path is None else ".".join(path)


def _find_invalid_path(value: Any, schema: Any, depth: int) -> list[str] | None:
    """A `schema` of None accepts any value that is not nested too deeply."""
    if isinstance(schema, _Nullable):
        return None if value is None else _find_invalid_path(value, schema.schema, depth)
    if isinstance(schema, tuple):
        return None if type(value) in schema else []
    if depth > _MAX_DEPTH or (schema is not None and type(value) is not type(schema)):
        return []
    if isinstance(value, dict):
        schema = schema or {}
        for key, item in value.items():
            path = _find_invalid_path(item, schema.get(key, schema.get(_OTHER_KEYS)), depth + 1)
            if path is not None:
                # The keys under a wildcard are data, such as the classes of the confusion matrix.
                return [] if _OTHER_KEYS in schema else [key, *path]
    elif isinstance(value, list):
        schemas = schema if schema and len(schema) > 1 else (schema or [None]) * len(value)
        if len(schemas) != len(value) or any(
            _find_invalid_path(item, item_schema, depth + 1) is not None
            for item, item_schema in zip(value, schemas, strict=True)
        ):
            return []
    return None

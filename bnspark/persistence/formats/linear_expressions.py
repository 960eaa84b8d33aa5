"""Linear expressions such as `1.5 - 2 * dose + age`, in Hugin's means and GeNIe's MAU nodes."""

import math
import re

_NUMBER = r"(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?"
_NAME = r"[^\W\d][\w.]*+"
_TERM = re.compile(
    rf"(?P<signs>[-+\s]*+)(?:(?:(?P<factor>{_NUMBER})\s*+\*\s*+)?(?P<name>{_NAME})"
    rf"(?:\s*+\*\s*+(?P<last_factor>[-+]?{_NUMBER}))?|(?P<constant>{_NUMBER}))\s*+"
)


def parse_linear_expression(text: str) -> tuple[float, dict[str, float]] | None:
    """Return the constant and the coefficient of each name, or None if `text` is not such a sum."""
    coefficients, position = {"": 0.0}, 0
    while position < len(text) or not position:
        term = _TERM.match(text, position)
        if term is None or (position and not term["signs"]):
            return None
        factors = (float(term[group] or 1) for group in ("factor", "last_factor", "constant"))
        name, value = term["name"] or "", math.prod(factors) * (-1) ** term["signs"].count("-")
        coefficients[name] = coefficients.get(name, 0.0) + value
        position = term.end()
    if not all(map(math.isfinite, coefficients.values())):
        return None
    return coefficients.pop(""), coefficients

import inspect
import pydoc
import runpy
from pathlib import Path

import pytest

import bnspark
from bnspark.settings import LearnSettings, get_options

STUBS = runpy.run_path(str(Path(__file__).parents[3] / "scripts" / "type_stubs.py"))


def test_help_lists_each_setting_with_its_type_and_default():
    assert inspect.signature(bnspark.learn).parameters.keys() >= get_options(LearnSettings).keys()
    text = pydoc.render_doc(bnspark.profile, renderer=pydoc.plaintext)
    assert "max_states: int = 100" in text.replace("'", "")
    assert "Literal['auto', 'table']" in text
    assert "max_parents: The maximum number of parents" in text


def test_no_public_function_hides_its_keywords():
    functions = [
        *inspect.getmembers(bnspark, inspect.isfunction),
        *inspect.getmembers(bnspark.Model, inspect.isfunction),
    ]
    assert {"learn", "predict", "update"} <= dict(functions).keys()
    for name, function in functions:
        kinds = [parameter.kind for parameter in inspect.signature(function).parameters.values()]
        assert inspect.Parameter.VAR_KEYWORD not in kinds, f"Decorate {name} with expose_settings."


@pytest.mark.parametrize("package", STUBS["PACKAGES"])
def test_stub_is_current(package):
    assert STUBS["get_stub_path"](package).read_text() == STUBS["render_stub"](package), (
        "Run python scripts/type_stubs.py"
    )

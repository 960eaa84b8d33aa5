import re
from dataclasses import replace
from importlib.resources import files
from itertools import combinations

import numpy as np

from bnspark.core.cpds.base import ConditionalDistribution
from bnspark.core.graph.records import Independence, TraceStage
from bnspark.report import separations, structured_cpds, tables
from bnspark.report.page import render_report
from tests.support.inference import get_example_path
from tests.support.report import (
    SPECIAL_NAMES,
    build_chain,
    build_dense_result,
    build_random_result,
    build_special_name_result,
    parse_page_content,
    set_target,
)
from tests.support.storage import load_result


def test_alarm_report_is_deterministic_and_under_one_megabyte():
    alarm = load_result(get_example_path("alarm"))
    page = render_report(alarm)
    assert len(page) < 1_000_000
    assert page == render_report(alarm)
    assert parse_page_content(page)["layoutFailure"] is None


def test_report_escapes_names_in_the_data_element():
    page = render_report(build_special_name_result())
    assert parse_page_content(page)["names"] == list(SPECIAL_NAMES)
    assert page.count(b"</script>") == 2
    assert b"<img" not in page


def test_report_omits_infrequent_values_and_values_of_ignored_columns(learned_result, result_directory):
    assert any(
        "rare-site" in value for column in learned_result.columns for value in column.infrequent_values
    )
    page = (result_directory / "report.html").read_text()
    assert '"ticket"' in page
    assert "secret-" not in page
    assert "rare-site" not in page


def test_report_omits_held_out_values_and_secrets(learned_result):
    manifest = learned_result.manifest | {
        "input": "s3a://me:hunter2@bucket/plant",
        "holdout": learned_result.manifest["holdout"] | {"unknown_target_values": ["held-out-value"]},
        "settings": learned_result.manifest["settings"] | {"remote": "sc://host:1/;token=hunter2"},
    }
    page = render_report(replace(learned_result, manifest=manifest))
    assert b"hunter2" not in page
    assert b"held-out-value" not in page


def test_report_embeds_exact_probabilities_and_counts(learned_result):
    arrays = parse_page_content(render_report(learned_result))["arrays"]
    assert arrays["probabilities"].tolist() == [
        probability for cpt in learned_result.network.to_tables() for probability in cpt.ravel()
    ]
    assert arrays["counts"].tolist() == [
        count for counts in learned_result.counts for count in counts.ravel()
    ]


def test_report_serializes_non_finite_numbers_as_null(learned_result):
    trace = (TraceStage("odd", 1, float("inf"), 0, 0, 0.0),)
    assert (
        parse_page_content(render_report(replace(learned_result, trace=trace)))["trace"][0][
            "description_length"
        ]
        is None
    )


def test_large_table_is_truncated_to_rows_with_the_highest_counts(monkeypatch):
    monkeypatch.setattr(tables, "MAX_PAGE_CELLS", 500_000)
    result = build_random_result([(), (), (0, 1)], sizes=100)
    counts = [np.ones(cpt.shape, np.int64) for cpt in result.network.to_tables()]
    counts[2][99, 98] = 1000
    page = render_report(replace(result, counts=tuple(counts)))
    arrays = parse_page_content(page)["arrays"]
    assert len(page) < 3_000_000
    assert arrays["probabilities"].size <= tables.MAX_EXCERPT_CELLS
    assert arrays["rowIndices"][-1] == 99 * 100 + 98
    assert arrays["probabilities"][-100:].tolist() == result.network.cpds[2].to_table()[99, 98].tolist()


def test_report_with_half_a_million_independences_is_under_one_megabyte():
    independences = [
        Independence(x, y, (x + 1,) if y - x < 30 else (), 1e-6 * x, 0.1 * y, 1, 0.5)
        for x, y in combinations(range(1000), 2)
        if y > x + 1
    ]
    page = render_report(replace(build_random_result(build_chain(1000)), independences=tuple(independences)))
    arrays = parse_page_content(page)["arrays"]
    assert len(page) < 1_000_000
    assert np.count_nonzero(arrays["separations"]) == len(independences)
    assert len(arrays["separators"]) == sum(len(test.separating_set) for test in independences)


def test_separating_sets_over_the_limit_are_marked_as_omitted(monkeypatch):
    monkeypatch.setattr(separations, "MAX_SET_MEMBERS", 2)
    independences = [
        Independence(x, y, z, 0.0, 0.0, 1, 1.0) for x, y, z in [(3, 0, (1,)), (0, 1, (2, 3)), (2, 3, ())]
    ]
    arrays = separations.build_separation_arrays(independences, 4)
    assert arrays["separations"].tolist() == [3, 0, 0, 255, 0, 1]
    assert arrays["separators"].tolist() == [2, 3]


def test_report_of_a_dense_network_packs_float32_weights_and_expands_no_cpd(monkeypatch):
    result = set_target(build_dense_result([20] * 50, 25), "v49")
    monkeypatch.delattr(ConditionalDistribution, "to_factor")
    page = render_report(result)
    weights = [np.concatenate([term.values.ravel() for term in cpd.terms]) for cpd in result.network.cpds]
    assert len(page) < 6 * sum(map(len, weights))
    assert np.array_equal(parse_page_content(page)["arrays"]["49/values"], weights[49].astype(np.float32))


def test_largest_cpds_are_omitted_above_the_weight_limit(monkeypatch):
    monkeypatch.setattr(structured_cpds, "MAX_PAGE_WEIGHTS", 2 + 6)
    content = parse_page_content(render_report(build_dense_result([2] * 3, 2)))
    assert [name for name in content["arrays"] if name.endswith("/values")] == ["0/values", "1/values"]
    assert not content["hasAllCpds"]


def test_target_counts_of_rare_states_are_withheld():
    result = set_target(build_random_result(build_chain(2)), "v1")
    content = parse_page_content(
        render_report(replace(result, target_counts={0: np.array([[7, 3], [8, 1]])}))
    )
    assert content["arrays"]["0/target_counts"].tolist() == [7, 3, 0, 0]


def test_report_includes_every_asset_without_duplicate_declarations():
    page = render_report(build_random_result(build_chain(2))).decode()
    package = files("bnspark.report")
    for source in [*(package / "scripts").iterdir(), *(package / "styles").iterdir()]:
        assert source.read_text().splitlines()[0] in page, source.name
    declared = re.findall(r"^(?:const|let|(?:async )?function) (\w+)", page, re.MULTILINE)
    assert len(declared) == len(set(declared))

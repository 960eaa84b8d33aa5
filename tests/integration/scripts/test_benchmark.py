import gzip
import json
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bnspark.core.graph.equivalence import find_compelled_arcs
from bnspark.core.network import list_named_arcs
from bnspark.evaluation.comparison import compute_named_shd
from scripts.benchmark import datasets
from scripts.benchmark.__main__ import main
from scripts.benchmark.metrics import Metric
from scripts.benchmark.process import BenchmarkError, run_command
from scripts.benchmark.programs.peer_learn import orient_without_colliders
from scripts.benchmark.runner import BenchmarkRunner, Job
from scripts.benchmark.suites import SUITES
from scripts.benchmark.suites.missing import compute_imputation_accuracy
from scripts.benchmark.suites.wide_tables import widen_table
from tests.support.exchange import MACHINES, build_random_network

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="The benchmarks read /proc.")


def build_python_command(source):
    return [sys.executable, "-S", "-c", source]


def create_runner(directory, **options):
    return BenchmarkRunner(directory, directory, directory, seed=1, **options)


def test_run_command_excludes_parent_memory():
    small, large = (
        run_command(build_python_command(f"b'x' * ({megabytes} << 20)"))[0].megabytes
        for megabytes in (0, 100)
    )
    assert small < 40 and 100 < large < 140


def test_run_command_error_contains_stderr():
    with pytest.raises(BenchmarkError, match="ZeroDivisionError"):
        run_command(build_python_command("1 / 0"))


def test_time_job_reuses_extends_and_refreshes_stored_runs(tmp_path):
    log = tmp_path / "log"
    job = Job("peer", build_python_command(f"open({str(log)!r}, 'a').write('x')"))
    for options, expected_run_count in (
        ({}, 3),
        ({}, 3),
        ({"peer_repeats": 4}, 4),
        ({"again": "bnspark"}, 4),
        ({"again": "all"}, 7),
    ):
        runner = create_runner(tmp_path, **options)
        runner.time_job(job)
        runner.time_job(job)
        assert len(log.read_text()) == expected_run_count


def test_timed_out_run_is_lower_bound_and_reruns_with_longer_timeout(tmp_path):
    job, runner = Job("peer", build_python_command("import time; time.sleep(600)")), create_runner(tmp_path)
    assert [runner.time_job(job, timeout=timeout).seconds for timeout in (0.1, 0.05, 0.2)] == [0.1, 0.1, 0.2]
    assert runner.time_job(job, timeout=0.1).timed_out
    statuses = [
        Metric("", value, min_value=5, is_lower_bound=bound).status
        for value in (4, 5)
        for bound in (False, True)
    ]
    assert statuses == ["MISSED", "open", "met", "met"]


@pytest.mark.parametrize("seed", range(20))
def test_orient_without_colliders_preserves_equivalence_class(seed):
    network = build_random_network(seed, dict.fromkeys("abcdefgh", "xy"))
    arcs = list_named_arcs(network)
    compelled = [
        (network.names[parent], network.names[child])
        for parent, child in find_compelled_arcs(network.parents)
    ]
    assert (
        compute_named_shd(
            arcs, compelled + orient_without_colliders([sorted(arc) for arc in arcs if arc not in compelled])
        )
        == 0
    )


def test_split_into_files_preserves_rows_of_shuffled_network(tmp_path):
    (tmp_path / "networks").mkdir()
    (tmp_path / "networks/machines.bif.gz").write_bytes(gzip.compress(MACHINES.read_bytes()))
    runner, sample = create_runner(tmp_path), datasets.sample_rows(datasets.shuffle_network("machines"), 700)
    table, split = pq.read_table(sample(runner)), datasets.split_into_files(sample, 7)(runner)
    assert len(table) == 700 and table.column_names[:3] != ["age", "maintenance", "load"]
    assert len(list(split.iterdir())) == 7 and pq.read_table(split).equals(table)


@pytest.fixture
def complete_input(tmp_path):
    """Five independent columns of 20,000 rows, in which 20% of the values are "rare"."""
    values = np.random.default_rng(0).choice(["rare", "common"], (5, 20_000), p=[0.2, 0.8])
    pq.write_table(pa.table(list(values), list("abcde")), tmp_path / "complete.parquet")
    return datasets.locate_input("complete.parquet")


@pytest.mark.parametrize("percent", [5, 20])
@pytest.mark.parametrize("add_nulls", [datasets.add_missing_values, datasets.add_dependent_missing_values])
def test_missing_values_have_expected_rate(tmp_path, complete_input, add_nulls, percent):
    table = pq.read_table(add_nulls(complete_input, percent)(create_runner(tmp_path)))
    null_count = sum(column.null_count for column in table.columns)
    assert null_count / 100_000 == pytest.approx(percent / 100, abs=0.005)


def test_dependent_missing_values_depend_on_complete_column(tmp_path, complete_input):
    path = datasets.add_dependent_missing_values(complete_input, 20)(create_runner(tmp_path))
    frame = pq.read_table(path).to_pandas()
    (complete_name,) = frame.columns[frame.notna().all()]
    rates = frame.drop(columns=complete_name).isna().groupby(frame[complete_name]).mean()
    # The mean rate is 0.25, and the mean weight is 0.2 * 4 + 0.8 = 1.6.
    assert rates.loc["common"].tolist() == pytest.approx([0.25 / 1.6] * 4, abs=0.02)
    assert rates.loc["rare"].tolist() == pytest.approx([4 * 0.25 / 1.6] * 4, abs=0.03)


def test_take_first_rows_returns_prefix(tmp_path, complete_input):
    runner = create_runner(tmp_path)
    prefix = pq.read_table(datasets.take_first_rows(complete_input, 700)(runner))
    assert prefix.equals(pq.read_table(complete_input(runner)).slice(0, 700))
    assert datasets.take_first_rows(complete_input, 20_000)(runner) == complete_input(runner)


def test_imputation_accuracy_counts_only_null_cells():
    complete = pa.table({"a": ["x", "y", "x", "y"], "b": ["u", "v", "u", "v"]})
    incomplete = complete.set_column(0, "a", pa.array(["x", None, None, None]))
    imputed = complete.set_column(0, "a", pa.array(["x", "y", "y", None]))
    assert compute_imputation_accuracy(complete, incomplete, imputed) == pytest.approx(1 / 3)


def test_widen_table_rearranges_whole_rows_within_each_target_value():
    table = pd.DataFrame({"target": [0, 1, None] * 20, "first": range(60), "second": range(60)})
    widened = widen_table(table, "target", 3, np.random.default_rng(0))
    assert list(widened) == [*table, "first_1", "second_1", "first_2", "second_2"]
    assert sorted(widened.first_2) == list(range(60)) != list(widened.first_2)
    assert (widened.first_2 == widened.second_2).all()
    assert (widened.first_2 % 3 == table["first"] % 3).all()


def test_case_names_are_distinct():
    names = [*SUITES, *(case.name for cases in SUITES.values() for case in cases)]
    assert len(set(names)) == len(names)


@pytest.mark.slow
def test_main_continues_after_failed_case_and_writes_report(tmp_path):
    assert main([*[str(tmp_path)] * 3, "pigs", "help", "--repeats", "1"]) == 1
    assert list(json.loads((tmp_path / "results.json").read_text())["cases"]) == ["help"]
    assert "| help | bnspark --help |" in (tmp_path / "results.md").read_text()
    assert "<svg" in (tmp_path / "speed.svg").read_text()

from dataclasses import replace

import pytest

from bnspark.core.graph.independences import IndependenceColumns
from bnspark.core.graph.records import Independence
from bnspark.persistence.independence_table import build_independence_table, read_independences
from tests.support.report import build_chain, build_random_result

RECORDS = (
    Independence(0, 3, (), 0.5, 1.5, 2, 0.25),
    Independence(1, 4, (2, 3), 0.125, 3.0, 4, 0.75),
    Independence(0, 2, (1,), 0.0, 0.0, 1, 1.0),
)


def test_columns_behave_as_a_sequence_of_records():
    columns = IndependenceColumns.from_records(RECORDS)
    assert tuple(columns) == RECORDS and columns == RECORDS and columns != RECORDS[:2]
    assert (columns[-1], columns[1:]) == (RECORDS[-1], RECORDS[1:])
    assert not IndependenceColumns.from_records(())


@pytest.mark.parametrize("records", [RECORDS, RECORDS[:1], ()])
def test_table_round_trip_preserves_records(records):
    result = replace(build_random_result(build_chain(5)), independences=records)
    names, table = result.network.names, build_independence_table(result)
    assert table["separating_set"].to_pylist() == [[names[v] for v in r.separating_set] for r in records]
    assert tuple(read_independences(table, {name: index for index, name in enumerate(names)})) == records


def test_unknown_variable_is_rejected():
    result = replace(build_random_result(build_chain(5)), independences=RECORDS)
    with pytest.raises(ValueError, match="not in the network"):
        read_independences(build_independence_table(result), {result.network.names[0]: 0})

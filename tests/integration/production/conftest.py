import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import bnspark
from tests.support.jobs import (
    MACHINES,
    ROOT,
    read_network_summary,
    run_command,
    run_connect_server,
)


@pytest.fixture(scope="session")
def input_directory(tmp_path_factory):
    """Example rows that span several blocks, with a row number and a numeric column with missing values."""
    frame = bnspark.load(MACHINES).sample(270_000, seed=1)
    random = np.random.default_rng(1)
    frame["hours"] = random.gamma(np.where(frame.age == "old", 9, 3), 1000)
    frame.loc[random.random(len(frame)) < 0.05, "hours"] = None
    frame["row"] = range(len(frame))
    directory = tmp_path_factory.mktemp("rows")
    table = pa.Table.from_pandas(frame, preserve_index=False)
    for part in range(6):
        pq.write_table(table.slice(part * 45_000, 45_000), directory / f"part-{part}.parquet")
    return directory


@pytest.fixture(scope="session")
def model(input_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("model")
    bnspark.learn(input_directory, directory, engine="local", missing="state", quiet=True)
    return directory


@pytest.fixture(scope="session")
def expected(model):
    """The network that every deployment must learn from `input_directory` with `missing="state"`."""
    return read_network_summary(model)


@pytest.fixture(scope="session")
def expected_with_em(input_directory, tmp_path_factory):
    """The network that the default settings learn from `input_directory`."""
    directory = tmp_path_factory.mktemp("model_with_em")
    bnspark.learn(input_directory, directory, engine="local", quiet=True)
    return read_network_summary(directory)


@pytest.fixture(scope="session")
def dist_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("dist")
    run_command(ROOT / "scripts/package.sh", directory)
    yield directory
    (directory / "bnspark-env.tar.gz").unlink()


@pytest.fixture
def connect_server(tmp_path):
    with run_connect_server(tmp_path / "server") as url:
        yield url

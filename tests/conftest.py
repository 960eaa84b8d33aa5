import pytest

from bnspark.engines.spark.configuration import build_session_properties, configure_session


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """One session for all the tests, as a caller would hold it: local, on loopback and without a UI."""
    from pyspark.sql import SparkSession

    properties = build_session_properties("local[2]", tmp_path_factory.mktemp("spark") / "log4j2.properties")
    properties["spark.sql.shuffle.partitions"] = "2"  # The default 200 makes every groupBy slow.
    session = configure_session(SparkSession.builder.config(map=properties).getOrCreate())
    yield session
    session.stop()


@pytest.fixture(scope="module")
def s3_server(tmp_path_factory):
    """An S3 server on loopback, which the environment of this process and of its children points to."""
    from tests.support.s3 import run_s3_server

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        with run_s3_server(tmp_path_factory.mktemp("s3")) as server:
            for name, value in server.environment_variables.items():
                patch.setenv(name, value)
            yield server

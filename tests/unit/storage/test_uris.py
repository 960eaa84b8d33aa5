import pytest

from bnspark.storage.uris import parse_arrow_uri


@pytest.mark.parametrize(
    ("uri", "root", "path", "filesystem_uri"),
    [
        ("s3://bucket", "s3://bucket", "/", "s3://bucket/"),
        ("S3A://bucket/a b//c%20/", "s3a://bucket", "/a b/c%20", "s3://bucket/"),
        ("s3://bucket/day=?/p?.csv", "s3://bucket", "/day=?/p?.csv", "s3://bucket/"),
        ("s3://key:secret@bucket/t@v1?region=x", "s3://bucket", "/t@v1", "s3://key:secret@bucket/?region=x"),
        ("abfs://container@account/t", "abfs://container@account", "/t", "abfs://container@account/"),
        ("hdfs://host:8020/t@v1", "hdfs://host:8020", "/t@v1", "hdfs://host:8020/"),
    ],
)
def test_uri_is_split_into_filesystem_and_literal_path(uri, root, path, filesystem_uri):
    parts = parse_arrow_uri(uri)
    assert (parts.root, parts.path, parts.filesystem_uri) == (root, path, filesystem_uri)
    assert "secret" not in repr(parts)


@pytest.mark.parametrize("uri", ["rows.csv", "/s3:/a", "s3:rows", "file:///a", "viewfs://lake/a"])
def test_other_names_are_not_arrow_uris(uri):
    assert parse_arrow_uri(uri) is None


def test_delta_options_follow_the_uri():
    uri = parse_arrow_uri("s3://key:a%2Fb@bucket/t?endpoint_override=127.0.0.1:9000&scheme=http&region=x")
    assert uri.build_delta_options() == {
        "AWS_REGION": "x",
        "AWS_ACCESS_KEY_ID": "key",
        "AWS_SECRET_ACCESS_KEY": "a/b",
        "AWS_ENDPOINT_URL": "http://127.0.0.1:9000",
        "AWS_ALLOW_HTTP": "true",
    }

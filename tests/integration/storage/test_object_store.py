"""A failure at every request of a filesystem that renames a directory one object at a time."""

import uuid
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest
from pyarrow import fs

from bnspark import BnsparkError, SettingsError
from bnspark.core.filesystem import Location
from bnspark.engines.spark.filesystem import HadoopFileSystem
from bnspark.storage import files, staging
from bnspark.storage.arrow import ArrowFileSystem
from bnspark.storage.local import LocalFileSystem
from bnspark.storage.replacement import remove_abandoned_scratch


class FaultInjector:
    """Fails request number `index`: before it runs, after it has run, or along with all later ones."""

    def __init__(self, index=float("inf"), mode="before"):
        self.index, self.mode, self.request_count = index, mode, 0

    @property
    def has_failed(self):
        return self.request_count > self.index

    def send_request(self, function, *arguments, **options):
        is_failing = self.request_count == self.index or (self.mode == "outage" and self.has_failed)
        self.request_count += 1
        if not is_failing:
            return function(*arguments, **options)
        if self.mode == "after":
            function(*arguments, **options)
        raise OSError("503 Slow Down")


class FaultyStore:
    """A pyarrow filesystem whose `move` is two requests, as on S3."""

    type_name = "s3"

    def __init__(self, delegate):
        self.delegate, self.faults = delegate, FaultInjector()

    def __getattr__(self, name):
        return lambda *args, **options: self.faults.send_request(
            getattr(self.delegate, name), *args, **options
        )

    def move(self, source, target):
        if self.delegate.type_name == "local":
            self.delegate.create_dir(target.rpartition("/")[0])
        self.copy_file(source, target)
        self.delete_file(source)


class Bucket:
    def __init__(self, delegate, base):
        self.store = FaultyStore(delegate)
        self.root = Location(ArrowFileSystem(delegate, base), "s3://bucket", "/")
        self.faulty_filesystem = ArrowFileSystem(self.store, base)

    def write_rows(self, output, rows, faults=None, overwrite=True):
        """`rows` is a file's content, or a directory's files by name."""
        self.store.faults = faults or FaultInjector()
        with files.stage_output(replace(output, filesystem=self.faulty_filesystem), overwrite) as staged:
            reliable_location = self.root / staged.path.lstrip("/")
            if isinstance(rows, bytes):
                reliable_location.write(rows)
            else:
                for name, content in rows.items():
                    (reliable_location / name).write(content)


def read_rows(location):
    entry = location.get_status()
    if entry and entry.is_directory:
        names = [child.name for child in location.list_directory() if child.name != "_bnspark"]
        return {name: read_rows(location / name) for name in names} or None
    return entry and location.read()


def list_contents(rows):
    if isinstance(rows, dict):
        return [content for value in rows.values() for content in list_contents(value)]
    return [rows] if rows else []


def make_rows(layout, label):
    parts = {f"part-{label}-{index}": f"{label} {index}".encode() for index in range(2)}
    return {"directory": parts | {"_SUCCESS": b""}, "file": label.encode(), "absent": None}[layout]


def iterate_failures(bucket, old, new, mode):
    """Yield the output and the error after a write in which each request in turn has failed."""
    for index in count():
        output = bucket.root / uuid.uuid4().hex / "rows"
        if old:
            bucket.write_rows(output, old)
        faults, error = FaultInjector(index, mode), None
        try:
            bucket.write_rows(output, new, faults)
        except BnsparkError as caught:
            error = caught
        if not faults.has_failed:
            assert error is None and index > 10
            return
        yield output, error


def check_single_failures(bucket, old_layout, new_layout, mode):
    old, new = make_rows(old_layout, "old"), make_rows(new_layout, "new")
    for output, error in iterate_failures(bucket, old, new, mode):
        rows = read_rows(output)
        assert rows in ((old, new) if error else (new,))
        bucket.write_rows(output, make_rows(new_layout, "retry"), overwrite=rows is not None)
        assert read_rows(output) == make_rows(new_layout, "retry")


@pytest.mark.parametrize("mode", ["before", "after"])
@pytest.mark.parametrize("new_layout", ["directory", "file"])
@pytest.mark.parametrize("old_layout", ["directory", "file", "absent"])
def test_single_request_failure_leaves_old_or_new_rows(tmp_path, old_layout, new_layout, mode):
    check_single_failures(Bucket(fs.LocalFileSystem(), str(tmp_path)), old_layout, new_layout, mode)


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["directory", "file"])
def test_single_request_failure_on_s3_server(s3_server, layout):
    """One layout per key: SeaweedFS 4.18 itself deletes a file that takes a just-emptied directory's name."""
    check_single_failures(Bucket(s3_server.client, "bucket"), layout, layout, "before")


def test_outage_preserves_old_rows_and_retry_succeeds(tmp_path, monkeypatch):
    bucket = Bucket(fs.LocalFileSystem(), str(tmp_path))
    old, new = make_rows("directory", "old"), make_rows("directory", "new")
    for output, error in iterate_failures(bucket, old, new, "outage"):
        with monkeypatch.context() as patch:
            patch.setattr(staging, "ABANDONED_AFTER_SECONDS", -60)
            remove_abandoned_scratch(output.parent)
        if read_rows(output) not in (old, new):
            assert set(list_contents(old)) <= set(list_contents(read_rows(output.parent)))
            assert "are kept in s3://bucket/" in str(error)
        bucket.write_rows(output, make_rows("directory", "retry"))
        assert read_rows(output) == make_rows("directory", "retry")


def test_journal_does_not_cover_a_foreign_file(tmp_path):
    bucket = Bucket(fs.LocalFileSystem(), str(tmp_path))
    old, new = make_rows("directory", "old"), make_rows("directory", "new")
    output = next(
        output for output, _ in iterate_failures(bucket, old, new, "outage") if read_rows(output) != old
    )
    (output / "notes.txt").write(b"user data")
    with pytest.raises(SettingsError, match=r"notes\.txt"):
        bucket.write_rows(output, new)


@pytest.mark.parametrize("mode", ["before", "after", "outage"])
def test_hadoop_move_never_loses_the_target(tmp_path, mode):
    def rename(source, target):
        """As on HDFS: an existing target is not replaced."""
        return not Path(target).exists() and bool(Path(source).rename(target))

    class FaultyHadoopFiles(HadoopFileSystem):
        def __init__(self, faults):
            self._to_hadoop_path = str
            self.get_status = lambda path: faults.send_request(LocalFileSystem().get_status, path)
            self._filesystem = SimpleNamespace(
                rename=lambda *paths: faults.send_request(rename, *paths),
                delete=lambda path, _: faults.send_request(LocalFileSystem().remove_path, path),
            )

    for index in count():
        directory, faults = tmp_path / str(index), FaultInjector(index, mode)
        directory.mkdir()
        (directory / "source").write_text("new")
        (directory / "target").write_text("old")
        with suppress(OSError):
            FaultyHadoopFiles(faults).move_path(str(directory / "source"), str(directory / "target"))
        contents = {path.name: path.read_text() for path in directory.iterdir()}
        assert "target" in contents or (mode == "outage" and "old" in contents.values())
        if not faults.has_failed:
            assert contents == {"target": "new"} and index > 2
            break

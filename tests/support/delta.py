"""Delta commits that the deltalake package cannot write, following the Delta protocol's specification."""

import base64
import json
import struct
import uuid
import zlib
from itertools import groupby

_BITMAP_ARRAY_MAGIC = 1681511377
_ROARING_COOKIE = 12346  # A bitmap without run containers.


def read_actions(table_path, action_name):
    """Return the actions named `action_name` of all commits, in order."""
    commits = sorted((table_path / "_delta_log").glob("*.json"))
    actions = [json.loads(line) for commit in commits for line in commit.read_text().splitlines()]
    return [action[action_name] for action in actions if action_name in action]


def append_commit(table_path, *actions):
    version = len(list((table_path / "_delta_log").glob("*.json")))
    (table_path / f"_delta_log/{version:020}.json").write_text("\n".join(map(json.dumps, actions)))


def edit_schema(table_path, edit_fields, **configuration):
    """Commit the schema that `edit_fields` returns for the list of current fields."""
    metadata = read_actions(table_path, "metaData")[-1]
    schema = json.loads(metadata["schemaString"])
    schema["fields"] = edit_fields(schema["fields"])
    changes = {"schemaString": json.dumps(schema), "configuration": metadata["configuration"] | configuration}
    append_commit(table_path, {"metaData": metadata | changes})


def require_feature(table_path, feature):
    versions = {"minReaderVersion": 3, "minWriterVersion": 7}
    append_commit(
        table_path, {"protocol": versions | {"readerFeatures": [feature], "writerFeatures": [feature]}}
    )


def delete_rows(table_path, add_action, row_indices):
    """Commit a deletion vector for the file of `add_action`."""
    content, vector_id = _serialize_bitmap(sorted(row_indices)), uuid.uuid4()
    stored = b"\1" + struct.pack(">I", len(content)) + content + struct.pack(">I", zlib.crc32(content))
    (table_path / f"deletion_vector_{vector_id}.bin").write_bytes(stored)
    descriptor = {
        "storageType": "u",
        "pathOrInlineDv": base64.z85encode(vector_id.bytes).decode(),
        "offset": 1,
        "sizeInBytes": len(content),
        "cardinality": len(row_indices),
    }
    append_commit(
        table_path,
        {"remove": {"path": add_action["path"], "dataChange": True}},
        {"add": add_action | {"deletionVector": descriptor}},
    )


def _serialize_bitmap(values):
    """Return a 64-bit Roaring bitmap of array containers, which hold at most 4,096 of 65,536 values each."""
    containers = {
        key: [value & 0xFFFF for value in group] for key, group in groupby(values, lambda v: v >> 16)
    }
    header = struct.pack("<II", _ROARING_COOKIE, len(containers))
    header += b"".join(struct.pack("<HH", key, len(members) - 1) for key, members in containers.items())
    body, body_offset = b"", len(header) + 4 * len(containers)
    for members in containers.values():
        header += struct.pack("<I", body_offset + len(body))
        body += struct.pack(f"<{len(members)}H", *members)
    return struct.pack("<IQI", _BITMAP_ARRAY_MAGIC, 1, 0) + header + body

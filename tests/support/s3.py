"""An S3 server on loopback."""

import json
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from pyarrow import fs

from tests.support.jobs import ensure_environment, is_listening

ACCESS_KEY, SECRET_KEY, REGION = "key", "dummy", "us-east-1"


class S3Server(NamedTuple):
    client: fs.S3FileSystem
    endpoint: str

    @property
    def environment_variables(self):
        """The variables that direct every S3 client to this server."""
        return {
            **dict.fromkeys(("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"), self.endpoint),
            **dict.fromkeys(("AWS_REGION", "AWS_DEFAULT_REGION"), REGION),
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_EC2_METADATA_DISABLED": "true",
        }


@contextmanager
def run_s3_server(directory):
    """Run SeaweedFS on loopback, with its data in `directory` and one bucket named `bucket`."""
    identity = {
        "name": "test",
        "credentials": [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}],
        "actions": ["Admin"],
    }
    (directory / "s3.json").write_text(json.dumps({"identities": [identity]}))
    with ExitStack() as stack:
        ports = {
            f"{service}.{option}": stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[
                1
            ]
            for service in ("master", "volume", "filer", "s3")
            for option in ("port", "port.grpc")
        }
    command = [
        shutil.which("weed") or ensure_environment("seaweedfs") / "bin/weed",
        *("server", "-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", f"-dir={directory}"),
        *("-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.ip.bind=127.0.0.1", "-master.telemetry=false"),
        *("-master.volumeSizeLimitMB=64", "-volume.max=100", "-volume.minFreeSpace=0"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    with (directory / "log").open("w") as log:
        server = subprocess.Popen(command, cwd=directory, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + 120
        while not is_listening(ports["s3.port"]):
            assert server.poll() is None and time.monotonic() < deadline, (directory / "log").read_text()
            time.sleep(0.2)
        endpoint = f"http://127.0.0.1:{ports['s3.port']}"
        client = fs.S3FileSystem(
            endpoint_override=endpoint,
            region=REGION,
            access_key=ACCESS_KEY,
            secret_key=SECRET_KEY,
            allow_bucket_creation=True,
        )
        client.create_dir("bucket")
        yield S3Server(client, endpoint)
    finally:
        server.kill()
        server.wait()

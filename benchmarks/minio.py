"""A real MinIO on loopback. `integration/install programs` installs it."""

import os
import shutil
import socket
import subprocess
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

_INSTALLED = Path(__file__).parent.parent / "integration/.tools/minio/bin/minio"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def fetch(url: str) -> bytes | None:
    with suppress(OSError), urllib.request.urlopen(url, timeout=5) as answer:
        return answer.read() or b"ok"
    return None


class Minio:
    def __init__(self, folder: Path) -> None:
        self.folder, self.port = folder / "minio", free_port()
        self.endpoint = f"http://127.0.0.1:{self.port}"

    def start(self) -> None:
        own = {
            "MINIO_ROOT_USER": "dummy-user",
            "MINIO_ROOT_PASSWORD": "dummy-password",
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "HOME": str(self.folder.parent),
        }
        command = [shutil.which("minio") or _INSTALLED, "server", self.folder, "--quiet"]
        command += ["--address", f"127.0.0.1:{self.port}"]
        command += ["--console-address", f"127.0.0.1:{free_port()}"]
        self.process = subprocess.Popen(command, env=os.environ | own, stdout=subprocess.DEVNULL)
        while not fetch(f"{self.endpoint}/minio/health/cluster"):
            assert self.process.poll() is None, "MinIO did not start"
            time.sleep(0.05)

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()

    def put(self, path: str, body: str = "") -> None:
        """For what only an administrator does. curl signs the request."""
        signed = "--aws-sigv4", "aws:amz:us-east-1:s3", "--user", "dummy-user:dummy-password"
        unsigned_body = "-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD", "--data-binary", body
        request = ["curl", "-fsS", "-X", "PUT", *signed, *unsigned_body, f"{self.endpoint}/{path}"]
        subprocess.run(request, check=True)

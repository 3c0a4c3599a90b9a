import gc
import ipaddress
import os
import signal
import socket
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from tracekit.capture.recorder import warn_once, writer
from tracekit.certificate import make_certificate
from tracekit.cli import main, progress
from tracekit.workers import cores

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


def pytest_configure():
    """A run in the background, or under nohup, ignores signals that tests send to its children.

    A child inherits an ignored signal, but not a handler.
    """
    for number in (signal.SIGINT, signal.SIGHUP):
        if signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than there are cores, because some tests wait for another process."""
    return cores() + 1


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Or the cycle collector walks through the SDK's thousands of classes again and again."""
    gc.set_threshold(0)
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(100_000)


def pytest_collection_modifyitems(items):
    """Tests that wait go first, so that the others keep the cores busy meanwhile."""
    items.sort(key=lambda item: item.get_closest_marker("waits") is None)


@pytest.fixture(scope="session", autouse=True)
def one_trusted_root(tmp_path_factory):
    """In place of the public roots, which no test needs and every client would load."""
    path = tmp_path_factory.mktemp("roots") / "unused.pem"
    path.write_text(make_certificate().authority_pem)
    with pytest.MonkeyPatch.context() as patch:
        for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"):
            patch.setenv(name, str(path))
        yield


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test has its own working folder and keys, and none of the user's credentials."""
    for name in list(os.environ):
        ours = name.startswith(("TRACEKIT_", "GOOGLE_", "GEMINI_", "AWS_"))
        if (ours and name != "TRACEKIT_CAPTURES") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("TRACEKIT_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))
    monkeypatch.chdir(tmp_path)
    warn_once._said.clear()
    yield
    writer.flush()


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    """A test that looks up or dials anything but this machine fails before a packet leaves."""

    def require_loopback(host):
        if host not in (None, "", "localhost"):
            name = host.decode() if isinstance(host, bytes) else host
            assert name[0] in "1:" and ipaddress.ip_address(name).is_loopback, name

    def getaddrinfo(host, *args, real=socket.getaddrinfo, **kwargs):
        require_loopback(host)
        return real(host, *args, **kwargs)

    def connect(self, address, real=socket.socket.connect):
        if isinstance(address, tuple):
            require_loopback(address[0])
        return real(self, address)

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    monkeypatch.setattr(socket.socket, "connect", connect)


@pytest.fixture
def cli(monkeypatch):
    """Runs a command in this process. The result has `exit_code`, `stdout` and `stderr`."""
    monkeypatch.setattr(progress, "_LOG_EVERY_S", float("inf"))  # a busy machine adds no lines

    def run(*args, **options):
        runner = CliRunner()
        runner.mix_stderr = False  # which Click 8.1 does by default
        return runner.invoke(main, list(map(str, args)), catch_exceptions=False, **options)

    return run


@pytest.fixture
def captures():
    """Real sessions that other projects recorded. They are read in place."""
    if not os.environ.get("TRACEKIT_CAPTURES"):
        pytest.skip("TRACEKIT_CAPTURES is not set")
    return Path(os.environ["TRACEKIT_CAPTURES"])

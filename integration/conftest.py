from tests.conftest import cli, isolated, loopback_only  # noqa: F401

collect_ignore = ["agents"]

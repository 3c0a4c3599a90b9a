from integration.pages import browser, opened, page  # noqa: F401
from tests.conftest import cli, isolated, loopback_only, pytest_configure  # noqa: F401

collect_ignore = ["agents"]

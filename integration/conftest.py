from integration.pages import browser, opened, page  # noqa: F401
from tests.conftest import cli, isolated, loopback_only  # noqa: F401

collect_ignore = ["agents"]

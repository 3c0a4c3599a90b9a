import asyncio
import gc

import pytest


@pytest.fixture(autouse=True)
def draw_only_when_read(monkeypatch):
    """Textual's pilot sleeps after each key, and paints frames that no test reads. Here
    `Terminal` waits for the message queues instead, and draws when a test looks."""
    monkeypatch.setattr("textual.app.wait_for_idle", lambda *_: asyncio.sleep(0))
    monkeypatch.setattr("textual.pilot.wait_for_idle", lambda *_: asyncio.sleep(0))
    monkeypatch.setattr("textual._compositor.Compositor.render_update", lambda *_, **__: None)
    gc.disable()  # a frame is thousands of objects, and collecting them takes a third of the time
    yield
    gc.enable()

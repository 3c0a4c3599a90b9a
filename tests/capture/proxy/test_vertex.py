"""The real SDK, set up for Vertex by the environment alone, as ADK's guides have it."""

import json
from dataclasses import replace

from google import genai
from google.oauth2.credentials import Credentials

from tests.capture.proxy.rig import traces, trusting
from tracekit.capture.proxy import upstream
from tracekit.capture.proxy.server import Proxy
from tracekit.capture.recorder.options import choose
from tracekit.replay.model import messages
from tracekit.replay.model.live_server import LiveServer

MODEL = f"projects/my-project/locations/us-central1/publishers/google/models/{messages.STANDARD}"


async def test_live_and_rest_keep_their_project_location_and_token(tmp_path, monkeypatch):
    def set_all(variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

    def rest(connection, request):
        if "Upgrade" not in request.headers:
            return connection.respond(200, json.dumps({"name": request.path}))
        return None

    set_all({"GOOGLE_GENAI_USE_VERTEXAI": "1", "GOOGLE_CLOUD_PROJECT": "my-project"})
    set_all({"GOOGLE_CLOUD_LOCATION": "us-central1"})
    async with LiveServer(lambda peer: peer.accept(), process_request=rest) as server:
        set_all(trusting(server))
        local = upstream.choose(server.url)
        as_vertex = replace(upstream.choose(), host=local.host, port=local.port)
        assert as_vertex.is_loopback
        async with Proxy(as_vertex, choose()) as proxy:
            set_all(proxy.environment(tmp_path))
            client = genai.Client(credentials=Credentials("a-bearer-token"))
            assert client._api_client._http_options.base_url.startswith(proxy.url)
            async with client.aio.live.connect(model=messages.STANDARD):
                pass
            model = await client.aio.models.get(model="m")
    (peer,), (trace,) = server.peers, traces()
    assert peer.socket.request.path.startswith("/ws/google.cloud.aiplatform.")
    assert peer.socket.request.headers["Authorization"] == "Bearer a-bearer-token"
    assert peer.received[0]["setup"]["model"] == MODEL
    assert model.name.startswith("/v1") and model.name.endswith("/models/m")
    assert (trace.header.model, trace.events[0].body["credential"]) == (messages.STANDARD, "bearer")

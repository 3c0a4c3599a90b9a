"""Choosing an upstream is a pure function: nothing here opens a connection."""

import pytest

from tracekit import TracekitError
from tracekit.capture.launch.environment import GEMINI_URL, VERTEX_URL
from tracekit.capture.proxy.dial import way_out
from tracekit.capture.proxy.upstream import choose

GEMINI = "https://generativelanguage.googleapis.com"
BOTH = (VERTEX_URL, GEMINI_URL)
ON_VERTEX = {"GOOGLE_GENAI_USE_VERTEXAI": "True", "GOOGLE_CLOUD_LOCATION": "asia-east1"}


@pytest.mark.parametrize(
    ("flags", "environment", "origin", "variables"),
    [
        ({}, {}, GEMINI, (GEMINI_URL,)),
        ({}, {"GOOGLE_CLOUD_LOCATION": "eu"}, GEMINI, (GEMINI_URL,)),
        ({}, ON_VERTEX, "https://asia-east1-aiplatform.googleapis.com", BOTH),
        ({}, ON_VERTEX | {"GOOGLE_GENAI_USE_ENTERPRISE": "0"}, GEMINI, (GEMINI_URL,)),
        ({"location": " Global"}, {}, "https://aiplatform.googleapis.com", (VERTEX_URL,)),
        ({"location": "eu"}, ON_VERTEX, "https://aiplatform.eu.rep.googleapis.com", BOTH),
        ({}, {GEMINI_URL: "https://127.0.0.1:9/a"}, "https://127.0.0.1:9", (GEMINI_URL,)),
        ({}, ON_VERTEX | {VERTEX_URL: "http://[::1]"}, "http://[::1]", (VERTEX_URL,)),
        ({"own_ports": (9,)}, {GEMINI_URL: "https://127.0.0.1:9"}, GEMINI, (GEMINI_URL,)),
        ({"url": "WSS://LocalHost:443/"}, ON_VERTEX, "https://localhost", (GEMINI_URL, VERTEX_URL)),
    ],
)
def test_choice(flags, environment, origin, variables):
    chosen = choose(current=environment, **flags)
    assert (chosen.origin, chosen.variables) == (origin, variables)


@pytest.mark.parametrize("location", ["global", "us", "eu", "us-central1"])
def test_vertex_hosts_are_the_sdks(location):
    from google import genai
    from google.oauth2.credentials import Credentials

    client = genai.Client(
        vertexai=True, project="p", location=location, credentials=Credentials("token")
    )
    assert client._api_client._http_options.base_url == choose(location=location).origin + "/"


@pytest.mark.parametrize(
    ("flags", "environment", "message"),
    [
        ({"url": "localhost:1/SECRET"}, {}, "must be a URL"),
        ({"url": ""}, {}, "must be a URL"),
        ({"url": "https://localhost:SECRET"}, {}, "must be a URL"),
        ({"url": "https://local host/SECRET"}, {}, "must be a URL"),
        ({"url": "https://localhost/?key=SECRET"}, {}, "no query"),
        ({"url": "https://me:SECRET@localhost"}, {}, "no query or password"),
        ({"url": "http://localhost:9", "own_ports": (9,)}, {}, "own address"),
        ({"url": "https://localhost", "location": "eu"}, {}, "not both"),
        ({"location": "localhost/SECRET"}, {}, "Vertex location"),
        ({}, {"GOOGLE_GENAI_USE_VERTEXAI": "1"}, "needs a location"),
        ({}, {GEMINI_URL: "SECRET"}, GEMINI_URL),
    ],
)
def test_refusals_do_not_quote_the_url(flags, environment, message):
    with pytest.raises(TracekitError, match=message) as caught:
        choose(current=environment, **flags)
    assert "SECRET" not in str(caught.value)


def test_the_way_out_follows_the_usual_variables(monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "127.0.0.1:3128")
    assert way_out(choose()).port == 3128
    assert way_out(choose("https://127.0.0.1:9")) is None
    monkeypatch.setenv("HTTPS_PROXY", "socks5://127.0.0.1:1080")
    with pytest.raises(TracekitError, match="HTTPS_PROXY"):
        way_out(choose())
    monkeypatch.setenv("NO_PROXY", ".googleapis.com")
    assert way_out(choose()) is None

import ssl
from pathlib import Path

import certifi
import pytest

from tracekit.capture.launch.environment import GEMINI_URL, VERTEX_URL, pointed_at
from tracekit.certificate import make_certificate

URL = "https://127.0.0.1:9"
OURS, THEIRS = (make_certificate().authority_pem for _ in range(2))


def roots(**where):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(**where)
    return set(context.get_ca_certs(binary_form=True))


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"])
def test_the_roots_that_were_named_are_kept_and_no_others_added(variable, tmp_path):
    Path("theirs.pem").write_text(THEIRS.strip().replace("\n", "\r\n"))
    changes = pointed_at(URL, OURS, tmp_path, current={variable: "theirs.pem"})
    assert roots(cafile=changes[variable]) == roots(cadata=THEIRS + OURS)


def test_with_none_named_the_public_roots_are_kept(tmp_path):
    changes = pointed_at(URL, OURS, tmp_path, current={})
    usual = roots(cafile=certifi.where()) | roots(cadata=OURS)
    assert roots(cafile=changes["SSL_CERT_FILE"]) >= usual
    assert roots(cafile=changes["REQUESTS_CA_BUNDLE"]) == usual
    assert changes[GEMINI_URL] == changes[VERTEX_URL] == URL
    assert "NO_PROXY" not in changes


def test_only_the_base_url_that_was_asked_for_is_set(tmp_path):
    assert VERTEX_URL not in pointed_at(URL, OURS, tmp_path, [GEMINI_URL], {})


def test_loopback_is_not_sent_to_the_users_forward_proxy(tmp_path):
    current = {"HTTPS_PROXY": "http://127.0.0.1:3128", "NO_PROXY": ".internal"}
    changes = pointed_at(URL, OURS, tmp_path, current=current)
    assert changes["NO_PROXY"] == changes["no_proxy"] == ".internal,127.0.0.1"

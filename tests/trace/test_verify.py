import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import tracekit
from tests.logs import CASES, imported, rules_of
from tracekit.trace import keys
from tracekit.trace.format.chain import Chain
from tracekit.trace.verify import verify


@pytest.fixture
def trace():
    return imported(CASES / "ok-thinking-tool-round.jsonl")


@pytest.fixture
def verdict(cli):
    def of(path, *flags):
        result = cli("verify", path, *flags, "--format", "json")
        [found] = json.loads(result.stdout)
        assert result.exit_code == (found["status"] != "ok")
        return found["status"], found["line"]

    return of


def rewrite(path, change):
    path.write_bytes(b"".join(change(path.read_bytes().splitlines(keepends=True))))


def edited(lines):
    return [*lines[:4], lines[4].replace(b'"conn":1', b'"conn":2'), *lines[5:]]


def relinked(lines, signing_key=None):
    chain = Chain()
    *body, footer = (line.rpartition(b',"link":')[0] for line in lines)
    yield from map(chain.link, body)
    if signing_key is None:
        yield chain.link(footer)
    else:
        public = keys.key_text("signing-public", keys.public_signing_key(signing_key))
        start = footer.partition(b"tracekit-signing-public")[0]
        yield chain.sign(start + public.encode() + b'"', signing_key)


TAMPERINGS = {
    "an edit": (edited, "altered", 5),
    "an edited header": (lambda x: [x[0].replace(b"hashed", b"masked"), *x[1:]], "altered", 1),
    "a deleted header": (lambda x: x[1:], "altered", 1),
    "a deleted line": (lambda x: x[:4] + x[5:], "altered", 5),
    "a deleted last event": (lambda x: x[:-2] + x[-1:], "altered", 13),
    "a swap": (lambda x: [*x[:4], x[5], x[4], *x[6:]], "altered", 5),
    "a repeated line": (lambda x: x[:5] + x[4:], "altered", 6),
    "a line after the footer": (lambda x: [*x, x[4]], "altered", 15),
    "a cut": (lambda x: x[:6], "unfinished", 7),
    "a cut in a line": (lambda x: [*x[:6], x[6][:40]], "unfinished", 7),
    "a recomputed chain": (lambda x: relinked(edited(x)), "altered", 14),
    "another signer": (lambda x: relinked(edited(x), b"k" * 32), "untrusted", 14),
}


@pytest.mark.parametrize("name", TAMPERINGS)
def test_tampering_fails_and_the_first_bad_line_is_named(name, trace, verdict):
    change, *expected = TAMPERINGS[name]
    assert verdict(trace) == ("ok", None)
    rewrite(trace, change)
    assert verdict(trace) == tuple(expected)


def test_no_single_changed_byte_verifies(trace):
    whole, trusted = trace.read_bytes(), [keys.public_signing_key(keys.Keys.load().signing)]
    for at in range(0, len(whole), 7):
        trace.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        try:
            assert verify(trace, trusted).status != "ok", at
        except tracekit.TracekitError as error:
            assert at < whole.index(b"\n"), error


def test_line_ends_and_a_byte_order_mark_are_not_tampering(trace, verdict):
    trace.write_bytes(b"\xef\xbb\xbf" + trace.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    assert verdict(trace) == ("ok", None)
    assert tracekit.check(trace).findings == []


def test_another_machines_trace_verifies_with_its_public_key(trace, verdict, cli, monkeypatch):
    public = json.loads(cli("keygen", "--format", "json").stdout)["trust"]
    monkeypatch.setenv("TRACEKIT_HOME", "elsewhere")
    assert verdict(trace) == ("untrusted", 14)
    assert verdict(trace, "--trust", public) == ("ok", None)


def test_a_damaged_line_is_one_gap_and_no_false_alarm(trace):
    rewrite(trace, lambda x: [b"\0\0\0\n" if b"tool_response" in line else line for line in x])
    assert rules_of(trace) == ["trace-gap"]


def test_a_wrong_private_key_gets_a_clear_error(cli, monkeypatch):
    public = json.loads(cli("keygen", "--format", "json").stdout)["seal_to"]
    path = cli("import", CASES / "repeated-call.jsonl", "--seal-to", public).stdout.strip()
    monkeypatch.setenv("TRACEKIT_HOME", "other")
    cli("keygen")
    for key, problem in [
        ("other/seal.key", "wrong private key"),
        ("other/signing.key", "is a signing key; expected tracekit-seal:"),
        (public, "is a seal-public key"),
        ("missing.key", "nor a readable file"),
    ]:
        result = cli("show", path, "--key", key)
        assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
        assert problem in result.stderr
    assert rules_of(path) == ["repeated-call"]


def test_keygen_never_replaces_a_key_and_prints_no_secret(cli):
    first = cli("keygen")
    assert cli("keygen").stdout == first.stdout
    secrets = [path.read_text().strip() for path in keys.home().iterdir()]
    assert len(secrets) == 3
    assert not any(secret in first.output for secret in secrets)


def test_keys_from_the_environment_need_no_folder(cli, monkeypatch):
    own = keys.Keys.load()
    for line in cli("keygen", "--env").stdout.split():
        monkeypatch.setenv(*line.split("="))
    monkeypatch.setenv("TRACEKIT_HOME", "nowhere")
    assert keys.Keys.load() == own
    assert not Path("nowhere").exists()


def test_processes_that_start_at_once_agree_on_the_keys():
    code = "from tracekit.trace.keys import Keys; input(); print(tuple(vars(Keys.load()).values()))"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    children = [subprocess.Popen([sys.executable, "-c", code], **pipes) for _ in range(8)]
    for child in children:
        os.write(child.stdin.fileno(), b"\n")
    answers = {child.communicate()[0] for child in children}
    assert answers == {f"{tuple(vars(keys.Keys.load()).values())}\n".encode()}
    assert sorted(path.name for path in keys.home().iterdir()) == ["digest.key", "signing.key"]

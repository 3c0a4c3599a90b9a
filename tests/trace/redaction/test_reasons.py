"""A close reason or an error keeps the service's wording, and nothing that it quotes."""

import pytest

import tracekit
from tests.logs import STANDARD, Log, imported
from tracekit.protocol.values import TOKEN

SETUP = {
    "generationConfig": {
        "speechConfig": {"voiceConfig": {"prebuiltVoiceConfig": {"voiceName": "alloy"}}}
    },
    "tools": [{"functionDeclarations": [{"name": "book_flight"}]}],
    "zorbleMode": True,
}
SAID = "cancel the order and close the account"


def closed_with(reason):
    return Log(STANDARD, **SETUP).heard(SAID[:12]).heard(SAID[12:]).close("server", 1007, reason)


def stored(reason, **privacy):
    path = imported(closed_with(reason).write(), **privacy)
    return TOKEN.sub("…", tracekit.load(path).events[-1].body["reason"])


@pytest.mark.parametrize(
    "reason",
    [
        "Request contains an invalid argument.",
        "Operation is not implemented, or supported, or enabled.",
        "You exceeded your current quota, please check your plan and billing details.",
        """Invalid JSON payload received. Unknown name "zorbleMode" at 'setup': Cannot find""",
        """Unknown name "$schema" at 'setup.tools[0].function_declarations[12].parameters'""",
        "* BidiGenerateContentRequest.setup.tools[0].function_declarations[0].name: Invalid name",
        "Voice api_name 'alloy' is not available for model models/gemini-2.5-flash-preview-09-2025",
        "models/gemini-9 is not found for API version v1beta, or is not supported for bidi",
        "[ORIGINAL ERROR] generic::invalid_argument: Last chunk before turn_complete must have",
        "The input token count (140000) exceeds the maximum number of tokens allowed (131072).",
        "Connection aborted because the client failed to close the connection after a GoAway",
        "Function book_flight isn't declared; the user's location is unsupported",
        "Method doesn't allow unregistered callers (callers without established identity).",
        "Your prepayment credits are depleted. Please go to AI Studio at https://ai.studio/projects",
        "Unsupported mime type: audio/webm;codecs=opus",
        "tracekit has played the call to its end. This close is not a fault.",
        *(
            "Invalid zorble_mode.",
            "HTTP 403",
            "SSLCertVerificationError",
            "gaierror",
            "stopped by a signal",
        ),
    ],
)
def test_the_services_wording_stays(reason):
    assert stored(reason) == reason


@pytest.mark.parametrize(
    ("reason", "kept"),
    [
        ("""Invalid value at 'text', "I am Mei Lin\"""", """Invalid value at 'text', "…\""""),
        ('Invalid value at text, "stop the service and', 'Invalid value at text, "…'),
        ('Invalid value "he said "stop it" to me" here', 'Invalid value "…" here'),
        ("Invalid value 'I'm not able to pay' here", "Invalid value '…' here"),
        ('Invalid value \\"close it now\\" here', 'Invalid value \\"…" here'),
        ("Invalid value “close it now”", "Invalid value “…”"),
        ('Too many tokens in "4821"', 'Too many tokens in "…"'),
        ("Invalid value: 4821", "Invalid value: …"),
        ("Blocked: my wife is not taking the sertraline. Try again.", "Blocked: …. Try again."),
        ("Blocked: 我的名字是王小明。", "Blocked: …"),
        (f"Cannot process {SAID} now", "Cannot process … now"),
        ("Bad field 'response.fields[john_smith].value'", "Bad field 'response.fields[…].value'"),
        ("Invoice INV-7 not found", "… not found"),
    ],
)
def test_anything_else_is_digested(reason, kept):
    assert stored(reason) == kept


def test_at_other_levels_it_follows_the_level():
    reason = 'Invalid value "Mei Lin, mei@mail.example"'
    assert stored(reason, content="masked") == 'Invalid value "Mei Lin, …"'
    assert stored(reason, content="full") == reason


@pytest.mark.parametrize("content", [None, "hashed", "masked", "full"])
def test_a_finding_has_the_same_wording_whatever_the_file_holds(content):
    path = closed_with(f"""Voice 'alloy' cannot say "Mei Lin" or {SAID}""").write()
    [finding] = tracekit.check(imported(path, content=content) if content else path).findings
    assert """: Voice 'alloy' cannot say "…" or ….""" in finding.message


@pytest.mark.parametrize("as_object", [True, False])
def test_an_error_frame_is_treated_the_same(as_object):
    message = 'Invalid value "Mei Lin"'
    error = {"code": 400, "status": "INVALID_ARGUMENT", "message": message}
    raw = Log(STANDARD).server({"error": error if as_object else message}).write()
    hashed = imported(raw)
    [part], [same] = (tracekit.load(path).events[-1].parts for path in (raw, hashed))
    assert part == same and "Mei" not in hashed.read_text()
    assert (part.code, part.message) == (400 if as_object else None, 'Invalid value "…"')

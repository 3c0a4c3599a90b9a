import pytest

from tracekit.replay.model import messages
from tracekit.trace.redaction.redactor import TOKEN, Redactor

KEY = bytes(32)


def args_of(args, content="hashed", keep=(), key=KEY, redactor=None):
    redactor = redactor or Redactor(key, content, keep)
    message = redactor.frame("server", messages.tool_call("c1", "pay", args))
    return message["toolCall"]["functionCalls"][0]["args"]


def test_equal_values_match_under_one_key_and_not_under_another():
    first = args_of({"a": "Mei", "b": "Mei", "c": "Lin", "d": 4, "e": 4.0, "f": "4"})
    assert first["a"] == first["b"] != first["c"]
    assert first["d"] == first["e"] != first["f"]
    assert TOKEN.fullmatch(first["a"]).group("kind", "length") == ("text", "3")
    assert args_of({"a": "Mei"}, key=b"x" * 32)["a"] != first["a"]


def test_structure_and_flags_stay():
    value = {"list": [True, None, {"empty": ""}]}
    assert args_of(value) == value


@pytest.mark.parametrize("key", ["Mei Lin", "a@b.example", "acct_12345678", "王小明", "INV"])
def test_a_key_that_may_be_data_is_digested(key):
    assert TOKEN.fullmatch(*args_of({key: True}))


def test_a_key_that_the_tool_declared_is_kept():
    redactor = Redactor(KEY)
    tool = {"name": "pay", "parameters": {"properties": {"IBAN": {"type": "STRING"}}}}
    redactor.frame("client", {"setup": {"tools": [{"functionDeclarations": [tool]}]}})
    assert list(args_of({"IBAN": "x", "invoice_id": "x"}, redactor=redactor)) == [
        "IBAN",
        "invoice_id",
    ]


def test_keep_is_for_one_field_of_one_tool():
    args = {"id": "INV-1", "other": "INV-1", "nested": {"id": "INV-1"}}
    kept = args_of(args, keep=["pay.args.id", "refund.args.other"])
    assert str(kept).count("INV-1") == 1
    assert kept["id"] == "INV-1"


@pytest.mark.parametrize(
    ("private", "kind"),
    [
        ("mei.lin+x@mail.example", "email"),
        ("4111 1111 1111 1111", "card"),
        ("4111-1111-1111-1111", "card"),
        ("+886 912 345 678", "phone"),
        ("(415) 555-0132", "phone"),
        ("0912345678", "phone"),
        ("AIza" + "x" * 35, "secret"),
        ("Bearer abcdefghijklmnop", "secret"),
    ],
)
@pytest.mark.parametrize("around", ["Use {} now", "請用 {} 謝謝"])
def test_masked_hides_each_pattern_and_keeps_the_words(private, kind, around):
    before, after = around.split("{}")
    masked = args_of({"text": around.format(private)}, "masked")["text"]
    assert TOKEN.fullmatch(masked.removeprefix(before).removesuffix(after))["kind"] == kind


@pytest.mark.parametrize("private", ["0912345678", "4111111111111111", "AIza" + "x" * 35])
def test_masking_needs_no_spaces_around_a_pattern(private):
    assert private not in args_of({"text": f"我的號碼是{private}謝謝"}, "masked")["text"]


def test_masked_leaves_names_dates_and_amounts():
    args = {"text": "Mei Lin owes 1,250.50 by 2026-12-31", "amount": 1250.5}
    assert args_of(args, "masked") == args


def test_a_field_named_like_a_secret_is_digested_even_in_full():
    kept = args_of(
        {"password": "hunter2", "auth": {"accessToken": "abc"}, "city": "Taipei"}, "full"
    )
    assert "hunter2" not in str(kept) and "abc'" not in str(kept)
    assert kept["city"] == "Taipei"


def test_audio_becomes_its_size_length_and_level():
    message = Redactor(KEY).frame("server", messages.audio(20))
    blob = message["serverContent"]["modelTurn"]["parts"][0]["inlineData"]
    assert blob == {"mimeType": "audio/pcm;rate=24000", "data": {"bytes": 960, "ms": 20, "db": -12}}

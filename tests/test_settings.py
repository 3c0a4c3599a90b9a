from pathlib import Path

import pytest

import tracekit
from tests.logs import STANDARD, Log, imported, rules_of
from tracekit import TracekitError
from tracekit.capture.recorder import options
from tracekit.capture.recorder.options import Flags, Options, choose
from tracekit.settings import load_settings, trace_dir
from tracekit.trace.format import sealing as seals
from tracekit.trace.format.encoder import Privacy
from tracekit.trace.format.sealing import public_seal_key
from tracekit.trace.keys import ensure_key, key_text, public_signing_key

SETTINGS = """
[tool.tracekit]
ignore = ["slow-call"]
fail-on = "warning"
[tool.tracekit.thresholds]
call-unanswered = 2000
"""


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n\r\n").encode(),
        lambda text: text.replace("fail-on", "FAIL_ON").replace("warning", "Warning").encode(),
        lambda text: text.replace('["slow-call"]', '"slow-call"').encode(),
    ],
)
def test_settings_as_people_save_them_read_the_same(save):
    Path("pyproject.toml").write_text(SETTINGS)
    clean = load_settings()
    Path("pyproject.toml").write_bytes(save(SETTINGS))
    assert load_settings() == clean
    assert (clean.ignore, clean.fail_on) == (("slow-call",), "warning")


def test_settings_apply_from_a_folder_below(monkeypatch):
    Path("pyproject.toml").write_text(SETTINGS)
    Path("below").mkdir()
    monkeypatch.chdir("below")
    assert rules_of(Log(STANDARD).call().wait(2500).server({}).write()) == ["call-unanswered"]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("[tool.tracekit]\nignor = []", "no setting 'ignor'"),
        ("[tool.tracekit]\ncontent = 'all'", "content: expected one of hashed, masked, full"),
        ("[tool.tracekit]\nthresholds = {slow-call = '8s'}", "slow_call must be a number"),
        ("[tool.tracekit.prices.m]\naudio = 3", "'audio' is not a rate"),
        ("[tool.tracekit", "line 1|end of document"),
    ],
)
def test_a_wrong_setting_is_named(text, problem):
    Path("pyproject.toml").write_text(text)
    with pytest.raises(TracekitError, match=f"pyproject.toml: .*({problem})"):
        load_settings()


def test_the_folder_is_the_argument_else_the_variable_else_traces(monkeypatch):
    assert trace_dir() == Path("traces")
    monkeypatch.setenv("TRACEKIT_DIR", "calls")
    assert (trace_dir(), trace_dir("mine")) == (Path("calls"), Path("mine"))


@pytest.fixture
def public_key():
    return key_text("seal-public", public_seal_key(ensure_key("seal")))


def sealing(public_key, more=""):
    Path("pyproject.toml").write_text(f'[tool.tracekit]\nseal_to = "{public_key}"\n{more}')


def test_import_seals_to_the_variable(public_key, cli, monkeypatch):
    monkeypatch.setenv("TRACEKIT_SEAL_TO", public_key)
    trace = cli("import", Log(STANDARD).user("Zebulon").write()).stdout.strip()
    assert "Zebulon" not in Path(trace).read_text()
    assert "Zebulon" in cli("show", trace, "--key", "home/seal.key").stdout


@pytest.mark.parametrize("wrong", ["ignor = []", "content = 'all'", "thresholds = 3"])
def test_a_wrong_setting_spoils_only_itself(wrong, public_key, caplog):
    sealing(public_key, f"keep = ['pay.args.id']\n{wrong}")
    privacy = choose().privacy
    assert privacy.seal_to and (privacy.content, privacy.keep) == ("hashed", ("pay.args.id",))
    assert wrong.split()[0] in caplog.text


def below_record(monkeypatch, **flags):
    for name, value in Flags(**flags).as_variable().items():
        monkeypatch.setenv(name, value)


def test_each_setting_is_the_argument_else_the_flag_else_the_variable_else_the_file(monkeypatch):
    def key(number):
        return key_text("seal-public", bytes([number]) * 32)

    def chosen(*arguments):
        folder, privacy, tags, _ = vars(choose(*arguments)).values()
        return folder.name, privacy.content, privacy.keep, privacy.seal_to[0], dict(tags)

    sealing(key(1), "content = 'full'\nkeep = ['a.args']")
    assert chosen() == ("traces", "full", ("a.args",), 1, {})
    for name, value in {"DIR": "variable", "SEAL_TO": key(2), "TAGS": "a=1,b=1"}.items():
        monkeypatch.setenv(f"TRACEKIT_{name}", value)
    assert chosen() == ("variable", "full", ("a.args",), 2, {"a": "1", "b": "1"})
    below_record(monkeypatch, content="hashed", tags={"b": "2"})
    assert chosen() == ("variable", "hashed", ("a.args",), 2, {"a": "1", "b": "2"})
    below_record(monkeypatch, folder="flag", content="hashed", keep=["b.args"], seal_to=key(3))
    assert chosen()[:4] == ("flag", "hashed", ("b.args",), 3)
    assert chosen(None, "masked")[:4] == ("flag", "masked", ("b.args",), 3)
    assert chosen("argument", None, [], key(4))[:4] == ("argument", "hashed", (), 4)


def test_the_file_that_record_found_holds_for_an_app_elsewhere(
    public_key, monkeypatch, tmp_path_factory
):
    sealing(public_key)
    below_record(monkeypatch, started_in=str(Path.cwd()))
    monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))
    assert choose().privacy.seal_to


def test_setting_up_again_cancels_no_argument():
    Path("pyproject.toml").write_text("[tool.tracekit]\ncontent = 'full'")
    again = choose(keep="a.args").over(choose("calls", "hashed", "b.args"))
    assert (again.folder.name, again.privacy) == ("calls", Privacy("hashed", ("a.args",)))


def test_a_test_imposes_its_folder_and_not_less_privacy(monkeypatch):
    earlier, imposed = choose("earlier"), Options(Path("test"), Privacy("full"), (("a", "1"),))
    monkeypatch.setattr(options, "imposed", imposed)
    assert choose("own").over(earlier) == imposed
    under_test = choose("own", "hashed", None, key_text("seal-public", bytes(32)))
    assert under_test == Options(Path("test"), Privacy(), imposed.tags)
    monkeypatch.setattr(options, "imposed", None)
    assert choose().over(under_test).folder.name == "traces"


@pytest.mark.parametrize(
    "spoil",
    [
        lambda path: path.write_text("[tool.tracekit]\ncontent = hashed"),
        lambda path: path.write_text("[tool.tracekit]\ncontent = 'hashed'", "utf-16"),
        lambda path: path.write_text("[tool]\ntracekit = 'hashed'"),
        lambda path: path.symlink_to("gone.toml"),
    ],
)
def test_a_file_that_cannot_be_read_means_the_private_defaults(spoil, monkeypatch, caplog):
    Path("pyproject.toml").write_text("[tool.tracekit]\ncontent = 'full'\nkeep = ['a.args']")
    Path("inner").mkdir()
    monkeypatch.chdir("inner")
    spoil(Path("pyproject.toml"))
    assert choose().privacy == Privacy()
    assert "inner/pyproject.toml" in caplog.text


@pytest.mark.parametrize("path", ["id", "pay.id", "pay.result.id", "pay.args.*", "pay.args.a[0]"])
def test_a_keep_path_of_the_wrong_form_is_named(path, caplog):
    choose(keep=[path, "pay.args.id", "billing.pay.response"])
    assert [f"{path!r} can match nothing" in message for message in caplog.messages] == [True]


def test_only_sealing_needs_a_new_cryptography(public_key, cli, monkeypatch):
    sealed = imported(Log(STANDARD).write(), seal_to=public_seal_key(ensure_key("seal")))
    monkeypatch.setattr(seals, "find_spec", lambda _: None)
    seals._suite.cache_clear()
    assert [cli(name, sealed).exit_code for name in ("show", "verify")] == [0, 0]
    assert cli("import", "log.jsonl").exit_code == 0
    refused = cli("import", "log.jsonl", "--seal-to", public_key)
    assert refused.exit_code == 2 and "sealing needs cryptography 47" in refused.stderr


def test_an_empty_variable_does_not_stop_sealing(public_key, monkeypatch):
    sealing(public_key)
    monkeypatch.setenv("TRACEKIT_SEAL_TO", " ")
    assert choose().privacy.seal_to


@pytest.mark.parametrize("inner", ["[project]", "[broken", "[tool.tracekit]\nignore = []"])
def test_a_nested_project_does_not_stop_sealing(inner, public_key, monkeypatch):
    Path("public.key").write_text(public_key)
    sealing("public.key")
    Path("inner").mkdir()
    Path("inner/pyproject.toml").write_text(inner)
    monkeypatch.chdir("inner")
    assert choose().privacy.seal_to


@pytest.mark.parametrize(
    ("text", "code"), [("ignor = []", 0), ("seal_too = 'x'", 2), ("seal_to = 'absent.key'", 2)]
)
def test_a_command_stops_only_for_a_wrong_setting_about_privacy(text, code, cli):
    Path("pyproject.toml").write_text(f"[tool.tracekit]\n{text}")
    result = cli("import", Log(STANDARD).write())
    assert (result.exit_code, Path("traces").exists()) == (code, code == 0)
    assert result.stderr.startswith("tracekit: ")


def test_a_seal_key_that_cannot_be_read_is_logged_and_the_call_is_recorded(monkeypatch, caplog):
    monkeypatch.setenv("TRACEKIT_SEAL_TO", "absent.key")
    assert choose().privacy.seal_to is None
    assert "cannot seal traces" in caplog.text


def test_tags_come_from_the_variable_and_the_flag(cli, monkeypatch):
    monkeypatch.setenv("TRACEKIT_TAGS", "release=1.4, region=eu,oops,")
    result = cli("import", Log(STANDARD).write(), "--tag", "region=us=east")
    assert tracekit.load("traces").header.tags == {"release": "1.4", "region": "us=east"}
    assert "'oops'" in result.stderr
    assert cli("import", "log.jsonl", "--tag", "oops").exit_code == 2


def test_calls_are_never_recorded_into_a_folder_named_like_a_bucket(monkeypatch, caplog):
    monkeypatch.setenv("TRACEKIT_DIR", "s3://calls/eu")
    assert choose().folder == Path("traces").absolute()
    assert "tracekit ship" in caplog.text


def test_trust_adds_to_your_own_key(cli):
    other = key_text("signing-public", public_signing_key(bytes(32)))
    assert cli("verify", imported(Log(STANDARD).write()), "--trust", other).exit_code == 0


@pytest.mark.parametrize("sealed", [True, False])
def test_a_wrong_key_says_so(sealed, public_key, cli):
    trace = imported(Log(STANDARD).write(), seal_to=public_seal_key(bytes(32)) if sealed else None)
    for key in "absent.key", public_key, *["home/seal.key"] * sealed:
        result = cli("show", trace, "--key", key)
        assert result.exit_code == 2 and "key" in result.stderr

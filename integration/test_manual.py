"""Follows each hand-written page as its reader would, and runs every command on it.

The reader has the samples, the files in `reader/`, the demo's phone bridge as `main.py`, and some
traces. `tracekit serve` stands in for Google, and a folder for the bucket.
"""

import os
import pty
import re
import select
import shlex
import shutil
import subprocess
import sys
import termios
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.logs import ROOT, SAMPLES
from tests.manual import PAGES, blocks, commands, is_generated

HERE = Path(__file__).parent
BUCKET = "s3://acme-traces/voice"
# Commands that go on until they are stopped: what each shows once it is up, and the key to press.
STAY_UP = {
    "tracekit serve": (b"Ctrl-C", b"\x03"),
    "tracekit proxy": (b"export ", b"\x03"),
    "tracekit view": (b"help", b"q"),
}


@pytest.fixture
def reader(monkeypatch):
    shutil.copytree(HERE / "reader", ".", dirs_exist_ok=True)
    shutil.copy(ROOT / "tracekit/demo/phone.py", "main.py")
    monkeypatch.setenv("NODE_PATH", str(HERE / "node_modules"))
    monkeypatch.setenv("TERM", "xterm-256color")

    def use(programs):
        monkeypatch.setenv("PATH", str(programs), prepend=os.pathsep)

    return use


@pytest.fixture
def google(monkeypatch):
    command = [sys.executable, "-m", "tracekit", "serve"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, text=True, **pipes) as server:
        try:
            for line in server.stdout:
                if "Ctrl-C" in line:
                    break
                if line.startswith("export "):
                    monkeypatch.setenv(*shlex.split(line)[1].split("=", 1))
            assert "127.0.0.1" in os.environ["GOOGLE_GEMINI_BASE_URL"]
            yield
        finally:
            server.terminate()


@pytest.mark.parametrize(
    "page", sorted(page for page in PAGES if blocks(page, "sh") and not is_generated(page))
)
def test_a_page(page, reader, google):
    reader(Path(sys.executable).parent)
    if page != "README.md":
        shutil.copytree(SAMPLES, "samples")
        shutil.copytree(SAMPLES / "traces", "traces")
    follow(page)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_readme_with_tracekit_installed_from(source, reader):
    """`integration/install` has done its `pip install`."""
    programs = HERE / f".venv-{source}" / "bin"
    reader(programs)
    home = run("python -c 'import tracekit; print(tracekit.__file__)'")
    assert Path(home.strip()).is_relative_to(programs.parent)
    follow("README.md")
    assert "error[stale-playback]" in run("tracekit demo")


def follow(page):
    """A `text` block just after a command is what that prints."""
    variables, printed = {}, None
    for block in blocks(page):
        if block.language == "text" and printed is not None:
            for excerpt in re.split(r"^ *\.\.\.\n", block.text, flags=re.MULTILINE):
                assert without_figures(excerpt) in without_figures(printed)
        printed = None
        if block.file or block.language == "toml":
            Path(block.file or "pyproject.toml").write_text(block.text, encoding="utf-8")
        for line, exit_code in commands(block) if block.language == "sh" else ():
            line = line.replace(BUCKET, str(Path("bucket").absolute()))
            words = shlex.split(line, comments=True)
            if words[0] == "export":
                variables.update([words[1].split("=", 1)])
            elif " ".join(words[:2]) in STAY_UP:
                start_and_stop(words, *STAY_UP[" ".join(words[:2])])
            elif words[:2] != ["pip", "install"]:
                printed = run(line, exit_code, variables)


def without_figures(text):
    return " ".join(re.sub(r"\d[\d.]*(?: m?s\b)?", "N", text).split())


def run(line, exit_code=0, variables=None):
    done = subprocess.run(
        ["bash", "-o", "pipefail", "-c", line],
        env=os.environ | (variables or {}),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=600,
    )
    said = f"$ {line}\n{done.stdout}\n{done.stderr}"
    assert done.returncode == exit_code, said
    assert not re.search(r"^Traceback.*\n.*bin/tracekit", done.stderr, re.MULTILINE), said
    return done.stdout


def start_and_stop(words, sign, key):
    with terminal(words) as (process, screen):
        shown = b""
        while sign not in shown:
            assert select.select([screen], [], [], 120)[0], shown
            shown += os.read(screen, 1 << 16)
        os.write(screen, key)
        with suppress(OSError):  # which is how a terminal ends
            while select.select([screen], [], [], 60)[0] and os.read(screen, 1 << 16):
                pass
        assert process.wait(60) in (0, 130), shown


@contextmanager
def terminal(words):
    screen, device = pty.openpty()
    termios.tcsetwinsize(device, (40, 120))
    with subprocess.Popen(words, preexec_fn=lambda: os.login_tty(device)) as process:
        os.close(device)
        try:
            yield process, screen
        finally:
            process.kill()
            os.close(screen)

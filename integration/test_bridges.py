"""The sample bridges: each wrong one is convicted under its rule, and no correct one is.

TRACEKIT_EXPLORE=full also runs every scenario and 200 orders on each correct bridge.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

BRIDGES = Path(__file__).parents[1] / "samples" / "bridges"
FULL = os.environ.get("TRACEKIT_EXPLORE") == "full"

# The README's table has each class, its socket and its rule. These scenarios show the rules.
ROWS = re.findall(
    r"^\| `(\w+)` \| (\S+) \|.*\| `([a-z-]+)` \|$", (BRIDGES / "README.md").read_text(), re.M
)
SCENARIOS = {
    "stale-playback": ["caller-interrupts"],
    "session-outlives-caller": ["caller-hangs-up"],
    "caller-left-in-silence": ["model-is-gone"],
    "speech-lost": ["long-reply", "several-parts", "second-turn"],
    "caller-audio-lost": ["speaks-at-once"],
    "crossed-calls": ["second-caller"],
    "speech-distorted": ["long-reply"],
    "malformed-caller-frame": ["caller-interrupts", "second-caller"],
    "choppy-playback": ["long-reply"],
}
A_FEW = ["second-turn", "line-is-cut", "dropped-connection"]


def on(dialect):
    return ["--call", "/ws" if dialect == "pcm" else f"/{dialect}", "--caller", dialect]


def python(file, *arguments):
    return ["--", sys.executable, str(BRIDGES / file), *arguments]


CORRECT = {
    "paces": [*on("twilio"), *python("right.py", "Paces")],
    "answers in JSON": python("right.py", "AnswersInJson"),
    "speaks JSON": ["--caller", BRIDGES / "speaks_json.yaml", *python("right.py", "SpeaksJson")],
    "gates and chimes": [*on("pcm"), *python("right.py", "GatesAndChimes")],
    "mutes": [*on("twilio"), *python("right.py", "MutesUntilTheMark")],
    "websockets.serve": python("plain_websockets.py"),
    **{
        name: [*on(name), *python("networks.py")]
        for name in ("telnyx", "plivo", "exotel", "vonage")
    },
    **{name: python("desktop.py", name) for name in ("pyaudio", "sounddevice")},
}


def tracekit(command, scenarios, arguments):
    chosen = [word for name in scenarios for word in ("--scenario", name)]
    words = [sys.executable, "-m", "tracekit", *command, *chosen, *arguments]
    return subprocess.run(words, capture_output=True, text=True)


def test_the_readme_lists_every_wrong_bridge():
    classes = re.findall(r"^class (\w+)", (BRIDGES / "wrong.py").read_text(), re.M)
    assert sorted(name for name, _, _ in ROWS) == sorted(classes)


@pytest.mark.parametrize(("name", "socket", "rule"), ROWS)
def test_a_wrong_bridge_is_convicted_under_its_rule(name, socket, rule):
    dialect = on("pcm" if socket == "either" else "twilio")
    ran = tracekit(["test"], SCENARIOS[rule], [*dialect, *python("wrong.py", name)])
    assert (ran.returncode, f"[{rule}]" in ran.stdout) == (1, True), ran.stdout + ran.stderr


@pytest.mark.parametrize("name", CORRECT)
def test_a_correct_bridge_passes(name):
    scenarios = [] if FULL else ["second-turn"] if "desktop.py" in str(CORRECT[name]) else A_FEW
    ran = tracekit(["test", "--strict"], scenarios, CORRECT[name])
    assert ran.returncode == 0, ran.stdout + ran.stderr


@pytest.mark.parametrize("name", CORRECT if FULL else ["paces", "answers in JSON"])
def test_the_search_finds_no_fault_in_a_correct_bridge(name):
    ran = tracekit(["explore", "--seed", "1", "--runs", "200" if FULL else "20"], [], CORRECT[name])
    assert ran.returncode == 0, ran.stdout + ran.stderr


def test_a_node_bridge_passes(monkeypatch):
    modules = os.environ.get("TRACEKIT_NODE_MODULES")
    if not (modules and shutil.which("node")):
        pytest.skip("it needs Node, and @google/genai in TRACEKIT_NODE_MODULES")
    monkeypatch.setenv("NODE_PATH", modules)
    arguments = ["--", "node", BRIDGES / "bridge.cjs"]
    ran = tracekit(["test", "--strict"], [] if FULL else ["second-turn"], arguments)
    assert ran.returncode == 0, ran.stdout + ran.stderr

"""The two themes, and the styles that carry meaning. Each comes with a glyph or a word too."""

from textual.theme import Theme

from tracekit.lifecycle.moments import Owner
from tracekit.rules.engine.rule import Severity

THEMES = {
    "dark": Theme(
        "tracekit-dark",
        primary="#6ea8fe",
        secondary="#56d4c4",
        accent="#c49bff",
        success="#6fdd8b",
        warning="#f2c05c",
        error="#ff6b73",
        foreground="#dde3ec",
        background="#11151c",
        surface="#11151c",
        panel="#22262c",
        variables={
            "faint": "#8691a2",
            "rule": "#3b4554",
            "marked": "#293a57",
            "pink": "#f79ad3",
            "orange": "#ffab70",
        },
    ),
    "light": Theme(
        "tracekit-light",
        primary="#0b5cd5",
        secondary="#08766c",
        accent="#7a3fd1",
        success="#177a35",
        warning="#8f5c00",
        error="#c9202f",
        foreground="#1c2330",
        background="#fdfdfb",
        surface="#fdfdfb",
        panel="#eaedf1",
        dark=False,
        variables={
            "faint": "#616b7a",
            "rule": "#bcc4cf",
            "marked": "#d3e3fd",
            "pink": "#a81d72",
            "orange": "#a63d05",
        },
    ),
}
# For the themes that come with Textual.
DEFAULTS = {
    "faint": "#808891",
    "rule": "#808891",
    "marked": "#80889155",
    "pink": "#d060a0",
    "orange": "#d9772f",
}

FAINT = "$faint"
GUESSED = "italic $faint"  # with a leading ~
CHANGED = "bold $warning"  # with a leading »
WRONG = "bold $error"  # with a leading ✖
KEY = "bold $primary"

SEVERITIES = {
    Severity.ERROR: ("✖", "$error"),
    Severity.WARNING: ("▲", "$warning"),
    Severity.INFO: ("i", "$primary"),
}
OWNERS = {
    Owner.APP: "$accent",
    Owner.DETECTION: "$secondary",
    Owner.MODEL: "$primary",
    Owner.MODEL_AFTER_TOOL: "$success",
    Owner.TOOL: "$warning",
    Owner.BLOCKED_LOOP: "$error",
    Owner.CONNECTION: "$faint",
    Owner.RECONNECTION: "$orange",
    Owner.PLAYBACK: "$pink",
}
DIRECTIONS = {
    "client": "$success",
    "server": "$primary",
    "app": "$accent",
    "recorder": "$warning",
    "caller": "$secondary",
    "player": "$warning",
}

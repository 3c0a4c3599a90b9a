"""Each screen's keys. The help screen and the command palette are made from these tables."""

import dataclasses

from textual.binding import Binding, BindingType


def _key(keys: str, action: str, description: str, shown: str | None = None) -> Binding:
    # With priority, a key is acted on before the next is routed, so fast typing is never lost.
    return Binding(keys, action, description, key_display=shown or keys, priority=True)


def _pair(key: str, action: str, what: str) -> list[Binding]:
    return [
        _key(key, f"{action}(1)", f"Next {what}"),
        _key(key.upper(), f"{action}(-1)", f"Previous {what}"),
    ]


def _list_keys(what: str) -> list[Binding]:
    return [
        _key("down,j", "move(1)", f"Next {what}", "↓"),
        _key("up,k", "move(-1)", f"Previous {what}", "↑"),
        _key("pagedown", "page(1)", "Page down", "PgDn"),
        _key("pageup", "page(-1)", "Page up", "PgUp"),
        _key("home", "move_to(0)", f"First {what}", "Home"),
        _key("end", "move_to(-1)", f"Last {what}", "End"),
    ]


_EVERYWHERE = [
    _key("semicolon", "app.sql", "SQL console", ";"),
    _key("d", "app.other_theme", "Light or dark theme"),
    _key("question_mark", "app.help", "Help", "?"),
    _key("q", "app.quit", "Quit"),
]

DEBUGGER = {
    "Move": [
        _key("right,down,j", "step(1)", "Step forward", "→ ↓"),
        _key("left,up,k", "step(-1)", "Step back", "← ↑"),
        _key("shift+right,full_stop", "step_frame(1)", "One frame forward", "."),
        _key("shift+left,comma", "step_frame(-1)", "One frame back", ","),
        _key("pagedown", "page(1)", "Page down", "PgDn"),
        _key("pageup", "page(-1)", "Page up", "PgUp"),
        _key("home", "step_to(0)", "First event", "Home"),
        _key("end", "step_to(-1)", "Last event", "End"),
        _key("g", "ask_step", "Go to a step or a time"),
        *_pair("e", "finding", "finding"),
        *_pair("t", "turn", "turn"),
        *_pair("c", "call", "call"),
    ],
    "Run": [
        _key("space", "play", "Play or pause"),
        _key("greater_than_sign", "speed(1)", "Play faster", ">"),
        _key("less_than_sign", "speed(-1)", "Play slower", "<"),
        _key("b", "breakpoints", "Set breakpoints"),
        _key("r", "run(1)", "Run forward to a breakpoint"),
        _key("R", "run(-1)", "Run backward to a breakpoint"),
    ],
    "Find": [
        _key("slash", "ask_filter", "Filter events", "/"),
        _key("f,ctrl+f", "ask_search", "Search events", "f"),
        *_pair("n", "match", "match"),
        _key("enter", "fold", "Open or close a run of frames", "Enter"),
    ],
    "Look": [
        _key("w", "why", "Why: outcome, suspects and waits"),
        _key("1", "tab('fix')", "Fix tab: the finding in full"),
        _key("2", "tab('message')", "Message tab"),
        _key("3", "tab('calls')", "Calls tab"),
        _key("4", "tab('measures')", "Measures and cost tab"),
        _key("tab", "next_tab", "Next tab", "Tab"),
        _key("J,shift+down", "scroll_tab(1)", "Scroll the tab down", "J"),
        _key("K,shift+up", "scroll_tab(-1)", "Scroll the tab up", "K"),
        _key("plus,equals_sign", "zoom(1)", "Zoom in", "+"),
        _key("minus", "zoom(-1)", "Zoom out", "-"),
        _key("0", "zoom(0)", "Show the whole call"),
    ],
    "Other": [
        _key("o", "edit", "Open the line of code in $EDITOR"),
        _key("y", "copy_event", "Copy the event"),
        _key("Y", "copy_finding", "Copy the finding"),
        _key("p", "parent", "Open the parent trace"),
        _key("P", "fallback", "Open the fallback trace"),
        _key("escape", "back", "Back", "Esc"),
        *_EVERYWHERE,
    ],
}

SESSIONS = {
    "Sessions": [
        _key("enter,right", "open", "Open the trace", "Enter"),
        _key("t", "triage", "Triage: group the findings by cause"),
        *_list_keys("trace"),
        _key("s", "sort", "Sort by the next column"),
        _key("S", "reverse", "Reverse the order"),
        _key("slash", "ask_filter", "Filter traces", "/"),
        _key("escape", "clear_filter", "Clear the filter", "Esc"),
        _key("p", "parent", "Go to the parent trace"),
        _key("P", "fallback", "Go to the fallback trace"),
    ],
    "Other": _EVERYWHERE,
}

TRIAGE = {
    "Triage": [
        _key("enter,right", "open", "Open the group's calls, or the call's step", "Enter"),
        _key("escape,left", "back", "Back", "Esc"),
        *_list_keys("line"),
    ],
    "Other": _EVERYWHERE,
}

CONSOLE = {
    "SQL": [
        _key("up", "recall(-1)", "Previous query", "↑"),
        _key("down", "recall(1)", "Next query", "↓"),
        _key("ctrl+r", "reindex", "Index new traces, and run again", "^r"),
        _key("escape", "back", "Stop the query, or go back", "Esc"),
    ],
    # Without priority, so that in the query these are just characters.
    "Other": [dataclasses.replace(key, priority=False) for key in _EVERYWHERE[1:]],
}


def bindings(groups: dict[str, list[Binding]]) -> list[BindingType]:
    return [binding for group in groups.values() for binding in group]

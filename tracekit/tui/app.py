"""The app: a stack of screens, and what they all share."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from textual.app import App, SystemCommand
from textual.binding import Binding
from textual.screen import Screen

from tracekit.tui import themes
from tracekit.tui.screens.help import Help
from tracekit.tui.workspace import Workspace


class TracekitApp(App[None]):
    TITLE = "tracekit"
    CSS_PATH = "app.tcss"

    def __init__(
        self,
        workspace: Workspace,
        screens: Callable[[], list[Screen[Any]]],
        theme: str | None = None,
    ) -> None:
        super().__init__()
        self._workspace, self._first_screens = workspace, screens
        self.animation_level = "none"
        for one in themes.THEMES.values():
            self.register_theme(one)
        self.theme = themes.THEMES[theme or "dark"].name

    def get_theme_variable_defaults(self) -> dict[str, str]:
        return themes.DEFAULTS

    def on_mount(self) -> None:
        for screen in self._first_screens():
            self.push_screen(screen)

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        for group in _keys_of(screen).values():
            for key in group:
                run = partial(self.run_action, key.action, screen)
                yield SystemCommand(key.description, f"key: {key.key_display}", run)
        yield SystemCommand("Change theme", "Choose from every theme", self.action_change_theme)
        yield SystemCommand("Save a screenshot", "As SVG", self._save_picture)

    def action_other_theme(self) -> None:
        self.theme = themes.THEMES["light" if self.current_theme.dark else "dark"].name

    async def action_help(self) -> None:
        await self.push_screen(Help(_keys_of(self.screen)))

    async def action_sql(self) -> None:
        """The console keeps its last answer, so its rows can be opened one after another."""
        # DuckDB takes a while to import, and the first screen does not need it.
        from tracekit.tui.screens.console import Console

        if beneath := next((one for one in self.screen_stack if isinstance(one, Console)), None):
            beneath.pop_until_active()
            return
        if not self.is_screen_installed("sql"):
            self.install_screen(Console(self._workspace), "sql")
        await self.push_screen("sql")

    def action_leave(self) -> None:
        """Back to the screen beneath. The lowest of all is Textual's own blank one."""
        if len(self.screen_stack) > 2:
            self.pop_screen()

    def _save_picture(self) -> None:
        self.set_timer(0.1, self.deliver_screenshot)  # once the palette has gone


def _keys_of(screen: Screen[Any]) -> dict[str, list[Binding]]:
    return getattr(screen, "KEYS", {})

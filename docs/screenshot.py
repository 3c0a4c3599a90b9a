"""Writes docs/screenshot.svg: the real debugger on a sample trace. `make screenshot` runs it."""

import asyncio
import re
from pathlib import Path

from tracekit.query.selection import Selection
from tracekit.tui.launch import prepare

DOCS = Path(__file__).parent
TRACE = DOCS.parent / "samples" / "traces" / "naive-invoice.jsonl"


async def picture() -> str:
    app = prepare(Selection(TRACE.parent, only=[TRACE]), [TRACE])
    async with app.run_test(size=(150, 43)) as pilot:
        await pilot.pause()
        svg = app.export_screenshot(title=f"tracekit view samples/traces/{TRACE.name} (synthetic)")
    # A picture in a README cannot fetch fonts, so use the reader's own.
    svg = re.sub(r"\s*@font-face \{.*?\}", "", svg, flags=re.DOTALL)
    return svg.replace("Fira Code, monospace", "Menlo, DejaVu Sans Mono, Consolas, monospace")


if __name__ == "__main__":
    (DOCS / "screenshot.svg").write_text(asyncio.run(picture()), encoding="utf-8")

"""An export can hold a call's content, so only its owner may read it."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tracekit.errors import TracekitError


@contextmanager
def drafted(path: Path) -> Iterator[Path]:
    """A place for a file or a folder, which becomes `path` if the block ends well."""
    path = path.resolve()
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise TracekitError(f"{path}: not a regular file")
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(dir=path.parent, prefix=".export-"))
    try:
        yield (draft := scratch / "draft")
        for made in scratch.rglob("*"):
            made.chmod(0o700 if made.is_dir() else 0o600)
        draft.replace(path)
    finally:
        shutil.rmtree(scratch)

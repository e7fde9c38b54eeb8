"""The file of `--report`, to which each of a program's processes adds its findings."""

import fcntl
import json
from pathlib import Path
from typing import Any

_EMPTY: dict[str, Any] = {"version": 1, "processes": []}


def begin(path: Path) -> None:
    """Writes an empty report before the program runs, so that a bad path costs no run."""
    if path.exists():
        if not path.is_file():
            raise ValueError(f"--report needs a plain file, which {path} is not")
        with path.open("rb") as file:
            start = file.read(64)
        if start and b'"processes"' not in start:
            raise ValueError(f"{path} is not an earlier report; remove it, or name another file")
    path.write_text(json.dumps(_EMPTY) + "\n")


def add(path: str, findings: dict[str, Any]) -> None:
    with Path(path).open("a+", encoding="utf-8") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        earlier = json.loads(file.read() or json.dumps(_EMPTY))["processes"]
        file.truncate(0)
        file.write(json.dumps({**_EMPTY, "processes": [*earlier, findings]}, indent=1) + "\n")

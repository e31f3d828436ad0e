"""The commit that the working folder is at."""

import re
import subprocess
from pathlib import Path

_SECONDS = 2


def short_commit(commit: str) -> str:
    return commit[:7] + ("-dirty" if commit.endswith("-dirty") else "")


def current_commit() -> str | None:
    """Its hash, with `-dirty` if a tracked file has changed. `None` outside a repository, or without git."""
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "--untracked-files=no"]
    try:
        here = Path.cwd()
        if not any((folder / ".git").exists() for folder in (here, *here.parents)):
            return None
        status = subprocess.run(command, capture_output=True, timeout=_SECONDS, stdin=subprocess.DEVNULL).stdout
    except (OSError, subprocess.TimeoutExpired):
        return None
    found = re.search(rb"^# branch\.oid ([0-9a-f]+)$", status, re.MULTILINE)
    is_dirty = re.search(rb"^[^#]", status, re.MULTILINE)
    return None if found is None else found[1].decode() + ("-dirty" if is_dirty else "")

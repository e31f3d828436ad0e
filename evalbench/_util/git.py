"""The commit that the working folder is at, and those before it."""

import re
import subprocess
from collections.abc import Iterable
from pathlib import Path

_SECONDS = 2


def short_commit(commit: str) -> str:
    return commit[:7] + ("-dirty" if commit.endswith("-dirty") else "")


def current_commit() -> str | None:
    """Its hash, with `-dirty` if a tracked file has changed. `None` outside a repository, or without git."""
    status = _git("status", "--porcelain=v2", "--branch", "--untracked-files=no")
    found = re.search(rb"^# branch\.oid ([0-9a-f]+)$", status, re.MULTILINE)
    is_dirty = re.search(rb"^[^#]", status, re.MULTILINE)
    return None if found is None else found[1].decode() + ("-dirty" if is_dirty else "")


def commit_order() -> dict[str, int]:
    """For each commit of the current branch, its place there, oldest first. A merged branch counts as its merge."""
    commits = _git("rev-list", "--first-parent", "--reverse", "HEAD").decode().split()
    return {commit: place for place, commit in enumerate(commits)}


def known_commits(commits: Iterable[str]) -> set[str]:
    """Those that the repository has."""
    lines = "\n".join(commit for commit in commits if re.fullmatch("[0-9a-f]{40,}", commit))
    return set(_git("rev-list", "--no-walk", "--ignore-missing", "--stdin", lines=lines).decode().split())


def _git(*arguments: str, lines: str = "") -> bytes:
    """What it prints, which is nothing outside a repository."""
    command = ["git", "--no-optional-locks", *arguments]
    try:
        here = Path.cwd()
        if not any((folder / ".git").exists() for folder in (here, *here.parents)):
            return b""
        return subprocess.run(command, capture_output=True, timeout=_SECONDS, input=lines.encode()).stdout
    except (OSError, subprocess.TimeoutExpired):
        return b""

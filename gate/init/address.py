"""Where on GitHub this copy of the gate came from, as a workflow's `uses:` spells it."""

from __future__ import annotations

import json
import re
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from gate.errors import GateError
from gate.vcs.repo import Repo

# Only the owner and the name are taken, so a user name or a token in the URL goes no further.
_GITHUB = r"(?ai)(?:[a-z+]+://)?(?:[^/]*@)?github\.com(?::\d+/|[:/])([\w-]+/[\w.-]+?)(?:\.git)?"
_COMMIT = r"[0-9a-f]{40}"


def action_address() -> str | None:
    """`owner/name@commit`, from what the installer recorded. None unless GitHub is known to have that commit."""
    try:
        match json.loads(metadata.distribution("quarantine-gate").read_text("direct_url.json") or "{}"):
            case {"subdirectory": _}:
                return None
            case {"url": str(url), "vcs_info": {"vcs": "git", "commit_id": str(commit)}}:
                return _address(url, commit)
            case {"url": str(url), "archive_info": _}:
                repository, _, archive = url.rpartition("/archive/")
                return _address(repository, archive.partition(".")[0])
            case {"url": str(url), "dir_info": {"editable": True}}:
                return _of_clone(Path(url2pathname(urlsplit(url).path)))
    except (metadata.PackageNotFoundError, ValueError, OSError, GateError):
        pass
    return None


def _of_clone(folder: Path) -> str | None:
    """A folder inside some other repository has that repository's remotes, which are not the gate's."""
    if not (folder / ".git").exists():
        return None
    repo = Repo(folder)
    for remote in sorted(repo.text("remote").split(), key=lambda name: name != "origin"):
        is_pushed = repo.ask("for-each-ref", "--count=1", "--contains=HEAD", f"refs/remotes/{remote}/")
        url = repo.ask("remote", "get-url", "--", remote)
        if is_pushed and url and (address := _address(url, repo.text("rev-parse", "HEAD"))):
            return address
    return None


def _address(url: str, commit: str) -> str | None:
    found = re.fullmatch(_GITHUB, url.rstrip("/"))
    return f"{found[1]}@{commit}" if found and re.fullmatch(_COMMIT, commit) else None

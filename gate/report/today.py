"""The ledgers in the working tree, committed or not."""

from __future__ import annotations

from gate.errors import GateError
from gate.ledger import disk
from gate.ledger.model import NAME, Ledger
from gate.ledger.revisions import LedgerReader
from gate.vcs.repo import Repo


def ledgers_on_disk(repo: Repo, reader: LedgerReader, *, required: bool = True) -> list[Ledger]:
    listed = repo.fields("ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", f":(glob)**/{NAME}")
    paths = reader.named or [path for path in sorted(set(listed)) if (repo.root / path).is_file()]
    if required and not paths:
        raise GateError(f"there is no {NAME} in the working tree", "run `gate init`")
    return [disk.find(repo.root, repo.root / path).ledger for path in paths]

"""Write a file whole or not at all."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

PREFIX, LOCK = ".addgp-", ".addgp-lock"


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a path to write to. It replaces `path`, with that file's permissions, only if the block finishes."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    _remove_abandoned_drafts(target)
    # Only its owner can enter the folder, and the lock tells other writers that it is in use.
    with TemporaryDirectory(dir=target.parent, prefix=PREFIX) as folder, FileLock(Path(folder, LOCK)):
        draft = Path(folder, target.name)
        draft.touch()
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            _copy_permissions(target, draft)
        draft.replace(target)


def _copy_permissions(target: Path, draft: Path) -> None:
    before = target.stat()
    shutil.copystat(target, draft)  # access control lists too
    os.utime(draft)
    if (before.st_uid, before.st_gid) != (draft.stat().st_uid, draft.stat().st_gid):
        with suppress(PermissionError):
            os.chown(draft, -1, before.st_gid)
            os.chown(draft, before.st_uid, -1)
        if draft.stat().st_gid != before.st_gid:  # another group must not inherit the old one's rights
            draft.chmod(before.st_mode & ~stat.S_IRWXG)


def _remove_abandoned_drafts(target: Path) -> None:
    """A killed writer leaves its folder behind, and the system frees its lock."""
    for folder in target.parent.glob(PREFIX + "?" * 8):
        with suppress(OSError):  # it is in use, or someone else's
            names = set(os.listdir(folder))
            if len(names - {LOCK}) == 1 and names & {LOCK, target.name} and not folder.is_symlink():
                FileLock(folder / LOCK).acquire(blocking=False).lock.release()
                shutil.rmtree(folder)

"""Write a file whole or not at all."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def check_writable(path: str | os.PathLike[str]) -> Path:
    """Return the file that `path` names, through any link, if one can be written there."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise OSError(f"{path} is not a regular file. Give the name of a file to write.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"The folder of {path} does not exist. Create it first.")
    return target


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a draft path that takes the place of `path` only if the block ends without error."""
    target = check_writable(path)
    draft = target.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        draft.touch()
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        if error.errno is None or error.filename not in (None, str(draft)):
            raise
        raise _not_written(path, error) from error
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def needing_room(path: str | os.PathLike[str]) -> Iterator[None]:
    """Name `path` if the disk fills up with the scratch files that lead to it."""
    try:
        yield
    except OSError as error:
        if error.filename or error.errno not in (errno.ENOSPC, errno.EFBIG, errno.EDQUOT):
            raise
        raise _not_written(path, error) from error


def _not_written(path: str | os.PathLike[str], error: OSError) -> OSError:
    """Return `error` reworded to name the user's file, not the draft."""
    message = f"Could not write {path} ({error.strerror}); any earlier file is intact."
    return OSError(error.errno, message)

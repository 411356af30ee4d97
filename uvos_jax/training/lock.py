"""Keeping a second job out of a work directory."""

import errno
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

import filelock
from etils import epath

from uvos_jax.errors import InputError


def _taken(workdir: epath.Path) -> InputError:
    return InputError(
        f"{workdir}: another job is training here. The processes of one job need --distributed."
    )


def hold(workdir: epath.Path) -> AbstractContextManager[object]:
    """The hold ends with the process, however that ends."""
    workdir.mkdir(parents=True, exist_ok=True)
    if "://" in str(workdir):
        return lease(workdir)
    try:
        lock = filelock.FileLock(str(workdir / ".lock"), fallback_to_soft=False)
        return lock.acquire(blocking=False)
    except filelock.Timeout:
        raise _taken(workdir) from None
    except OSError as error:
        if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
            raise
        return lease(workdir)


@contextmanager
def lease(workdir: epath.Path, beat: float = 5) -> Iterator[None]:
    """Where there are no locks, the holder rewrites a file every `beat` seconds."""
    file, released = workdir / ".lease", threading.Event()

    def renew() -> str:
        file.write_text(token := uuid.uuid4().hex)
        return token

    def require_unchanged(token: str, seconds: float) -> None:
        time.sleep(seconds)
        if file.exists() and file.read_text() != token:
            raise _taken(workdir)

    def keep() -> None:
        while not released.wait(beat):
            with suppress(Exception):  # stores raise many kinds, and the next try may succeed
                renew()

    if file.exists():  # held, or left by a job that was killed
        require_unchanged(file.read_text(), 4 * beat)
    require_unchanged(renew(), beat)  # of two that start together, the later one stays
    keeper = threading.Thread(target=keep, daemon=True)
    keeper.start()
    try:
        yield
    finally:
        released.set()
        keeper.join()
        file.unlink(missing_ok=True)

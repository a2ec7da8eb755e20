"""Writing a file so that it is there whole or not at all."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO


@contextmanager
def replacing(path: str | os.PathLike[str], durable: bool = True) -> Iterator[BinaryIO]:
    """A file that takes the place of ``path`` if the block ends without an error. Until then the old one stands.

    A ``durable`` file is on the disk by then, so that it survives a power cut.
    """
    path = os.path.expanduser(path)
    if path.startswith(("/dev/std", "/dev/fd/")) or (os.path.exists(path) and not os.path.isfile(path)):
        with open(path, "ab") as device:  # a device, pipe or redirection, which a rename would destroy
            yield device
        return
    final = os.path.realpath(path)  # a link keeps pointing at the file
    draft = _draft_beside(final)
    try:
        with open(draft, "xb") as file:
            with suppress(FileNotFoundError):
                os.chmod(draft, stat.S_IMODE(os.stat(final).st_mode))
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(draft, final)
    except OSError as error:
        if error.errno and error.filename in (None, draft):
            error.filename = path
        raise
    finally:
        with suppress(OSError):
            os.unlink(draft)


def try_writing(final: str) -> None:
    """Raise the OSError that ``replacing`` would meet, and leave everything as it was.

    Only trying tells: on Windows, permissions don't show that a name is forbidden or that Excel holds a file open.
    """
    new = final
    if os.path.exists(final):
        os.close(os.open(final, os.O_WRONLY))
        new = _draft_beside(final)
    os.close(os.open(new, os.O_WRONLY | os.O_CREAT | os.O_EXCL))
    os.unlink(new)


def _draft_beside(final: str) -> str:
    return os.path.join(os.path.dirname(final), f".gradfit-{os.urandom(6).hex()}.tmp")

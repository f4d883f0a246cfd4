"""Output that is written whole or not at all, and never over an input."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from itrshift.core.errors import InputError

PathLike = str | os.PathLike[str]


@contextmanager
def whole_file(path: PathLike, *, inputs: Iterable[PathLike] = ()) -> Iterator[Path]:
    """Yield a draft path to write to. It replaces ``path`` only if the block finishes."""
    check_destination(path, inputs)
    final = _real(path)
    with _scratch(final.parent) as scratch:
        draft = scratch / Path(path).name
        yield draft
        _settle(draft, final)
        draft.replace(final)


@contextmanager
def whole_folder(
    folder: PathLike, names: Sequence[str], *, inputs: Iterable[PathLike] = ()
) -> Iterator[Path]:
    """Yield a draft folder. Its files enter ``folder`` together, if the block finishes.

    Args:
        folder: The destination, made if need be. Files not in ``names`` are left alone.
        names: Every file that the block may write. The earlier version of one that it does not
            write is removed, so that the results of two runs never mix.
        inputs: Files that must not be replaced. This is checked before the block starts.
    """
    inputs = list(inputs)
    for name in names:
        check_destination(Path(folder, name), inputs)
    folder = _real(folder)
    with _scratch(folder) as scratch:
        new, old = scratch / "new", scratch / "old"
        new.mkdir()
        old.mkdir()
        yield new
        written = [name for name in names if (new / name).exists()]
        for name in written:
            _settle(new / name, folder / name)
        try:
            for name in names:
                with suppress(FileNotFoundError):
                    (folder / name).replace(old / name)
            for name in written:
                (new / name).replace(folder / name)
        except BaseException:
            for name in written:
                if not (new / name).exists():
                    (folder / name).unlink()
            for earlier in list(old.iterdir()):
                earlier.replace(folder / earlier.name)
            raise


def check_destination(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse a path that is an input under any name, or that cannot be an ordinary file."""
    real = _real(path)
    for parent in real.parents:
        if parent.exists() and not parent.is_dir():
            raise InputError(f"Cannot write {path}: {parent} is not a folder. Choose another name.")
    if not real.exists():
        return
    if not real.is_file():
        kind = "a folder" if real.is_dir() else "not an ordinary file"
        raise InputError(f"Cannot write {path}: it is {kind}. Give the name of a file.")
    for source in inputs:
        if Path(source).exists() and real.samefile(source):
            raise InputError(f"Writing {path} would replace an input file. Choose another name.")


def _real(path: PathLike) -> Path:
    # Path.resolve raises RuntimeError on a loop of links before Python 3.13.
    return Path(os.path.realpath(path))


@contextmanager
def _scratch(folder: Path) -> Iterator[Path]:
    """A hidden folder beside the output, because only a move within one disk is atomic."""
    absent = [step for step in (folder, *folder.parents) if not step.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(prefix=".itrshift-", dir=folder)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(folder)) from None
    try:
        with scratch:
            yield Path(scratch.name)
    except BaseException:
        for step in absent:
            with suppress(OSError):
                step.rmdir()
        raise


def _settle(draft: Path, final: Path) -> None:
    # A full disk may be reported only when the data is flushed.
    with draft.open("rb+") as stream:
        os.fsync(stream.fileno())
    if final.exists():
        shutil.copymode(final, draft)

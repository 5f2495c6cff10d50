"""Read a proximity from a file."""

import struct
import zipfile
import zlib

from proximum.core import persistence
from proximum.core.proximity import Proximity
from proximum.engines import ensemble_of
from proximum.runtime.refusals import Refusal, ValueRefusal
from proximum.types import FilePath, Model

_DAMAGED_ZIP = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, RuntimeError, OSError)
_DAMAGED_HEADER = (LookupError, ValueError, TypeError, AttributeError)


def load(path: FilePath, *, model: Model = None) -> Proximity:
    """Read a file that `save` or `proximity_stream` wrote.

    Parameters
    ----------
    path : str or path
        A file from `proximity_stream`, or one over the memory budget, is memory-mapped.
    model : fitted model, optional
        The model that the proximity came from, to take new rows again.

    Returns
    -------
    Proximity
        With the labels and the origin that it was saved with.

    Raises
    ------
    ValueError
        If the file is damaged or of a later release, or if `model` has other splits or leaf values
        than the model that the file was made from.

    See Also
    --------
    save : Write such a file.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import proximum
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "rows.prox")
    ...     proximum.save(proximum.from_leaves([[5, 1], [5, 2], [7, 2]]), path)
    ...     proximum.load(path).shape
    (3, 3)
    """
    try:
        prox = persistence.read(path)
    except (*_DAMAGED_ZIP, *_DAMAGED_HEADER) as error:
        cannot_be_opened = isinstance(error, OSError) and error.filename
        if cannot_be_opened or (isinstance(error, Refusal) and error.code == "newer_format"):
            raise
        raise ValueRefusal(
            f"{path} is damaged or is not a file that proximum.save wrote ({error}).",
            "Restore it, or save the proximity again.",
        ) from error
    if model is None:
        return prox
    attached = persistence.with_model(prox, ensemble_of(model))
    if attached is None:
        source = "leaves or a matrix alone"
        if prox._origin.fingerprint:
            source = "a different model, with other splits or leaf values"
        raise ValueRefusal(f"{path} was made from {source}.", "Load it without this `model`.")
    return attached

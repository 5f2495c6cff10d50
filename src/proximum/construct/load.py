"""Read a proximity from a file."""

import struct
import zipfile
import zlib
from dataclasses import replace
from typing import Any

from proximum.core.proximity import Proximity
from proximum.engines import ensemble_of
from proximum.storage import archive
from proximum.storage.parts import VERSION, decode_proximity
from proximum.types import FilePath

_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, struct.error, EOFError, RuntimeError),
    *(LookupError, ValueError, TypeError, AttributeError),
)


def load(path: FilePath, *, model: Any = None) -> Proximity:
    """Read a file that `save` or `proximity_stream` wrote.

    Parameters
    ----------
    path : str or path
        A file from `proximity_stream`, or one over the memory budget, is memory-mapped.
    model : fitted model, optional
        The model that the proximity came from, to take new rows again. Another is refused.

    Returns
    -------
    Proximity

    Examples
    --------
    >>> proximum.save(proximum.as_proximity(model, X), "iris.prox")
    >>> proximum.load("iris.prox").n_trees
    200
    """
    try:
        header = archive.read_header(path)
        is_newer = header["version"] > VERSION
        prox = (
            None
            if is_newer
            else decode_proximity(header, archive.read_arrays(path, mapped=header["mapped"]))
        )
    except (*_DAMAGE, OSError) as error:
        if isinstance(error, OSError) and error.filename:
            raise
        raise ValueError(
            f"{path} is damaged or is not a file that proximum.save wrote ({error}). "
            "Restore it, or save the proximity again."
        ) from error
    if prox is None:
        raise ValueError(
            f"{path} has format version {header['version']}, newer than this release reads "
            f"({VERSION}). Upgrade proximum."
        )
    if model is None:
        return prox
    ensemble = ensemble_of(model)
    if ensemble.fingerprint() != prox._origin.fingerprint:
        source = "a different model" if prox._origin.fingerprint else "leaves or a matrix alone"
        raise ValueError(f"{path} was made from {source}. Load it without this `model`.")
    return replace(prox, _ensemble=ensemble)

"""Tell that a model was saved by another version of its library than the one installed."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

from proximum.runtime.refusals import Caution, Refusal, ValueRefusal

_SKLEARN = re.compile(rb"_sklearn_version.{1,600}?(\d+\.\d+(?:\.\d+|\.dev\d+|rc\d+)?)", re.S)
_XGBOOST = re.compile(rb"version\[#L\0{7}\x03i(.)i(.)i(.)", re.S)  # three numbers in UBJSON


@contextmanager
def naming_other_version(path: Path, content: bytes) -> Iterator[None]:
    """Name both versions if they differ: in the error of the block, or else in one warning."""
    other = _other_version(content)
    if other is None:
        yield
        return
    library, saved, installed = other
    gap = f"{path} was saved with {library} {saved}, and this is {installed}"
    way_out = f"Install {library} {saved}, or have the model exported to ONNX."
    try:
        with warnings.catch_warnings(action="ignore"):  # the library's own, one for each class
            yield
    except (Refusal, MemoryError):
        raise
    except Exception as error:  # an object of another layout can raise anything
        raise ValueRefusal(f"{gap}, which cannot open it.", way_out, code="model_file") from error
    caution = Caution(f"{gap}, which may read it differently.", way_out, code="other_version")
    warnings.warn(caution, stacklevel=5)


def _other_version(content: bytes) -> tuple[str, str, str] | None:
    """Return the library, the version that the bytes record and the one installed."""
    recorded = []
    if found := _SKLEARN.search(content):
        recorded.append(("scikit-learn", "sklearn", found[1].decode()))
    if found := _XGBOOST.search(content):
        recorded.append(("XGBoost", "xgboost", ".".join(str(ord(n)) for n in found.groups())))
    for library, module, saved in recorded:
        if not (installed := import_module(module).__version__).startswith(saved):
            return library, saved, installed
    return None

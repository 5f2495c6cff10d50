"""Pickles and joblib files, which run code when they are opened."""

import io
from pathlib import Path

import joblib

from proximum.engines.files.file_bytes import contents_of
from proximum.engines.files.versions import naming_other_version
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Model


def read_pickle(path: Path) -> Model:
    """Return the object in a pickle or joblib file."""
    content = contents_of(path)
    try:
        with naming_other_version(path, content):
            return joblib.load(io.BytesIO(content))
    except (AttributeError, ModuleNotFoundError) as error:
        raise ValueRefusal(
            f"{path} needs code that is not here, from another package, another version of one or "
            f"the script that saved it: {error}.",
            "Open it where it was saved, or have the model exported to ONNX.",
            code="model_file",
        ) from error

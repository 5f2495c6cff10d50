"""`read_model`."""

import re
from collections.abc import Callable
from pathlib import Path

from proximum.engines.files import booster_files
from proximum.engines.files.file_bytes import contents_of, damaged, require_package, start_of
from proximum.engines.files.pickles import read_pickle
from proximum.engines.files.skops import read_skops
from proximum.engines.r import read_r_forest
from proximum.engines.registry import ensemble_of
from proximum.runtime.refusals import Refusal, ValueRefusal
from proximum.types import FilePath, Model

# What other libraries put before a message: the time, and a place in their source.
_PLACE = re.compile(r"^(\[[\d:]+\] )?\S+:\d+: ")


def read_model(path: FilePath, *, allow_pickle: bool = False) -> Model:
    """Return the model in a file, whose format is known by its content and not by its name.

    It reads ONNX, skops, the files that XGBoost, LightGBM and CatBoost write with ``save_model``,
    R's .rds files and, on request, pickles and joblib files. Any of them may be compressed.

    Parameters
    ----------
    path : str or path-like
        The file.
    allow_pickle : bool, default False
        Whether to open a pickle or joblib file. That runs whatever code its author put in it.

    Returns
    -------
    object
        A model for `as_proximity`: an `Ensemble` for ONNX and R, and else the library's own object.

    Raises
    ------
    ValueError
        If the file is damaged, is in another format, or holds code or steps that cannot be run.
    MemoryError
        If it unpacks to more than the memory budget.
    ImportError
        If the package that reads its format is not installed.

    Warns
    -----
    UserWarning
        If a pickle or skops file comes from another version of its library.

    See Also
    --------
    as_proximity : The proximity of some rows under the model.
    read_r_forest : Also takes the labels that an R fit does not store.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import lightgbm
    >>> from sklearn.datasets import load_diabetes
    >>> import proximum
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> booster = lightgbm.LGBMRegressor(n_estimators=20, verbose=-1).fit(X, y).booster_
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     file = pathlib.Path(folder, "risk.model")
    ...     _ = booster.save_model(file)
    ...     model = proximum.read_model(file)
    >>> proximum.as_proximity(model, X).n_trees
    20
    """
    file = Path(path).expanduser()
    start = start_of(file)
    read = next((_READERS[mark] for mark in _READERS if re.match(mark, start)), None)
    if read is None:
        raise ValueRefusal(
            f"{path} is damaged, or is not a saved model.",
            "Give a file of ONNX, skops, XGBoost (JSON or UBJSON), LightGBM, CatBoost or R, or a "
            "pickle.",
            code="model_file",
        )
    if read is read_pickle and not allow_pickle:
        raise ValueRefusal(
            f"{path} is a pickle, which runs code when it is opened.",
            "If you trust its author, pass allow_pickle=True. Else ask for ONNX or skops.",
            code="pickle",
        )
    try:
        return read(file)
    except (Refusal, ImportError, MemoryError):
        raise
    except Exception as error:  # bad bytes make a parser fail in any way at all
        first_line = str(error).strip().partition("\n")[0]
        raise damaged(file, _PLACE.sub("", first_line)[:200] or "it is cut short") from error


def _read_onnx(path: Path) -> Model:
    require_package("onnx", "ONNX files", "onnx")
    import onnx

    # Unlike onnx.load, this opens no other file that the model names.
    return ensemble_of(onnx.load_model_from_string(contents_of(path)))


_READERS: dict[bytes, Callable[[Path], Model]] = {
    rb"\x08[\x01-\x40][\x12\x1a\x22\x28\x32\x3a\x42]": _read_onnx,  # a version, then another field
    rb"PK\x03\x04": read_skops,
    rb"\{L": booster_files.read_ubjson,
    rb"\s*\{": booster_files.read_json,
    rb"tree\r?\n": booster_files.read_lightgbm,
    rb"CBM1": booster_files.read_catboost,
    rb"X\n\0|A\r?\n\d|RD[XA]\d": read_r_forest,
    rb"\x80[\x02-\x05]|ccopy_reg\n": read_pickle,
}

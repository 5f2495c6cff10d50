"""Open a saved model."""

import re
from pathlib import Path
from typing import Any

import proximum


def load_model(path: Path) -> Any:
    """The suffix says what the file is; anything unlisted is taken for a pickle."""
    what, load = _FORMATS.get(path.suffix.lower(), ("pickle or joblib file", _pickle))
    try:
        return load(path)
    except ModuleNotFoundError as error:
        raise ValueError(f"{path} needs a package that is not installed: {error}") from None
    except Exception as error:  # unpickling can raise anything
        reason = str(error).partition("\n")[0] or type(error).__name__
        reason = re.sub(r"^\[[\d:]+\] \S+ ", "", reason)  # XGBoost's time and source file
        raise ValueError(f"{path} is not a {what} that can be opened: {reason}") from None


def _pickle(path: Path) -> Any:
    import joblib

    return joblib.load(path)


def _xgboost(path: Path) -> Any:
    import xgboost

    return xgboost.Booster(model_file=bytearray(path.read_bytes() or b"{}"))


def _lightgbm(path: Path) -> Any:
    import lightgbm

    text = path.read_text("utf-8")
    if "end of trees" not in text:  # LightGBM would end the process, or write to stderr itself
        raise ValueError("it holds no complete list of trees.")
    return lightgbm.Booster(model_str=text)


def _r(path: Path) -> Any:
    return proximum.read_r_forest(path)


_FORMATS = {
    ".json": ("saved XGBoost model", _xgboost),
    ".ubj": ("saved XGBoost model", _xgboost),
    ".txt": ("saved LightGBM model", _lightgbm),
    ".rds": ("randomForest or ranger fit", _r),
}

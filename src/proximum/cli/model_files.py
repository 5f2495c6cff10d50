"""Open a saved model."""

import json
import re
from pathlib import Path

import proximum
from proximum.cli.terminal import CommandRefusal
from proximum.reporting.library_messages import reason_of
from proximum.types import Model

# XGBoost writes its keys in order, so that a whole file ends with the three numbers of "version".
_END_OF_UBJSON = re.compile(rb"version\[.{6,48}\}\s*\Z", re.S)
_LIGHTGBM_LABELS = "pandas_categorical:"


def load_model(path: Path, marker: float | None = None) -> Model:
    """The model in a file. The suffix says what it is; anything unlisted is taken for a pickle.

    `marker` is the number that an XGBoost Booster took for missing, which its file does not hold.
    """
    what, load = _FORMATS.get(path.suffix.lower(), ("pickle or joblib file", _pickle))
    try:
        model = load(path)
    except ImportError as error:
        raise CommandRefusal(
            f"{path} needs a package that is not installed: {reason_of(error)}"
        ) from None
    except Exception as error:  # unpickling can raise anything
        reason = reason_of(error) or type(error).__name__
        raise CommandRefusal(f"{path} is damaged, or is not a {what}: {reason}") from None
    if marker is not None and hasattr(model, "set_attr"):
        model.set_attr(missing=repr(marker))
    return model


def _pickle(path: Path) -> Model:
    import joblib

    return joblib.load(path)


def _xgboost(path: Path) -> Model:
    """A Booster. XGBoost reads beyond the end of a file that is cut short, so it never sees one."""
    import xgboost

    content = path.read_bytes()
    if not content.startswith(b"{L"):
        json.loads(content)
    elif not _END_OF_UBJSON.search(content[-100:]):
        raise CommandRefusal("it is cut short.")
    return xgboost.Booster(model_file=bytearray(content))


def _lightgbm(path: Path) -> Model:
    """A Booster. LightGBM ends the process at text that is not whole, so it never sees any."""
    import lightgbm

    text = path.read_text("utf-8")
    start, stop = text.find("\nTree=0\n"), text.find("\nend of trees\n")
    if not 0 <= start < stop:
        raise CommandRefusal("it holds no complete list of trees.")
    sizes = re.search(r"^tree_sizes=(.*)", text[:start], re.M)
    if sizes and sum(map(int, sizes[1].split())) != stop - start:
        raise CommandRefusal("its trees do not have the length that it states.")
    last_line = text.rstrip().rpartition("\n")[2]
    if last_line.startswith(_LIGHTGBM_LABELS):
        json.loads(last_line.removeprefix(_LIGHTGBM_LABELS))
    elif last_line not in ("end of parameters", "end of parser"):  # as written outside Python
        raise CommandRefusal("it is cut short.")
    if "\nparameters:\n" in text and "\nend of parameters" not in text:
        raise CommandRefusal("its parameters have no end.")
    return lightgbm.Booster(model_str=text)


def _r(path: Path) -> Model:
    return proximum.read_r_forest(path)


_FORMATS = {
    ".json": ("saved XGBoost model", _xgboost),
    ".ubj": ("saved XGBoost model", _xgboost),
    ".txt": ("saved LightGBM model", _lightgbm),
    ".rds": ("randomForest or ranger fit", _r),
}

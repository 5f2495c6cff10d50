"""The files that XGBoost, LightGBM and CatBoost write with `save_model`."""

import json
import re
import tempfile
from pathlib import Path

from proximum.engines.files.file_bytes import contents_of, damaged
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Model

# XGBoost writes its keys in order, so that a whole file ends with the three numbers of "version".
_END_OF_UBJSON = re.compile(rb"version\[.{6,48}\}\s*\Z", re.S)
_LIGHTGBM_LABELS = "pandas_categorical:"


def read_json(path: Path) -> Model:
    """Return the XGBoost Booster or the CatBoost model in a JSON file."""
    content = contents_of(path)
    keys = set(json.loads(content))
    if "learner" in keys:
        return _xgboost(content)
    if "features_info" in keys:
        return _catboost(content, "json")
    raise ValueRefusal(
        f"{path} holds JSON, but no saved model of XGBoost or CatBoost.",
        "Write it with save_model: a dump cannot be read back.",
        code="model_file",
    )


def read_ubjson(path: Path) -> Model:
    """Return a Booster. XGBoost reads beyond the end of a file that is cut, so it sees none."""
    content = contents_of(path)
    if not _END_OF_UBJSON.search(content[-100:]):
        raise damaged(path, "it is cut short")
    return _xgboost(content)


def read_catboost(path: Path) -> Model:
    """Return the model in a file of CatBoost's binary format."""
    return _catboost(contents_of(path), "cbm")


def read_lightgbm(path: Path) -> Model:
    """Return a Booster. LightGBM ends the process at text that is not whole, so it sees none."""
    import lightgbm

    text = contents_of(path).decode().replace("\r\n", "\n")
    start, stop = text.find("\nTree=0\n"), text.find("\nend of trees\n")
    if not 0 <= start < stop:
        raise damaged(path, "it holds no complete list of trees")
    sizes = re.search(r"^tree_sizes=(.*)", text[:start], re.M)
    if sizes and sum(map(int, sizes[1].split())) != stop - start:
        raise damaged(path, "its trees do not have the length that it states")
    last_line = text.rstrip().rpartition("\n")[2]
    if last_line.startswith(_LIGHTGBM_LABELS):
        json.loads(last_line.removeprefix(_LIGHTGBM_LABELS))
    elif last_line not in ("end of parameters", "end of parser"):  # as written outside Python
        raise damaged(path, "it is cut short")
    if "\nparameters:\n" in text and "\nend of parameters" not in text:
        raise damaged(path, "its parameters have no end")
    return lightgbm.Booster(model_str=text)


def _xgboost(content: bytes) -> Model:
    import xgboost

    return xgboost.Booster(model_file=bytearray(content))


def _catboost(content: bytes, form: str) -> Model:
    import catboost

    with tempfile.TemporaryDirectory() as folder:  # it reads JSON only from a plain file
        file = Path(folder, "model")
        file.write_bytes(content)
        return catboost.CatBoost().load_model(str(file), format=form)

"""skops files, of which only the types that supported models are made of are trusted."""

import io
import math
import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from proximum.engines.columns import few
from proximum.engines.files.file_bytes import contents_of, damaged, require_package, require_room
from proximum.engines.files.versions import naming_other_version
from proximum.engines.sklearn.private import fault_of_nodes
from proximum.runtime.refusals import ValueRefusal
from proximum.types import Model

# Besides these, skops itself trusts scikit-learn's estimators, and NumPy's arrays and functions.
_TRUSTED = re.compile(
    r"""
      collections\.OrderedDict
    | numpy\.dtype
    | sklearn\.tree\._tree\.Tree
    | sklearn\.ensemble\._hist_gradient_boosting\.predictor\.TreePredictor
    | sklearn\.calibration\._(CalibratedClassifier|SigmoidCalibration|TemperatureScaling)
    | sklearn\.compose\._column_transformer\.(make_column_selector|_RemainderColsList)
    | sklearn\.feature_selection\._univariate_selection\.(chi2|f_classif|[fr]_regression)
    | sklearn\.metrics\._scorer\._(Scorer|PassthroughScorer|MultimetricScorer)
    | sklearn\.metrics\._(classification|ranking|regression)\.[a-z]\w*_(score|error|loss)
    | sklearn\.model_selection\._split\.[A-Z]\w*(Fold|Split|Out)
    | xgboost\.(core\.Booster|sklearn\.XGB(RF)?(Classifier|Regressor|Ranker))
    | lightgbm\.(basic\.Booster|sklearn\.LGBM(Classifier|Regressor|Ranker))
    | catboost\.core\.CatBoost(Classifier|Regressor|Ranker)?
    """,
    re.VERBOSE,
)


def read_skops(path: Path) -> Model:
    """Return the model in a file of `skops.io.dump`."""
    content = contents_of(path)
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if "schema.json" not in archive.namelist():
            raise ValueRefusal(
                f"{path} is a zip archive, but no skops file.",
                "If a model is inside, unpack it.",
                code="model_file",
            )
        require_room(sum(member.file_size for member in archive.infolist()), path)
        schema = archive.read("schema.json")
    require_package("skops", "skops files", "skops")
    import skops.io

    with naming_other_version(path, schema):
        types = skops.io.get_untrusted_types(data=content)
        if strangers := [name for name in types if not _TRUSTED.fullmatch(name)]:
            raise ValueRefusal(
                f"{path} holds types that could run code of their own: {few(strangers)}.",
                "Have it saved without them, or exported to ONNX.",
                code="model_file",
            )
        model = skops.io.loads(content, trusted=types)
    _check_trees(model, math.inf, set(), path)
    return model


def _check_trees(value: Any, n_columns: float, seen: set[tuple[int, float]], path: Path) -> None:
    """Refuse a tree in `value` whose links lead astray, which scikit-learn follows unchecked."""
    if (id(value), n_columns) in seen:
        return
    seen.add((id(value), n_columns))
    if fault := fault_of_nodes(value, n_columns):
        raise damaged(path, f"one of its trees has {fault}")
    state = getattr(value, "__dict__", {})
    if "steps" in state:  # a Pipeline's last step sees other columns than its first
        n_columns = math.inf
    elif state.keys() & {"tree_", "estimators_", "_predictors"}:
        n_columns = min(n_columns, state.get("n_features_in_", math.inf))
    parts = list(state.values())
    if isinstance(value, dict):
        parts += value.values()
    elif isinstance(value, list | tuple):
        parts += value
    elif isinstance(value, np.ndarray) and value.dtype == object:
        parts += value.ravel().tolist()
    for part in parts:
        _check_trees(part, n_columns, seen, path)

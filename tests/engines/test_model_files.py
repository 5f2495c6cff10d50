"""`read_model` knows a file by its content, and runs no code unless it is allowed to."""

import bz2
import gzip
import io
import lzma
import os
import pickle
import sys
import zipfile
from functools import cache
from pathlib import Path

import catboost
import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
import sklearn
import xgboost
from engine_cases import assert_same_leaves
from sklearn import ensemble as forests
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures

import proximum
from proximum.engines import ensemble_of, read_model

X = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 2)).round(2), columns=["a", "b"])
Y = (X["a"] > X["b"]).astype(int)
R_FIT = Path(__file__).parents[1] / "data/r/randomForest/uncompressed.rds"
FOREST = forests.RandomForestClassifier(3, random_state=0)
MODELS = {
    "forest": FOREST,
    "histograms": forests.HistGradientBoostingClassifier(max_iter=3),
    "boosting": forests.GradientBoostingClassifier(n_estimators=3),
    "bagging": forests.BaggingClassifier(n_estimators=3, max_features=1),
    "search": GridSearchCV(FOREST, {"max_depth": [2]}, cv=2, scoring="roc_auc"),
    "calibrated": CalibratedClassifierCV(FOREST, cv=2),
    "pipeline": make_pipeline(
        make_column_transformer((SimpleImputer(), make_column_selector("a|b"))),
        PolynomialFeatures(include_bias=False),
        SelectKBest(k=4),
        FOREST,
    ),
    "xgboost": xgboost.XGBClassifier(n_estimators=3, n_jobs=1),
    "lightgbm": lightgbm.LGBMClassifier(n_estimators=3, n_jobs=1, verbose=-1),
    "catboost": catboost.CatBoostClassifier(
        3, depth=2, verbose=0, thread_count=1, allow_writing_files=False
    ),
}
FORMATS = ["xgboost json", "xgboost ubj", "lightgbm txt", "catboost cbm", "catboost json"]


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def skops():
    return pytest.importorskip("skops.io")


@cache
def fitted(name):
    return sklearn.clone(MODELS[name]).fit(X, Y)


def saved(case):
    name, suffix = case.split()
    model, file = fitted(name), Path(f"own.{suffix}")
    options = {"format": suffix} if name == "catboost" else {}
    getattr(model, "booster_", model).save_model(str(file), **options)
    return file.read_bytes()


def read(content, **options):
    Path("m.model").write_bytes(content)
    return read_model("m.model", **options)


def assert_is(model, name):
    assert_same_leaves(ensemble_of(model).leaves(X), ensemble_of(fitted(name)).leaves(X))


@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress, lzma.compress])
@pytest.mark.parametrize("case", FORMATS)
def test_a_librarys_own_file_is_read_under_any_name(case, pack):
    assert_is(read(pack(saved(case))), case.split()[0])


def test_windows_line_ends_and_r_files_are_known():
    assert_is(read(saved("lightgbm txt").replace(b"\n", b"\r\n")), "lightgbm")
    for file in R_FIT, R_FIT.with_stem("ascii"), R_FIT.with_stem("xz"):
        assert read(file.read_bytes()).fingerprint() == proximum.read_r_forest(file).fingerprint()


@pytest.mark.parametrize("compress", [0, 1, 3, 6, 9, "gzip", "bz2", "lzma", "xz"])
def test_joblib_files_are_read_on_request(compress):
    joblib.dump(fitted("forest"), "m.onnx", compress=compress)
    assert_is(read_model("m.onnx", allow_pickle=True), "forest")


class MakesFolder:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_a_pickle_runs_only_on_request():
    for protocol in range(6):
        assert_is(read(pickle.dumps(fitted("forest"), protocol), allow_pickle=True), "forest")
    content = pickle.dumps(MakesFolder())
    for packed in content, gzip.compress(content):
        with pytest.raises(ValueError, match=r"is a pickle.*allow_pickle=True"):
            read(packed)
    with pytest.raises(ValueError, match="not a saved model"):  # text that would unpickle
        read(b"cos\nmkdir\n(S'ran'\ntR.", allow_pickle=True)
    assert not Path("ran").exists()


def of_version(model, version, dumps, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sklearn.base, "__version__", version)
        return dumps(model)


def test_another_version_is_named_once(monkeypatch):
    content = of_version(fitted("pipeline"), "1.2.2", pickle.dumps, monkeypatch)
    gap = f"saved with scikit-learn 1.2.2, and this is {sklearn.__version__}"
    with pytest.warns(UserWarning, match=gap) as caught:
        assert_is(read(content, allow_pickle=True), "pipeline")
    assert len(caught) == 1
    with pytest.raises(ValueError, match=f"{gap}, which cannot open it"):
        read(content.replace(b"_forest", b"_woodsy"), allow_pickle=True)


def test_another_xgboost_is_named(monkeypatch):
    content = pickle.dumps(fitted("xgboost"))
    assert_is(read(content, allow_pickle=True), "xgboost")
    saved_with = xgboost.__version__
    monkeypatch.setattr(xgboost, "__version__", "99.0.0")
    with pytest.warns(UserWarning, match=f"XGBoost {saved_with}, and this is 99"):
        read(content, allow_pickle=True)


def test_a_pickle_of_absent_code_says_so():
    content = pickle.dumps(MakesFolder).replace(b"MakesFolder", b"MakesNought")
    with pytest.raises(ValueError, match=r"needs code that is not here.*MakesNought"):
        read(content, allow_pickle=True)


def zipped(name, content):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a saved model"),
        (b"a,b\n1,2\n", "not a saved model"),
        (b"x^2 + y^2\n", "is damaged"),
        (gzip.compress(b"\x89PNG"), "not a saved model"),
        (b'{"tree_info": []}', "holds JSON, but no saved model"),
        (b'{"learner": 1}', "is damaged"),
        (zipped("model.txt", "tree"), "zip archive, but no skops file"),
        (b"PK\x03\x04", "is damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_foreign_file_gets_one_line(content, message):
    with pytest.raises(ValueError, match=message) as caught:
        read(content, allow_pickle=True)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("case", [*FORMATS, "pickle"])
def test_a_file_that_is_cut_is_damaged_and_leaves_nothing(case, pack, capfd, monkeypatch):
    content = pack(pickle.dumps(fitted("forest")) if case == "pickle" else saved(case))
    Path("scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(Path("scratch").resolve()))
    for length in np.linspace(1, len(content) - 40, 25, dtype=int):
        with pytest.raises(ValueError, match="is damaged"):
            read(content[:length], allow_pickle=True)
    assert capfd.readouterr() == ("", "")
    assert not any(Path("scratch").iterdir())


@pytest.mark.parametrize("start", [b"tree\n", b"X\n\0", b"\x80\x04", b"{L", b"CBM1"])
def test_a_file_that_unpacks_beyond_the_budget_is_refused(start):
    content = start + bytes(3_000_000)
    for packed in content, gzip.compress(content), zipped("schema.json", content):
        with proximum.config(memory="2MB"), pytest.raises(MemoryError, match=r"Reading m\.model"):
            read(packed, allow_pickle=True)


@pytest.mark.parametrize(("package", "content"), [("onnx", b"\x08\x08\x12"), ("skops", None)])
def test_a_missing_extra_is_named(package, content, monkeypatch):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ImportError, match=rf"proximum\[{package}\]"):
        read(content or zipped("schema.json", "{}"))


@pytest.mark.parametrize("name", MODELS)
def test_skops_files_are_read(skops, name):
    assert_is(read(skops.dumps(fitted(name))), name)


def test_skops_of_another_version_says_so(skops, monkeypatch):
    content = of_version(fitted("pipeline"), "1.2.2", skops.dumps, monkeypatch)
    with pytest.warns(UserWarning, match=r"saved with scikit-learn 1\.2\.2"):
        read(content)


def test_skops_trusts_no_other_types(skops):
    for stranger, name in [(FunctionTransformer(os.mkdir), "mkdir"), (MakesFolder, "MakesFolder")]:
        with pytest.raises(ValueError, match=f"could run code of their own: .*{name}"):
            read(skops.dumps(make_pipeline(stranger, fitted("forest"))))


@pytest.mark.parametrize("value", [10**6, -5])
@pytest.mark.parametrize("field", ["children_left", "feature", "left", "feature_idx"])
def test_skops_trees_that_lead_astray_are_refused(skops, field, value):
    is_forest = field in ("children_left", "feature")
    model = pickle.loads(pickle.dumps(fitted("forest" if is_forest else "histograms")))
    nodes = getattr(model[1].tree_, field) if is_forest else model._predictors[1][0].nodes[field]
    nodes[0] = np.array(value).astype(nodes.dtype)
    with pytest.raises(ValueError, match="is damaged: one of its trees has"):
        read(skops.dumps(model))

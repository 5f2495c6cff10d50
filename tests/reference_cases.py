"""The forests fitted in R, with the values that R gave for them."""

import json
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import pandas as pd

import proximum

FOLDER = Path(__file__).parent / "data" / "reference"
NAMES = ["iris", "iris_three_trees", "gaussian", "births"]


@cache
def case(name):
    expected = json.loads((FOLDER / name / "expected.json").read_text())
    data = pd.read_csv(FOLDER / name / "data.csv", engine="pyarrow")  # it rounds floats correctly
    for column, levels in expected["levels"].items():
        data[column] = pd.Categorical(data[column], categories=levels)
    models = [proximum.read_r_forest(FOLDER / name / f"{side}.rds") for side in "ab"]
    a, b = (proximum.as_proximity(model, data) for model in models)
    return SimpleNamespace(expected=expected, data=data, model=models[0], a=a, b=b)

"""Of the table of --new, only the model's inputs and the id are read."""

import joblib
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from proximum.cli import read_table
from proximum.cli.plain_file import PlainFile
from proximum.cli.request import Request, Spelling
from proximum.cli.study import prepare


@pytest.mark.parametrize("is_saved", [True, False])
def test_other_columns_are_not_read(loans, tmp_path, monkeypatch, is_saved):
    loans["loan"] = [f"{number}.50" for number in range(len(loans))]
    loans["region"] = loans["region"].map({"north": "1.10", "south": "1.1", "east": "east"})
    inputs = ["income", "region"]
    loans[["loan", *inputs, "coin", "outcome"]].to_csv("first.csv", index=False)
    later = loans[loans["region"] != "east"].reset_index(drop=True)
    later[["sex", "debt ratio", "loan", *inputs]].rename(columns=str.upper).to_csv(
        "later.csv", index=False
    )
    encoder = make_column_transformer((OneHotEncoder(), ["region"]), remainder="passthrough")
    model = make_pipeline(encoder, RandomForestClassifier(5, random_state=0))
    joblib.dump(model.fit(loans[inputs], loans["outcome"]), "m.joblib")

    n_read, columns = [], PlainFile.columns

    def counted(*arguments):
        frame = columns(*arguments)
        n_read.append(frame.shape[1])
        return frame

    monkeypatch.setattr(PlainFile, "columns", counted)
    monkeypatch.setattr(read_table, "_HEAD", 100)  # as for a long file
    monkeypatch.setattr("proximum.cli.fitting.N_TREES", 5)
    request = Request(
        tmp_path / "first.csv",
        Spelling(ignore=("coin",), text=("region",)),
        target="outcome",
        id="loan",
        model=tmp_path / "m.joblib" if is_saved else None,
        new=tmp_path / "later.csv",
    )
    new = prepare(request).new
    assert n_read[-1] == 4  # with the first column, which shows totals and remarks
    assert new.ids.tolist() == later["loan"].tolist()
    expected = pd.DataFrame({"income": later["income"], "region": later["region"].tolist()})
    assert_frame_equal(new.table, expected, check_column_type=False)

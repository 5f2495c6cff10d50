"""A result's row labels are its own."""

import numpy as np
import pandas as pd
import pytest

import proximum

LABELS_OF = {
    "embedding": lambda prox: proximum.embedding(prox).index,
    "coordinates": lambda prox: proximum.embedding(prox).to_frame().index,
    "make_psd": lambda prox: proximum.make_psd(prox).index,
    "outliers": lambda prox: proximum.outliers(prox).index,
    "communities": lambda prox: proximum.communities(prox).index,
}


@pytest.mark.parametrize("call", LABELS_OF)
@pytest.mark.parametrize("closeness", [0.5, 0.9], ids=["a kernel", "indefinite"])
def test_renaming_them_leaves_the_proximity_alone(call, closeness):
    P = np.array([[1, closeness, 0], [closeness, 1, closeness], [0, closeness, 1]])
    index = pd.Index(["a", "b", "c"], name="id")
    prox = proximum.from_matrix(pd.DataFrame(P, index, index))
    labels = LABELS_OF[call](prox)
    assert labels.tolist() == ["a", "b", "c"]
    labels.name = "x"
    assert prox.index.name == "id"

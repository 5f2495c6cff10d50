"""`from_leaves` matches the rows of `inbag` to those of `leaves`."""

import pandas as pd
import pytest
from form_cases import BAGS, LEAVES, N
from numpy.testing import assert_array_equal

from proximum import from_leaves


def test_labelled_bags_may_have_further_rows():
    labels = [f"r{row}" for row in range(N)]
    leaves, bags = pd.DataFrame(LEAVES, labels), pd.DataFrame(BAGS, labels)
    more = pd.concat([bags[:3].rename(index="other {}".format), bags[::-1]])
    found = from_leaves(leaves, inbag=more, kind="oob")
    assert_array_equal(found.to_numpy(), from_leaves(LEAVES, inbag=BAGS, kind="oob").to_numpy())
    with pytest.raises(ValueError, match="Give the same rows"):
        from_leaves(leaves, inbag=more.to_numpy(), kind="oob")

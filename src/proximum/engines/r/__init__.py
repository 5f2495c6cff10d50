"""Forests fitted in R, read from their .rds files without R."""

import sys

from proximum.engines.r import row_checks, stored_matrix
from proximum.engines.r.read_r_forest import read_r_forest

# Pickles of a fit name these modules as they were once called.
sys.modules[f"{__name__}.witnesses"] = row_checks
sys.modules[f"{__name__}.stored"] = stored_matrix

__all__ = ["read_r_forest"]

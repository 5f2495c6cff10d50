"""Forests fitted in R, read from their .rds files without R."""

from proximum.engines.r.read import read_r_forest

__all__ = ["read_r_forest"]

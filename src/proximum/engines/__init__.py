"""Fitted model and data in; leaf codes and bootstrap counts out."""

from proximum.engines.ensemble import Ensemble, code_dtype
from proximum.engines.r import read_r_forest
from proximum.engines.registry import ensemble_of, register_engine

__all__ = ["Ensemble", "code_dtype", "ensemble_of", "read_r_forest", "register_engine"]

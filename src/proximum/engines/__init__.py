"""Fitted model and data in; leaf codes and bootstrap counts out."""

from proximum.engines.column_order import check_column_order
from proximum.engines.ensemble import Ensemble, code_dtype
from proximum.engines.files.read_model import read_model
from proximum.engines.r import read_r_forest
from proximum.engines.register_engine import register_engine
from proximum.engines.registry import ensemble_of
from proximum.engines.structure import Branches, Category, LeafRecord, Outputs, Structure

__all__ = [
    "Branches",
    "Category",
    "Ensemble",
    "LeafRecord",
    "Outputs",
    "Structure",
    "check_column_order",
    "code_dtype",
    "ensemble_of",
    "read_model",
    "read_r_forest",
    "register_engine",
]

"""Fitted model and data in; leaf codes and bootstrap counts out."""

from proximum.engines.ensemble import Codes, Ensemble, code_dtype

__all__ = ["Codes", "Ensemble", "code_dtype"]

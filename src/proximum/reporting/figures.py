"""The library's plots as images for the page. No text of the user's is drawn in them."""

import base64
import io
from typing import Any

from matplotlib.figure import Figure

import proximum


def image(result: Any, view: str | None = None, *, height: float) -> str:
    """`proximum.plot` of the result, as the address of an inline PNG."""
    figure = Figure(figsize=(5.4, height), layout="constrained")
    proximum.plot(result, view, ax=figure.add_subplot())
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=200)
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"

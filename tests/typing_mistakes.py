"""Mistakes that mypy must reject. `make lint` fails on an `ignore` that has nothing to ignore."""

import proximum


def mistakes(model: object, X: list[list[float]], prox: proximum.Proximity) -> None:
    proximum.mantle_test(prox, prox)  # type: ignore[attr-defined]
    proximum.as_proximity(model, X, kind="inbga")  # type: ignore[arg-type]
    proximum.mantel_test(prox, prox, method="spearmen")  # type: ignore[arg-type]


def the_same_spelled_rightly(model: object, X: list[list[float]], prox: proximum.Proximity) -> None:
    proximum.as_proximity(model, X, kind="inbag")
    proximum.mantel_test(prox, prox, method="spearman")

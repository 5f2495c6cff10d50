"""How a proximity was made."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Repair:
    """What `make_psd` did, and the smallest eigenvalue that it found."""

    method: str
    min_eigenvalue: float
    rescaled: bool = False


@dataclass(frozen=True)
class Origin:
    """The history of a proximity, for display. No statistic may decide anything from it."""

    kind: str
    engine: str | None = None
    n_trees: int | None = None
    weighted: bool = False
    symmetrized: bool = False
    threshold: float | None = None
    landmarks: int | None = None
    repair: Repair | None = None
    fingerprint: str | None = None  # filled in when the proximity parts from its model

    def facts(self) -> dict[str, str]:
        facts = {
            "kind": self.kind + ", symmetrized" * self.symmetrized,
            "engine": self.engine,
            "trees": self.n_trees and f"{self.n_trees:,}" + ", weighted" * self.weighted,
            "threshold": None if self.threshold is None else f"{self.threshold:g}",
            "landmarks": self.landmarks and f"{self.landmarks:,}",
            "repair": self.repair and self.repair.method + ", rescaled" * self.repair.rescaled,
        }
        return {name: str(value) for name, value in facts.items() if value}

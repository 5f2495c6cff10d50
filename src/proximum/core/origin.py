"""How a proximity was made."""

from dataclasses import dataclass
from typing import Any

from proximum.core.display import counted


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
    leaves: int | None = None  # the most that `coarsen` left to a tree
    # These two recognise the model. They are filled in when the proximity parts from it.
    fingerprint: str | None = None
    values_digest: str | None = None

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "Origin":
        """Return the origin that `dataclasses.asdict` turned into `saved`."""
        fields = dict(saved)
        if saved["repair"] is not None:
            fields["repair"] = Repair(**saved["repair"])
        return cls(**fields)

    def facts(self) -> dict[str, str]:
        """Return the lines of a repr, by their headings."""
        facts = {"kind": f"{self.kind}, symmetrized" if self.symmetrized else self.kind}
        if self.engine:
            facts["engine"] = self.engine
        if self.n_trees:
            facts["trees"] = f"{self.n_trees:,}"
            if self.weighted:
                facts["trees"] += ", weighted"
            if self.leaves is not None:
                facts["trees"] += f", at most {counted(self.leaves, 'leaf', 'leaves')}"
        if self.threshold is not None:
            facts["threshold"] = f"{self.threshold:g}"
        if self.landmarks:
            facts["landmarks"] = f"{self.landmarks:,}"
        if self.repair:
            facts["repair"] = self.repair.method
            if self.repair.rescaled:
                facts["repair"] += ", rescaled"
        return facts

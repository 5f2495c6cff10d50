"""What the user asked for, as the options gave it."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Spelling:
    """How the file spells its table. None means that the user has not said."""

    encoding: str = "utf-8"
    delimiter: str | None = None
    sheet: str | None = None
    no_header: bool = False
    skip_rows: int | None = None
    skip_footer: int | None = None
    decimal: str | None = None
    percent: str | None = None
    date_format: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    number: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()


@dataclass(frozen=True)
class Request:
    """The inputs that the subcommands share. No table means the demonstration."""

    table: Path | None
    spelling: Spelling
    target: str | None = None
    id: str | None = None
    audit: tuple[str, ...] = ()
    model: Path | None = None
    against: Path | None = None
    baseline: tuple[Path, ...] = ()
    new: Path | None = None
    no_rows: bool = False
    levels: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    marker: float | None = None
    seed: int = 0

    @property
    def files(self) -> list[Path]:
        """The files that are read."""
        named = self.table, self.model, self.against, *self.baseline, self.new
        return [path for path in named if path]

"""The report: numbers from the public API, findings in words, and one page to hold them."""

from proximum.reporting.column_kinds import as_numbers, is_label, kind_of
from proximum.reporting.library_messages import noting
from proximum.reporting.table_and_forests import Forest, NewRows, Study

__all__ = ["Forest", "NewRows", "Study", "as_numbers", "is_label", "kind_of", "noting"]

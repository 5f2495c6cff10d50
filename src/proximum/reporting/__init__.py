"""The report: numbers from the public API, findings in words, and one page to hold them."""

from proximum.reporting.analysis import Report, analyse
from proximum.reporting.column_kinds import as_numbers, is_classes, is_label, kind_of
from proximum.reporting.library_messages import noting
from proximum.reporting.page import to_html, to_json
from proximum.reporting.table_and_forests import Forest, Study

__all__ = [
    "Forest",
    "Report",
    "Study",
    "analyse",
    "as_numbers",
    "is_classes",
    "is_label",
    "kind_of",
    "noting",
    "to_html",
    "to_json",
]

"""The report: numbers from the public API, findings in words, and one page to hold them."""

from proximum.report.analysis import Report, analyse
from proximum.report.kinds import as_numbers, is_classes, is_label, kind_of
from proximum.report.page import to_html, to_json
from proximum.report.remarks import noting
from proximum.report.study import Forest, Study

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

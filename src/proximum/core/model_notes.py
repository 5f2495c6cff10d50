"""What a model says about the rows of a proximity, besides their leaves."""

from proximum.core.row_outputs import RowOutputs, row_outputs
from proximum.engines import Ensemble
from proximum.engines.structure import LeafRecord
from proximum.forms.form import lazy
from proximum.forms.leaves import Leaves
from proximum.types import Rows

_RECORDED_TREES = 16
_FEWEST_RECORDED_TREES = 2
_RECORDED_NUMBERS = 2**20  # beyond which fewer trees are kept; huge trees say enough


class ModelNotes:
    """The rows' outputs and the first trees' records, each asked of the model when first needed."""

    def __init__(self, ensemble: Ensemble | None, leaves: Leaves | None) -> None:
        self._ensemble, self._leaves = ensemble, leaves

    @classmethod
    def saved(
        cls, outputs: RowOutputs | None, records: list[LeafRecord], recorded_leaves: Leaves | None
    ) -> "ModelNotes":
        """Return notes that were taken earlier, and need no model."""
        notes = cls(None, None)
        vars(notes).update(outputs=outputs, records=records, recorded_leaves=recorded_leaves)
        return notes

    def of_rows(self, rows: Rows) -> "ModelNotes":
        """Return the notes on some of the rows."""
        outputs = None if self.outputs is None else self.outputs.of_rows(rows)
        leaves = None if self.recorded_leaves is None else self.recorded_leaves.of_rows(rows)
        return ModelNotes.saved(outputs, self.records, leaves)

    @lazy
    def outputs(self) -> RowOutputs | None:
        if self._ensemble is None or self._leaves is None:
            return None
        return row_outputs(self._ensemble, self._leaves)

    @lazy
    def records(self) -> list[LeafRecord]:
        if self._ensemble is None:
            return []
        records: list[LeafRecord] = []
        n_numbers = 0
        for record in self._ensemble.leaf_records(_RECORDED_TREES):
            n_numbers += sum(array.size for array in record if array is not None)
            if n_numbers > _RECORDED_NUMBERS and len(records) >= _FEWEST_RECORDED_TREES:
                break
            records.append(record)
        return records

    @lazy
    def recorded_leaves(self) -> Leaves | None:
        """The rows' leaves in the trees of `records`."""
        if self._leaves is None or not self.records:
            return None
        return self._leaves.of_trees(slice(len(self.records)))

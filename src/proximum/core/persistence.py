"""Turn a proximity into the versioned parts of a file or a pickle, and back."""

import copy
from collections import Counter
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd

from proximum.core.model_notes import ModelNotes
from proximum.core.origin import Origin
from proximum.core.proximity import Proximity
from proximum.core.row_outputs import RowOutputs
from proximum.engines import Ensemble
from proximum.forms.form import Form, require_sound
from proximum.forms.leaves import Leaves
from proximum.runtime.refusals import MemoryRefusal
from proximum.storage import archive, parts, version1
from proximum.storage.saved_index import decode_index, encode_index
from proximum.types import Array, FilePath

Labels = dict[str, Any]  # those that it has of "index", "columns" and "classes"


def write(prox: Proximity, path: FilePath, *, mapped: bool) -> None:
    """Write the file. With `mapped`, `read` will map it whatever the memory budget."""
    header, encoder, labels = _encoded(prox)
    for name, held in labels.items():
        index = held if isinstance(held, pd.Index) else pd.Index(held, tupleize_cols=False)
        header[name] = encode_index(index, encoder.keep)
    archive.write(path, header | {"mapped": mapped}, encoder.arrays)


def read(path: FilePath) -> Proximity:
    """Return the proximity in a file of any version."""
    header = archive.read_header(path)
    parts.require_readable(header, str(path))
    arrays = archive.read_arrays(path, mapped=header["mapped"])
    names = [name for name in ("index", "columns", "classes") if header.get(name)]
    return restored(header, arrays, {name: decode_index(header[name], arrays) for name in names})


def reduced(prox: Proximity) -> tuple[Any, ...]:
    """Return what `pickle` stores. Labels stay objects, so that those of any type survive."""
    header, encoder, labels = _encoded(prox)
    return restored, (header, encoder.arrays, labels)


def restored(header: parts.Header, arrays: dict[str, Array], labels: Labels) -> Proximity:
    """Return the proximity that these parts make up. Pickles name this function: keep it here."""
    parts.require_readable(header, "This pickle")
    contents, origin = parts.decoded(header, arrays)
    index, columns, classes = labels.get("index"), labels.get("columns"), labels.get("classes")
    require_sound(index is None or len(index) == contents.form.shape[0], "the row labels")
    counts = Counter({(at, label): size for at, label, size in header.get("label_counts", [])})
    return Proximity(
        contents.form,
        Origin.from_dict(origin),
        index,
        _model_leaves=contents.model_leaves,
        _merges=contents.merges,
        _columns=None if columns is None else list(columns),
        _label_counts=counts,
        _saved_notes=_notes_in(contents, None if classes is None else list(classes)),
    )


def restored_from_version1(form: Form, origin: Origin, index: pd.Index | None) -> Proximity:
    """Return the proximity in a pickle of version 1, whose objects have their old attributes."""
    encoder = parts.Encoder(version1.PICKLED_PARTS)
    encoder.encode(form)
    repair = None if origin.repair is None else vars(origin.repair)
    header = {"version": 1, "origin": vars(origin) | {"repair": repair}, "parts": encoder.parts}
    return restored(header, encoder.arrays, {"index": index})


def with_model(prox: Proximity, ensemble: Ensemble) -> Proximity | None:
    """Return the proximity with its model back, or None if `ensemble` is another model."""
    origin = prox._origin
    if ensemble.fingerprint() != origin.fingerprint:
        return None
    if origin.values_digest is not None and ensemble.values_digest() != origin.values_digest:
        return None
    if prox._merges is not None:
        prox._merges.verify_for(ensemble.n_leaves)
    return replace(prox, _ensemble=ensemble)


def _encoded(prox: Proximity) -> tuple[parts.Header, parts.Encoder, Labels]:
    """Return the header without the labels, the encoder with the arrays, and the labels."""
    outputs = None
    with suppress(MemoryRefusal):  # the model can give them again, and the rest must be saved
        outputs = prox._outputs()
    # A sparse or low-rank form is often chosen to make a small file.
    is_held_as_leaves = prox._form.weights_of_trees() is not None
    contents = parts.Contents(
        form=prox._form,
        model_leaves=prox._model_leaves if is_held_as_leaves else None,
        merges=prox._merges,
        outputs=None if outputs is None else outputs.values,
        link=None if outputs is None else outputs.link,
        records=prox._leaf_records(),
        recorded_leaves=None if is_held_as_leaves else prox._recorded_leaves(),
    )
    header, encoder = parts.encoded(contents, asdict(prox._lasting_origin()))
    if prox._label_counts:
        header["label_counts"] = [[*key, size] for key, size in prox._label_counts.items()]
    labels: Labels = {}
    if prox.index is not None:
        labels["index"] = prox.index
    if prox._columns is not None:
        labels["columns"] = list(prox._columns)
    if outputs is not None and outputs.classes is not None:
        labels["classes"] = list(outputs.classes)
    return header, encoder, labels


def _notes_in(contents: parts.Contents, classes: list[Hashable] | None) -> ModelNotes | None:
    """Return the saved notes, or None if there are none. They never depend on a mapped file."""
    if contents.outputs is None and not contents.records:
        return None
    outputs = None
    if contents.outputs is not None:
        outputs = RowOutputs(np.array(contents.outputs), contents.link or "unknown", classes)
    records = copy.deepcopy(contents.records)
    leaves, recorded_leaves = contents.recorded_leaves or contents.model_leaves, None
    if leaves is not None and records:
        recorded = leaves.of_trees(slice(len(records)))
        recorded_leaves = Leaves(np.array(recorded.codes), np.array(recorded.n_leaves))
    return ModelNotes.saved(outputs, records, recorded_leaves)

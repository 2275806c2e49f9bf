"""Turning results into rows with a schema, for Beam's own sinks."""

import keyword
from collections.abc import Iterator
from typing import Any, Optional

import apache_beam as beam
from apache_beam.typehints.row_type import RowTypeConstraint

from ...core.errors import InputError
from ...counting.estimates import Estimates
from ...results.folder import tabulate
from ...results.result import Result, Section
from ..elements import key_text, split_key, window_bounds
from ..hints import spec_hint, typed, value_hints
from ..transform import RESULTS, Transform

_TYPES = {"string": str, "double": float, "long": int, "int": int, "boolean": bool}
# Only some results of a spec have these columns.
_OCCASIONAL = {"raw": float, "truncated": bool, "partial": bool}
_LABELS = {"key": str, "window_start": str, "window_end": str}
_FACTS = {"reports": int, "epsilon": float, "fingerprint": str, "simulated": bool}


class ToRows(Transform):
    """Gives a `beam.Row` for each row of each result, or of each (key, result) pair.

    A row has the result's columns, and then `key`, `window_start`, `window_end`, `reports`,
    `epsilon`, `fingerprint` and `simulated`. What does not apply is None. The rows have a schema,
    so `WriteToParquet` needs none. A collection gives its metrics' rows, with the column `metric`.

    Args:
        like: a result with the same columns. It is needed only if a step of your own hides the
            results' type, and they have other columns than counts do.
    """

    def __init__(self, like: Result | None = None) -> None:
        super().__init__(RESULTS, per_key=None)
        if not isinstance(like, Result | None):
            raise InputError("like= takes a result, such as one that Tally.estimate gave.")
        self._like = like

    def expand(self, results: beam.PCollection) -> beam.PCollection:
        columns = self._columns(results)
        names = _field_names([*columns, *_LABELS, *_FACTS])
        types = [*columns.values(), *_LABELS.values(), *_FACTS.values()]
        # Beam's schemas do not understand `kind | None`.
        schema = list(zip(names, (Optional[kind] for kind in types), strict=True))  # noqa: UP045
        rows = results | "Rows" >> beam.FlatMap(_rows, list(columns), names)
        return typed(rows, RowTypeConstraint.from_fields(schema))

    def _columns(self, results: beam.PCollection) -> dict[str, type]:
        hint, example = spec_hint(results), self._like
        if example is None and hint and hint.example:
            example = hint.example()
        if example is not None:
            columns: dict[str, type] = {}
            for metric, result in _parts(example):
                fields = tabulate([Section(result)], type(result))[1]["fields"]
                columns |= {} if metric is None else {"metric": str}
                columns |= {field["name"]: _python_type(field["type"]) for field in fields}
            return columns | (_OCCASIONAL if hasattr(example, "metrics") else {})
        kinds = hint.kinds if hint else value_hints(results.element_type, None)
        known = (it for it in kinds if isinstance(it, type) and issubclass(it, Result))
        kind = next(known, Estimates)
        columns = {
            name: _python_type(kind.column_types.get(name, "double"))
            for name in kind.empty_columns()
        }
        return columns | (_OCCASIONAL if issubclass(kind, Estimates) else {})


def _python_type(avro_type: Any) -> type:
    return _TYPES[avro_type[-1] if isinstance(avro_type, list) else avro_type]


def _field_names(names: list[str]) -> list[str]:
    """A crosstab's attribute may have a name that no field can, or that another field has."""
    fields: list[str] = []
    for name in names:
        field = f"f{name}" if name.startswith("_") else name
        while field in fields or keyword.iskeyword(field):
            field += "_"
        fields.append(field)
    return fields


def _parts(result: Any) -> list[tuple[str | None, Result]]:
    return list(getattr(result, "metrics", {None: result}).items())


def _rows(
    element: Any, columns: list[str], names: list[str], window: Any = beam.DoFn.WindowParam
) -> Iterator[Any]:
    keyed = isinstance(element, tuple)
    key, whole = split_key(element, keyed)
    if not isinstance(whole, Result):
        raise InputError(f"ToRows takes {RESULTS.words}.")
    labels = Section(whole, key_text(key) if keyed else None, window_bounds(window)).labels
    for metric, result in _parts(whole):
        table, _ = tabulate([Section(result)], type(result))
        if unknown := [name for name in table.column_names if name not in columns]:
            raise InputError(
                f"ToRows could not know that these results have the column {unknown[0]!r}. Pass "
                "one such result as like=."
            )
        summary = result.summary() | {"simulated": result.simulated}
        facts = [None if summary.get(it) is None else to(summary[it]) for it, to in _FACTS.items()]
        shared = [*map(labels.get, _LABELS), *facts]
        for row in table.to_pylist():
            cells = map(({"metric": metric} | row).get, columns)
            yield beam.Row(**dict(zip(names, [*cells, *shared], strict=True)))

"""A table's column of numbers, as spreadsheets in any country write them."""

import re
from collections.abc import Sequence

from beam_ldp.core.errors import InputError

# The marks between thousands that are never a decimal sign.
_PLAIN_GROUPING = re.compile(r"(?<=[0-9])[\s'\u2019_](?=[0-9]{3}(?![0-9]))")
_HAS_MARK = re.compile(r"[-+]?[0-9]*[.,][0-9.,]*([eE][-+]?[0-9]+)?")
_WRITTEN = r"[-+]?([0-9]*|[1-9][0-9]{{0,2}}([{0}][0-9]{{2,3}})*[{0}][0-9]{{3}})([{1}][0-9]*)?"
_EXPONENT = r"([eE][-+]?[0-9]+)?"
_DECIMAL_DOT = re.compile(_WRITTEN.format(",", ".") + _EXPONENT)
_DECIMAL_COMMA = re.compile(_WRITTEN.format(".", ",") + _EXPONENT)


def plainly_written(texts: Sequence[str], places: Sequence[str]) -> list[str]:
    """The texts with a decimal dot and no grouping. The whole column decides what a comma means."""
    texts = [_PLAIN_GROUPING.sub("", text).replace("\u2212", "-") for text in texts]
    with_comma = next((it for it, text in enumerate(texts) if "," in text), None)
    if with_comma is None:
        return texts
    marked = list(filter(_HAS_MARK.fullmatch, texts))
    has_dots, has_commas = (all(map(it.fullmatch, marked)) for it in (_DECIMAL_DOT, _DECIMAL_COMMA))
    if marked and has_dots == has_commas:
        raise InputError(
            f"{places[with_comma]}: in this column a comma could mark thousands or a fraction. "
            "Save the numbers with a decimal dot, and with no mark between thousands."
        )
    changes = str.maketrans("", "", ",") if has_dots else str.maketrans(",", ".", ".")
    return [text.translate(changes) for text in texts]

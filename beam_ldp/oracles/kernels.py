"""The server's compiled loops. Imported on first use, so devices never load numba.

They do not check bounds: callers pass only payloads that `malformed` has passed.
"""

import numpy as np

from ..core.arrays import Cells, Ints
from ..core.compiling import compiled

# How many reports a narrow counter can hold before it must be moved to a wider one.
_NIBBLE_LIMIT = 15
_BYTE_LIMIT = 255


def add_bit_columns(cells: Cells, bits: Ints) -> None:
    """Adds bit j of every row of bytes to cell j."""
    count, width = bits.shape
    in_place = count - count % _NIBBLE_LIMIT if count > _BYTE_LIMIT and width % 8 == 0 else 0
    if in_place:
        _add_word_columns(cells, np.ascontiguousarray(bits[:in_place]).view("<u8"))
    rest = bits[in_place:]
    padded = np.zeros((len(rest) + -len(rest) % _NIBBLE_LIMIT, width + -width % 8), np.uint8)
    padded[: len(rest), :width] = rest
    _add_word_columns(cells, padded.view("<u8"))


@compiled
def _add_word_columns(cells: Cells, words: Ints) -> None:
    """Counts 15 rows in the nibbles of a word, 255 in bytes, and all in one plane for each bit."""
    count, width = words.shape
    nibbles, in_bytes = np.zeros((4, width), np.uint64), np.zeros((8, width), np.uint64)
    counts, totals = in_bytes.view(np.uint8), np.zeros((8, 8 * width), np.int64)
    ones, halves = np.uint64(0x1111111111111111), np.uint64(0x0F0F0F0F0F0F0F0F)
    for row in range(0, count, 5):
        a, b, c, d, e = words[row], words[row + 1], words[row + 2], words[row + 3], words[row + 4]
        for plane in range(4):
            shift, sums = np.uint64(plane), nibbles[plane]
            for i in range(width):
                three = (a[i] >> shift & ones) + (b[i] >> shift & ones) + (c[i] >> shift & ones)
                sums[i] += three + (d[i] >> shift & ones) + (e[i] >> shift & ones)
        if (row + 5) % _NIBBLE_LIMIT == 0:
            for plane in range(4):
                sums, low, high = nibbles[plane], in_bytes[plane], in_bytes[plane + 4]
                for i in range(width):
                    low[i] += sums[i] & halves
                    high[i] += sums[i] >> np.uint64(4) & halves
                    sums[i] = 0
        if (row + 5) % _BYTE_LIMIT == 0 or row + 5 == count:
            for plane in range(8):
                for i in range(8 * width):
                    totals[plane, i] += counts[plane, i]
                    counts[plane, i] = 0
    for cell in range(len(cells)):
        cells[cell] += totals[cell & 7, cell >> 3]


@compiled
def _subset_sums(table: Ints, coefficients: Ints, first: int, g: int) -> None:
    """Sets table[x] to the sum modulo g of coefficients[first + i], over the bits i of x."""
    table[0] = 0
    filled = 1
    while filled < len(table):
        step, lower, upper = np.int32(coefficients[first]), table[:filled], table[filled:]
        for x in range(filled):
            total = np.int32(lower[x] + step)
            upper[x] = total if total < np.int32(g) else total - np.int32(g)
        filled *= 2
        first += 1


@compiled
def add_hash_matches(cells: Cells, coefficients: Ints, buckets: Ints, g: int) -> None:
    """Adds 1 to each item that a report's hash sends to its bucket.

    h(x) is h(low bits) + h(high bits), so one table of the first serves every run of items.
    """
    count, bits = coefficients.shape
    low_bits = min(bits, (bits + 5) // 2)
    low = np.empty(1 << low_bits, buckets.dtype)
    high = np.empty(1 << (bits - low_bits), buckets.dtype)
    wanted = np.empty(1, buckets.dtype)
    matches = np.zeros((((len(cells) - 1) >> low_bits) + 1, len(low)), np.uint8)
    flat = matches.ravel()
    for start in range(0, count, _BYTE_LIMIT):
        for report in range(start, min(start + _BYTE_LIMIT, count)):
            _subset_sums(low, coefficients[report], 0, g)
            _subset_sums(high, coefficients[report], low_bits, g)
            for run in range(len(matches)):
                gap = np.int64(buckets[report]) - np.int64(high[run])
                wanted[0] = gap + g * (gap < 0)  # Stored, so that the comparison below is narrow.
                target, row = wanted[0], matches[run]
                for x in range(len(low)):
                    row[x] += low[x] == target
        for cell in range(len(cells)):
            cells[cell] += flat[cell]
            flat[cell] = 0


@compiled
def add_pool_counts(supporters: Cells, counts: Cells, pool: Ints) -> None:
    """Adds counts[i, h_i(x)] to supporters[x], for every hash i and item x."""
    g, bits = counts.shape[1], pool.shape[1]
    low_bits = min(bits, (bits + 5) // 2)
    low = np.empty(1 << low_bits, pool.dtype)
    high = np.empty(1 << (bits - low_bits), pool.dtype)
    twice = np.empty(2 * g, np.int64)  # Indexed by a sum that is not yet reduced modulo g.
    for pick in range(len(pool)):
        for bucket in range(g):
            twice[bucket] = twice[g + bucket] = counts[pick, bucket]
        _subset_sums(low, pool[pick], 0, g)
        _subset_sums(high, pool[pick], low_bits, g)
        for run in range(((len(supporters) - 1) >> low_bits) + 1):
            shifted, row = twice[high[run] :], supporters[run << low_bits :]
            for x in range(min(len(low), len(row))):
                row[x] += shifted[low[x]]


@compiled
def add_walsh_terms(
    cells: Cells, starts: Ints, masks: tuple[Ints, ...], buckets: Ints, every_set: bool
) -> None:
    """Adds a term for each of a report's masks or, with `every_set`, for the XOR of each set.

    A term is a cell's index and one more bit, which says whether to add 1 or -1. Counting each term
    and then subtracting is twice as fast as adding signs, but there must be under 2**31 of them.
    The masks come as a tuple, whose length the compiler knows, so it can unroll the inner loops.
    """
    one = np.uint64(1)
    terms, counts = np.zeros(1 << len(masks), np.uint64), np.zeros(2 * len(cells), np.int32)
    for report in range(len(buckets)):
        terms[0], bucket = np.uint64(starts[report]) << one, np.uint64(buckets[report])
        for bit in range(len(masks)):
            signed = np.uint64(masks[bit][report]) << one | bucket >> np.uint64(bit) & one
            for earlier in range(1 << bit):
                term = terms[(1 << bit) + earlier] = terms[earlier] ^ signed
                counts[term] += 1
                if not every_set:
                    break
    for cell in range(len(cells)):
        cells[cell] += counts[2 * cell] - counts[2 * cell + 1]

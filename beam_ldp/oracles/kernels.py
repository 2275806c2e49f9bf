"""The server's compiled loops. Imported on first use, so devices never load numba.

They do not check bounds: callers pass only payloads that `_malformed` has passed. Nothing is cached
on disk, because workers' file systems may be read-only.
"""

import numba
import numpy as np

from ..core.arrays import Cells, Ints

# A byte can count this many reports before it must be moved to a wider counter.
_BYTE_LIMIT = 255

_compile = numba.njit(nogil=True)


@_compile
def add_bit_columns(cells: Cells, bits: Ints) -> None:
    """Adds bit j of every row to cell j."""
    count, width = bits.shape
    planes = np.zeros((8, width), np.uint8)
    for start in range(0, count, _BYTE_LIMIT):
        for report in range(start, min(start + _BYTE_LIMIT, count)):
            row = bits[report]
            for shift in range(8):
                plane, mask = planes[shift], np.uint8(1 << shift)
                for byte in range(width):
                    plane[byte] += np.uint8(row[byte] & mask) != 0
        for cell in range(len(cells)):
            cells[cell] += planes[cell & 7, cell >> 3]
        planes[:] = 0


@_compile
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


@_compile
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


@_compile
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


@_compile
def add_signed_terms(cells: Cells, terms: Ints) -> None:
    """A term is a cell's index and one more bit. Adds 1 to that cell, or -1 if the bit is set."""
    one = np.uint32(1)
    for i in range(len(terms)):
        cells[np.uint32(terms[i] >> one)] += 1 - 2 * np.int64(terms[i] & one)

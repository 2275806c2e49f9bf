"""IP addresses and CIDR prefixes."""

import ipaddress
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..core.arrays import Ints
from ..core.values import distinct_texts, is_array
from .hierarchy import Hierarchy, Nodes

_OCTET = "(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_IPV4 = rf"^{_OCTET}(?:\.{_OCTET}){{3}}(?:/(?:3[0-2]|[12]?[0-9]))?$"
_MAPPED = "::ffff:"
_IPV4_BRANCH = "ipv4"
_ROOT = "0.0.0.0/0"
_BRACKETS_OR_ZONE = re.compile(r"[][]|%[^/]*")
_RARE_SPELLING = r"ffff:|/[0-9]+\.|^\["  # Mapped into IPv6, with a netmask, or in brackets.


class IPv4(Hierarchy):
    """Prefixes whose lengths are multiples of `bits`. Keys are integers.

    A CIDR value starts at the longest such prefix that contains it. An integer is an address.
    """

    def __init__(self, bits: int, depth: int) -> None:
        super().__init__(depth)
        self._bits = bits

    def path(self, value: str) -> Sequence[str]:
        (key,), (level,) = self.locate([value])
        shifts = reversed(range(0, self._bits * int(level), self._bits))
        return [str(key.as_py() >> shift & 2**self._bits - 1) for shift in shifts]

    def locate(self, values: Iterable[Any]) -> Nodes:
        addresses, lengths = _parse(_as_arrow(values))
        levels = np.minimum(lengths // self._bits, self.depth)
        keys = (addresses >> 32 - self._bits * levels).astype(np.uint32)
        return Nodes(pa.array(keys), levels.astype(np.uint8))

    def parent_keys(self, keys: pa.Array, level: int) -> pa.Array:
        return pa.array(keys.to_numpy() >> self._bits)

    def sort_keys(self, nodes: Nodes) -> pa.Array:
        """The first address, and then the level in the last byte."""
        levels = nodes.levels.astype(np.int64)
        return pa.array(nodes.keys.to_numpy() << 40 - self._bits * levels | levels)

    def levels_of(self, sort_keys: pa.Array) -> Ints:
        return sort_keys.to_numpy().astype(np.uint8)

    def ancestor_keys(self, sort_keys: pa.Array, levels: Ints) -> pa.Array:
        shifts = 40 - self._bits * levels.astype(np.int64)
        return pa.array((sort_keys.to_numpy() >> shifts).astype(np.uint32))

    def shared_levels(self, one: pa.Array, other: pa.Array) -> Ints:
        _, differing_bits = np.frexp((one.to_numpy() ^ other.to_numpy()) >> 8)
        shallower = np.minimum(self.levels_of(one), self.levels_of(other))
        return np.minimum((32 - differing_bits) // self._bits, shallower)

    def label_of_key(self, key: Any, level: int) -> str:
        length = self._bits * level
        return f"{ipaddress.IPv4Address(key << 32 - length)}/{length}"


class IPv6(Hierarchy):
    """Nibbles. IPv4 addresses, mapped or plain, go by bytes under a branch of their own."""

    def path(self, value: str) -> Sequence[str]:
        address, length = _prefix(value)
        if isinstance(address, ipaddress.IPv6Address):
            return address.packed.hex()[: length // 4]
        return [_IPV4_BRANCH, *str(address).split(".")[: length // 8]]

    def label(self, path: Sequence[str]) -> str:
        if path and path[0] == _IPV4_BRANCH:
            return f"{'.'.join([*path[1:], *'0000'][:4])}/{8 * len(path) - 8}"
        return f"{ipaddress.IPv6Address(int(''.join(path).ljust(32, '0'), 16))}/{4 * len(path)}"


def _prefix(text: str) -> tuple[ipaddress.IPv4Address | ipaddress.IPv6Address, int]:
    """The first address and the length, in IPv4 if the prefix is mapped from there."""
    network = ipaddress.ip_network(_BRACKETS_OR_ZONE.sub("", text.strip()), strict=False)
    mapped = getattr(network.network_address, "ipv4_mapped", None)
    if mapped is None:
        return network.network_address, network.prefixlen
    return mapped, network.prefixlen - 96


def _as_ipv4(text: str) -> str:
    with suppress(ValueError):
        address, length = _prefix(text)
        if address.version == 4:
            return f"{address}/{length}"
    return _ROOT


def _as_arrow(values: Any) -> pa.Array:
    if isinstance(values, list) or is_array(values):
        with suppress(pa.ArrowException, UnicodeError, OverflowError):  # Mixed values: see below.
            array = pa.chunked_array([values]).combine_chunks()
            if array.type in (pa.string(), pa.large_string()) or pa.types.is_integer(array.type):
                return array
    texts, codes = distinct_texts(values)
    ascii_texts = [text if text and text.isascii() else None for text in texts]
    return pa.array(ascii_texts, pa.string()).take(codes)


def _parse(values: pa.Array) -> tuple[Ints, Ints]:
    """Addresses and prefix lengths. What is malformed has length 0."""
    if pa.types.is_integer(values.type):
        numbers = values.cast(pa.int64(), safe=False).fill_null(-1).to_numpy()
        valid = numbers >> 32 == 0
        return numbers * valid, 32 * valid
    texts = pc.ascii_lower(pc.ascii_trim_whitespace(values.cast(pa.string()).fill_null("")))
    unmapped = pc.if_else(
        pc.starts_with(texts, _MAPPED), pc.utf8_slice_codeunits(texts, len(_MAPPED)), texts
    )
    is_dotted = pc.match_substring_regex(unmapped, _IPV4)
    dotted = pc.if_else(is_dotted, unmapped, _ROOT)
    if is_dotted.false_count:
        is_rare = pc.and_not(pc.match_substring_regex(texts, _RARE_SPELLING), is_dotted)
        respelled = pa.array(map(_as_ipv4, texts.filter(is_rare).to_pylist()), pa.string())
        dotted = pc.replace_with_mask(dotted, is_rare, respelled)
    parts = pc.split_pattern(pc.replace_substring(dotted, "/", "."), ".")
    numbers, edges = parts.flatten().cast(pa.int64()).to_numpy(), parts.offsets.to_numpy()
    addresses = numbers[edges[:-1, None] + np.arange(4)] @ (256 ** np.arange(3, -1, -1))
    lengths = np.where(np.diff(edges) == 5, numbers[edges[1:] - 1], 32)
    whole = pc.and_(pc.ascii_is_decimal(texts), pc.less(pc.binary_length(texts), 11))
    if len(places := np.flatnonzero(whole.to_numpy(zero_copy_only=False))):
        addresses[places], lengths[places] = _parse(texts.take(places).cast(pa.int64()))
    return addresses, lengths

"""A second implementation, in plain Python, of the manual's clients for sketches and strings."""

import hashlib
import json
import math
import struct
import unicodedata
from collections import defaultdict
from fractions import Fraction

import mmh3

from tests.support.reference import Reference, splitmix64

END, CUT = b"\xff", b"\xfe"


def utf8(value):
    return unicodedata.normalize("NFC", value).encode()


def string_key(value, seed):
    return int.from_bytes(mmh3.hash_bytes(struct.pack("<Q", seed) + utf8(value))[:8], "little")


def column(key, salt, width):
    return ((splitmix64(key >> 8, salt) >> 8) + key % 256) % width


def symbols(value, max_length):
    text = utf8(value)
    if len(text) > max_length:
        text = text[:max_length].decode(errors="ignore").encode() + CUT
    return text.ljust(max_length // 8 * 8 + 8, END)


def piece_key(row, first, stop, seed):
    length = len(row.rstrip(END + CUT))
    last = min(max(length, first), stop - 1)
    for (word,) in struct.iter_unpack("<Q", (END * first + row[first:last]).ljust(len(row), END)):
        seed = splitmix64(seed ^ word, 0)
    return seed // 256 * 256 + row[last]


def integer(bound):
    return "B" if bound <= 2**8 else "H" if bound <= 2**16 else "I"


class StringReference(Reference):
    """A report has one or two parts. A part is a slot and the oracle's output."""

    def __init__(self, document):
        self.document, self.name = document, document["mechanism"]
        self.parameters = parameters = document["parameters"]
        self.rows = parameters.get("rows") or parameters["cohorts"]
        self.width = columns = parameters.get("columns") or parameters["bits"]
        self.sketch = parameters.get("sketch", self.name)
        self.probes = parameters.get("hashes", 2 if self.sketch == "bloom" else 1)
        self.weights = parameters.get("weights", [1])
        self.slots = [len(self.weights) * self.rows] + [self.rows] * (
            self.name in ("sfp", "treehist")
        )
        if self.name == "rappor":
            self.layout = struct.Struct(f"<{integer(self.rows)}{math.ceil(columns / 8)}B")
            return
        own = dict(parameters["oracle"])
        name = own.pop("name")
        self.width *= 2 if self.sketch == "count-sketch" else 1
        self.signed = self.sketch == "count-sketch" and name == "hm"
        own["epsilon"] = parameters["epsilon"] / len(self.slots)
        own["domain"] = columns if self.signed else max(self.width, 2)
        self.oracle = Reference({"mechanism": name, "parameters": own})
        inner = self.oracle.layout.format[1:]
        self.layout = struct.Struct("<" + "".join(integer(slots) + inner for slots in self.slots))

    @classmethod
    def of(cls, spec):
        return cls(json.loads(spec.to_json()))

    def key(self, value, level):
        """The level after the last stands for the second part."""
        seed = self.parameters["hash_seed"]
        if "weights" not in self.parameters:
            return string_key(value, seed)
        limit, start, step = (self.parameters[name] for name in ("max_length", "start", "step"))
        row, stops = symbols(value, limit), [*range(start, limit + 1, step), limit + 1]
        whole = piece_key(row, 0, limit + 1, splitmix64(seed, 0))
        if level == len(stops):
            return whole
        if self.name == "sfp":
            return piece_key(row, [0, *stops][level], stops[level], splitmix64(seed, whole >> 56))
        return piece_key(row, 0, stops[level], splitmix64(seed, 0))

    def columns(self, value, slot):
        """The column under each hash of a slot. The second part's slots follow the first's."""
        if self.parameters.get("hashing") == "md5":
            digest = hashlib.md5(struct.pack(">I", slot) + utf8(value)).digest()
            numbers = digest if self.width <= 256 else struct.unpack(">8H", digest)
            return [number % self.width for number in numbers[: self.probes]]
        key = self.key(value, slot // self.rows)
        return [column(key, slot * self.probes + i, self.width) for i in range(self.probes)]

    def part_channel(self, value, part, chances):
        """Each output's chance, for one part of a report."""
        law = defaultdict(Fraction)
        for slot in range(self.slots[part]):
            level = Fraction(self.weights[slot // self.rows], sum(self.weights)) if not part else 1
            for x in self.columns(value, slot + part * self.slots[0]):
                negative, x = divmod(x, self.oracle.d)
                for (*head, last), chance in self.oracle.channel(x, chances).items():
                    output = (slot, *head, last ^ (self.oracle.g - 1) * negative)
                    law[output] += level * chance / self.rows / self.probes
        return law

    def rappor_channel(self, value, clear, present):
        """Each output's chance, given those of a 1 for a clear bit and for a set one."""
        law = {}
        for cohort in range(self.rows):
            bloom = self.columns(value, cohort)
            ones = [present if bit in bloom else clear for bit in range(self.width)]
            for bits in range(2**self.width):
                chance = math.prod(one if bits >> i & 1 else 1 - one for i, one in enumerate(ones))
                law[cohort, *bits.to_bytes(self.layout.size - 1, "little")] = chance / self.rows
        return law

    def draw(self, value, random):
        output = []
        if self.name == "rappor":
            f, p, q = (self.parameters[name] for name in "fpq")
            cohort = random.randrange(self.rows)
            bloom = self.columns(value, cohort)
            kept = [(bit in bloom) != (random.random() < f / 2) for bit in range(self.width)]
            bits = sum((random.random() < (q if one else p)) << i for i, one in enumerate(kept))
            return cohort, *bits.to_bytes(math.ceil(self.width / 8), "little")
        for part in range(len(self.slots)):
            (level,) = [0] if part else random.choices(range(len(self.weights)), self.weights)
            slot = level * self.rows + random.randrange(self.rows)
            x = random.choice(self.columns(value, slot + part * self.slots[0]))
            negative, x = divmod(x, self.oracle.d)
            *head, last = self.oracle.draw(x, random)
            output += [slot, *head, last ^ (self.oracle.g - 1) * negative]
        return tuple(output)

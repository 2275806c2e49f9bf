"""A second implementation, in plain Python, of what docs/writing-a-client.md says.

It reads a spec's JSON and shares no code with the library, so the tests can hold one to the other.
"""

import hashlib
import itertools
import json
import math
import struct
from decimal import Context, Decimal
from fractions import Fraction


def exp(x):
    return Fraction(Context(prec=80).exp(Decimal(x)))


def splitmix64(seed, position):
    z = (seed + (position + 1) * 0x9E3779B97F4A7C15) % 2**64
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return z ^ z >> 31


def avro_fingerprint(text):
    polynomial = state = 0xC15D213AA4D7A795
    for byte in text.encode():
        state ^= byte
        for _ in range(8):
            state = state >> 1 ^ (polynomial if state & 1 else 0)
    return state


def odd(number):
    return number.bit_count() % 2


class Reference:
    """An output is the tuple of a payload's integers, in order."""

    def __init__(self, document):
        self.document, self.name = document, document["mechanism"]
        self.parameters = parameters = document["parameters"]
        domain = parameters["domain"]
        self.d = d = domain if isinstance(domain, int) else len(domain) + 1
        self.m = m = (d - 1).bit_length()
        self.g = g = 2 ** parameters["t"] if "t" in parameters else parameters.get("g", 2)
        self.spread = Fraction(g)
        self.unary = self.name in ("sue", "oue")
        if self.unary:
            self.bounds = [256] * math.ceil(d / 8)
        elif self.name == "de":
            self.bounds, self.spread = [d], Fraction(d)
        elif self.name in ("blh", "olh"):
            self.bounds = [g] * (m + 1)
        elif self.name == "flh":
            self.bounds = [parameters["k"], g]
        elif self.name in ("hm", "wlh"):
            self.bounds = [2**m] * parameters["t"] + [g]
        elif self.name == "hr":
            blocks = parameters["blocks"]
            self.b = next(2**i for i in itertools.count(1) if blocks * (2**i - 1) >= d)
            self.bounds, self.spread = [blocks * self.b], Fraction(2 * blocks)
        else:
            self.bounds, self.spread = [d] * parameters["k"], Fraction(d, parameters["k"])
        codes = ("B" if bound <= 2**8 else "H" if bound <= 2**16 else "I" for bound in self.bounds)
        self.layout = struct.Struct("<" + "".join(codes))

    @classmethod
    def of(cls, spec):
        return cls(json.loads(spec.to_json()))

    def outputs(self):
        if self.unary:
            size = len(self.bounds)
            return [tuple(bits.to_bytes(size, "little")) for bits in range(2**self.d)]
        if self.name == "ss":
            return list(itertools.combinations(range(self.d), len(self.bounds)))
        return list(itertools.product(*map(range, self.bounds)))

    def supports(self, output, x):
        *head, last = output
        if self.unary:
            return bool(output[x // 8] >> x % 8 & 1)
        if self.name in ("de", "ss"):
            return x in output
        if self.name in ("hm", "wlh"):
            return last == sum(odd(mask & x) << i for i, mask in enumerate(head))
        if self.name == "hr":
            row, block = divmod(x, self.parameters["blocks"])
            return last // self.b == block and not odd((row + 1) & last % self.b)
        if self.name == "flh":
            seed = self.parameters["hash_seed"]
            head = [splitmix64(seed, 32 * head[0] + j) % self.g for j in range(self.m)]
        return last == sum(c for j, c in enumerate(head) if x >> j & 1) % self.g

    def ideal_chances(self, epsilon):
        """The papers' probabilities: (p, q) for a unary encoding, else the chance of truth."""
        if self.name == "sue":
            return exp(epsilon / 2) / (exp(epsilon / 2) + 1), 1 / (exp(epsilon / 2) + 1)
        if self.name == "oue":
            return Fraction(1, 2), 1 / (exp(epsilon) + 1)
        return (exp(epsilon) - 1) / (exp(epsilon) - 1 + self.spread)

    def channel(self, x, chances):
        """Each output's chance when the item is x. It counts the owned outputs, not trusting R."""
        outputs = self.outputs()
        if self.unary:
            ones = [chances[0] if y == x else chances[1] for y in range(self.d)]
            return {
                output: math.prod(
                    one if self.supports(output, y) else 1 - one for y, one in enumerate(ones)
                )
                for output in outputs
            }
        owned = {output for output in outputs if self.supports(output, x)}
        low = (1 - chances) / len(outputs)
        high = low + chances / len(owned)
        return {output: high if output in owned else low for output in outputs}

    def draw(self, x, random):
        chances = self.ideal_chances(self.parameters["epsilon"])
        if self.unary:
            bits = sum((random.random() < chances[y != x]) << y for y in range(self.d))
            return tuple(bits.to_bytes(len(self.bounds), "little"))
        truthful = random.random() < chances
        while True:
            if self.name == "ss":
                output = tuple(sorted(random.sample(range(self.d), len(self.bounds))))
            else:
                output = tuple(map(random.randrange, self.bounds))
            if not truthful or self.supports(output, x):
                return output

    def canonical_json(self):
        identity = {key: self.document[key] for key in ("mechanism", "parameters", "version")}
        return json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)

    def canonical_schema(self):
        fields = (
            ("fingerprint", "Fingerprint", 8),
            ("id", "ReportId", 16),
            ("time", "Time", 8),
            ("flags", "Flags", 1),
            ("payload", "Payload", self.layout.size),
        )
        listed = ",".join(
            f'{{"name":"{name}","type":{{"name":"beam_ldp.v1.{kind}","type":"fixed","size":{size}}}}}'
            for name, kind, size in fields
        )
        return f'{{"name":"beam_ldp.v1.Report","type":"record","fields":[{listed}]}}'

    def message(self, output, report_id=bytes(16), time=None, flags=0):
        return (
            b"\xc3\x01"
            + struct.pack("<Q", avro_fingerprint(self.canonical_schema()))
            + hashlib.sha256(self.canonical_json().encode()).digest()[:8]
            + report_id
            + struct.pack("<qB", -(2**63) if time is None else time, flags)
            + self.layout.pack(*output)
        )

"""What docs/writing-a-client.md says of sets and crosstabs, in plain Python."""

import itertools
import math
from fractions import Fraction

from tests.support.reference import Reference


def size_of(domain):
    return domain if isinstance(domain, int) else len(domain) + 1


def cell_of(domain, value):
    if isinstance(domain, int):
        return int(value)
    return domain.index(value) if value in domain else len(domain)


def as_oracle(document, name, **parameters):
    """The oracle that lays out the payload, under the spec's own fingerprint."""
    epsilon = document["parameters"]["epsilon"]
    oracle = Reference({"mechanism": name, "parameters": {"epsilon": epsilon, **parameters}})
    oracle.document = document
    return oracle


class ReferenceSet:
    def __init__(self, document):
        own = document["parameters"]
        self.domain, self.cap, self.k = own["domain"], own["max_items"], own["k"]
        self.optional = own["optional"]
        self.first_dummy = size_of(self.domain) + self.optional
        self.size = self.first_dummy + self.cap
        self.oracle = as_oracle(document, "ss", domain=self.size, k=self.k)
        missing = Fraction(math.comb(self.size - self.k, self.cap), math.comb(self.size, self.cap))
        self.oracle.spread = 1 / (1 - missing)

    def item(self, value):
        if value is None and self.optional:
            return [size_of(self.domain)]
        return sorted({cell_of(self.domain, it) for it in value or () if it not in (None, "")})

    def paddings(self, cells):
        """Every set that the cut or the padding may give. They are equally likely."""
        dummies = range(self.first_dummy, self.first_dummy + self.cap - len(cells))
        return list(itertools.combinations([*cells, *dummies], self.cap))

    def channel(self, value, truthful):
        """Each output's exact chance. It follows the sampler's steps, and does not trust R."""
        outputs = list(itertools.combinations(range(self.size), self.k))
        chances = dict.fromkeys(outputs, (1 - truthful) / len(outputs))
        paddings = self.paddings(self.item(value))
        for padded in paddings:
            kept = [
                output
                for planted in padded
                for output in outputs
                if planted in output and self.keeps(padded, planted, output)
            ]
            for output in kept:
                chances[output] += truthful / len(kept) / len(paddings)
        return chances

    def keeps(self, padded, planted, output):
        return planted == min(set(padded) & set(output))


class ReferenceTable:
    def __init__(self, document):
        own = document["parameters"]
        self.domains, self.optional = own["domains"], own["optional"]
        self.size = math.prod(size_of(domain) for _, domain in self.domains) + self.optional
        self.oracle = as_oracle(document, domain=self.size, **own["oracle"])

    def item(self, value):
        value = value or [None] * len(self.domains)
        if self.optional and all(it in (None, "") for it in value):
            return self.size - 1
        item = 0
        for (_, domain), own in zip(self.domains, value, strict=True):
            item = item * size_of(domain) + cell_of(domain, own)
        return item

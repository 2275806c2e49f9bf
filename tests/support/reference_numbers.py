"""What docs/writing-a-client.md says of numbers, in plain Python and without the library."""

import math
import struct

from tests.support.reference import Reference


def oracle(choice, epsilon, size):
    parameters = {**choice, "epsilon": epsilon, "domain": size}
    return Reference({"mechanism": choice["name"], "parameters": parameters})


class MeanReference(Reference):
    def __init__(self, document):
        self.document, self.parameters = document, document["parameters"]
        self.steps, self.layout = self.parameters["steps"], struct.Struct("<BB")
        size = self.steps + 1 + self.parameters["optional"]
        self.oracles = [oracle({"name": "de"}, self.parameters["epsilon"], size)]

    def item(self, number):
        if number is None:
            return (self.steps + 1) * 2**32
        low, high = float(self.parameters["low"]), float(self.parameters["high"])
        return math.floor((min(max(number, low), high) - low) / (high - low) * (self.steps * 2**32))

    def rounded(self, number, dither):
        """The slot and the level."""
        return dither // 2**28, (self.item(number) + dither) // 2**32

    def law(self, number, truthful):
        """Each payload's exact chance. In a slot the level rises at most once, at `turn`."""
        below, fraction = divmod(self.item(number), 2**32)
        turn, law = 2**32 - fraction, {}
        channels = [
            self.oracles[0].channel(min(below + up, self.oracles[0].d - 1), truthful[0])
            for up in (0, 1)
        ]
        for slot in range(16):
            downs = min(max(turn - slot * 2**28, 0), 2**28)
            for output in channels[0]:
                weighed = downs * channels[0][output] + (2**28 - downs) * channels[1][output]
                law[slot, *output] = weighed / 2**32
        return law


class DistributionReference(Reference):
    def __init__(self, document):
        self.document, self.parameters = document, (parameters := document["parameters"])
        self.oracles = [
            oracle(
                choice,
                parameters["epsilon"],
                math.ceil(parameters["bins"] / 4**slot) + parameters["optional"],
            )
            for slot, choice in enumerate(parameters["oracles"])
        ]
        self.layout = struct.Struct(f"<{1 + max(it.layout.size for it in self.oracles)}B")

    def item(self, number, slot):
        if number is None:
            return self.oracles[slot].d - 1
        return sum(edge <= number for edge in self.parameters["edges"][1:-1]) // 4**slot

    def payload(self, slot, output):
        sent = bytes([slot]) + self.oracles[slot].layout.pack(*output)
        return tuple(sent.ljust(self.layout.size, b"\0"))

    def law(self, number, truthful):
        return {
            self.payload(slot, output): chance / len(self.oracles)
            for slot, own in enumerate(self.oracles)
            for output, chance in own.channel(self.item(number, slot), truthful[slot]).items()
        }


REFERENCES = {"mean": MeanReference, "distribution": DistributionReference}

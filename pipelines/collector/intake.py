"""Which bodies a collector takes, and which of the messages in them it keeps."""

from typing import Any

import numpy as np

from beam_ldp.core.arrays import Bools, Rows
from beam_ldp.core.errors import InputError
from beam_ldp.counting import wire
from beam_ldp.federated import shares
from beam_ldp.federated.spec import FederatedSpec

_MOST_BODY_BYTES = 2**20


class Intake:
    """A message's first bytes, its *start*, name its spec and so give its length."""

    def __init__(self, spec: Any, role: str | None = None) -> None:
        self.spec, self.takes_shares = spec, isinstance(spec, FederatedSpec)
        if self.takes_shares and role in shares.ROLES:
            spec.require_secure()
            start = shares.message_header(spec, role) + bytes.fromhex(spec.fingerprint)
            self.lengths = {start: wire.HEADER_BYTES + shares.record_bytes(spec, role)}
        elif self.takes_shares:
            raise InputError("Say whose shares these are: add --role leader or --role helper.")
        elif role:
            raise InputError("Only a federated spec has aggregators. Remove --role.")
        else:
            self.lengths = wire.message_lengths(spec)
        self.most_bytes = max(_MOST_BODY_BYTES, *self.lengths.values())
        self._members = dict(zip(self.lengths, getattr(spec, "members", ()) or [spec], strict=True))

    def sift(self, start: bytes, bodies: bytes) -> tuple[Rows, Bools]:
        """The well-formed messages, and which they were. A malformed one might be a raw value."""
        length = self.lengths[start]
        messages = np.frombuffer(bodies, f"V{length}")
        starts = np.ndarray(len(messages), f"V{len(start)}", bodies, strides=(length,))
        is_good = starts == np.void(start)
        if not self.takes_shares:  # Only its aggregator can open a share.
            member = self._members[start]
            records = messages.view(wire.message_dtype(member))["record"]
            in_collection = member is not self.spec
            is_good[wire.decode_records(member, records, in_collection).positions] = False
        return messages[is_good], is_good

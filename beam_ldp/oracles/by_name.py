"""Every oracle by name. A new one joins here, and every sketch can then wrap it."""

from ..core.building import Builders
from .choose import choose
from .direct import DirectEncoding
from .fast_local_hashing import FastLocalHashing
from .hadamard_mechanism import HadamardMechanism
from .hadamard_response import HadamardResponse
from .local_hashing import BinaryLocalHashing, OptimisedLocalHashing
from .oracle import Oracle
from .subset_selection import SubsetSelection
from .unary import OptimisedUnaryEncoding, SymmetricUnaryEncoding
from .walsh import WalshLocalHashing

KINDS: tuple[type[Oracle], ...] = (
    DirectEncoding,
    SymmetricUnaryEncoding,
    OptimisedUnaryEncoding,
    BinaryLocalHashing,
    OptimisedLocalHashing,
    FastLocalHashing,
    HadamardMechanism,
    HadamardResponse,
    WalshLocalHashing,
    SubsetSelection,
)

ORACLES = Builders[Oracle]("oracle", {"auto": choose} | {kind.name: kind for kind in KINDS})

"""Count things without seeing who did what: local differential privacy on Apache Beam.

The names in `__all__` are the public API. The Beam transforms and what only a curator needs load on
first use, so a device that only needs `Client` imports neither Beam nor Arrow.
"""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from .analysis.metrics import f1, k_mse, l1, mse, ncr, ndcg, ndcg_of_ndcgs, precision, recall
from .analysis.postprocessing import postprocess
from .blender.head_list import HeadList
from .catalogue import load_spec
from .client import Client
from .core.errors import InputError
from .core.moved import MovedModules
from .core.reports import Reports
from .counting.estimates import Estimates
from .counting.mechanism import Mechanism
from .counting.tally import Tally
from .counting.windows import Windows
from .evolving.bulletin import Bulletin
from .evolving.client import EvolvingClient
from .evolving.spec import EvolvingSpec
from .heavy_hitters.pem import PrefixExtending
from .heavy_hitters.two_part import SequenceFragmentPuzzle, TreeHistogram
from .oracles.choose import choose
from .oracles.direct import DirectEncoding
from .oracles.fast_local_hashing import FastLocalHashing
from .oracles.hadamard_mechanism import HadamardMechanism
from .oracles.hadamard_response import HadamardResponse
from .oracles.local_hashing import BinaryLocalHashing, OptimisedLocalHashing
from .oracles.subset_selection import SubsetSelection
from .oracles.unary import OptimisedUnaryEncoding, SymmetricUnaryEncoding
from .oracles.walsh import WalshLocalHashing
from .sketches.bloom import BloomFilter
from .sketches.count_min import AppleCMS, AppleHCMS, CountMin, CountSketch
from .sketches.rappor import Rappor

__version__ = "0.1.0"

sys.meta_path.append(MovedModules())

__all__ = [
    "Aggregator",
    "AppleCMS",
    "AppleHCMS",
    "BinaryLocalHashing",
    "Blend",
    "BloomFilter",
    "Bulletin",
    "Client",
    "CountMin",
    "CountSketch",
    "DecodeReports",
    "DirectEncoding",
    "EstimateFrequencies",
    "Estimates",
    "EvolvingClient",
    "EvolvingSpec",
    "FastLocalHashing",
    "FederatedClient",
    "FederatedSpec",
    "FindHeavyHitters",
    "HadamardMechanism",
    "HadamardResponse",
    "HeadList",
    "HeadListQuery",
    "HeavyNodes",
    "HierarchicalHeavyHitters",
    "Hierarchy",
    "HierarchyQuery",
    "InputError",
    "Ledger",
    "Mechanism",
    "OptimisedLocalHashing",
    "OptimisedUnaryEncoding",
    "PrefixExtending",
    "PublishHeadList",
    "Randomise",
    "Rappor",
    "ReadReports",
    "ReadTable",
    "Reports",
    "SequenceFragmentPuzzle",
    "SubsetSelection",
    "SumRounds",
    "SymmetricUnaryEncoding",
    "Tally",
    "TallyFn",
    "TrackStatistic",
    "TreeHistogram",
    "WalshLocalHashing",
    "Windows",
    "WriteEstimates",
    "WriteReports",
    "audit",
    "choose",
    "f1",
    "k_mse",
    "l1",
    "load_spec",
    "mse",
    "ncr",
    "ndcg",
    "ndcg_of_ndcgs",
    "plan",
    "postprocess",
    "precision",
    "recall",
]

if TYPE_CHECKING:
    from .analysis.auditing.audit import audit
    from .analysis.planning.plan import plan
    from .beam import (
        Aggregator,
        Blend,
        DecodeReports,
        EstimateFrequencies,
        FindHeavyHitters,
        HierarchicalHeavyHitters,
        PublishHeadList,
        Randomise,
        ReadReports,
        ReadTable,
        SumRounds,
        TallyFn,
        TrackStatistic,
        WriteEstimates,
        WriteReports,
    )
    from .blender.query import HeadListQuery
    from .federated.client import FederatedClient
    from .federated.spec import FederatedSpec
    from .hierarchies.hierarchy import Hierarchy
    from .hierarchies.query import HierarchyQuery
    from .hierarchies.result import HeavyNodes
    from .storage.ledger import Ledger
else:
    # Any other name that has not been imported is a transform.
    _LAZY = {
        "FederatedClient": ".federated.client",
        "FederatedSpec": ".federated.spec",
        "HeadListQuery": ".blender.query",
        "HeavyNodes": ".hierarchies.result",
        "Hierarchy": ".hierarchies.hierarchy",
        "HierarchyQuery": ".hierarchies.query",
        "Ledger": ".storage.ledger",
        "audit": ".analysis.auditing.audit",
        "plan": ".analysis.planning.plan",
    }

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(_LAZY.get(name, ".beam"), __name__), name)


def __dir__() -> list[str]:
    return __all__

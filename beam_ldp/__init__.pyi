# The public API. `__all__` is made from these imports, and each runs on its name's first use.

from .analysis.auditing.audit import audit as audit
from .analysis.comparing.compare import compare as compare
from .analysis.metrics import (
    f1 as f1,
    k_mse as k_mse,
    l1 as l1,
    mse as mse,
    ncr as ncr,
    ndcg as ndcg,
    ndcg_of_ndcgs as ndcg_of_ndcgs,
    precision as precision,
    recall as recall,
)
from .analysis.planning.plan import plan as plan
from .analysis.postprocessing import postprocess as postprocess
from .beam import (
    Aggregator as Aggregator,
    Blend as Blend,
    DecodeReports as DecodeReports,
    EstimateFrequencies as EstimateFrequencies,
    FindHeavyHitters as FindHeavyHitters,
    HierarchicalHeavyHitters as HierarchicalHeavyHitters,
    PublishHeadList as PublishHeadList,
    Randomise as Randomise,
    ReadReports as ReadReports,
    ReadTable as ReadTable,
    SplitUsers as SplitUsers,
    SumRounds as SumRounds,
    TallyFn as TallyFn,
    ToRows as ToRows,
    TrackStatistic as TrackStatistic,
    WriteEstimates as WriteEstimates,
    WriteReports as WriteReports,
)
from .blender.head_list import HeadList as HeadList
from .blender.query import HeadListQuery as HeadListQuery
from .catalogue import load_spec as load_spec
from .client import Client as Client
from .core.errors import InputError as InputError
from .core.reports import Reports as Reports
from .counting.estimates import Estimates as Estimates
from .counting.mechanism import Mechanism as Mechanism
from .counting.report_files import Rejection as Rejection
from .counting.tally import Tally as Tally
from .counting.windows import Windows as Windows
from .evolving.bulletin import Bulletin as Bulletin
from .evolving.client import EvolvingClient as EvolvingClient
from .evolving.spec import EvolvingSpec as EvolvingSpec
from .federated.client import FederatedClient as FederatedClient
from .federated.spec import FederatedSpec as FederatedSpec
from .heavy_hitters.pem import PrefixExtending as PrefixExtending
from .heavy_hitters.two_part import (
    SequenceFragmentPuzzle as SequenceFragmentPuzzle,
    TreeHistogram as TreeHistogram,
)
from .hierarchies.hierarchy import Hierarchy as Hierarchy
from .hierarchies.query import HierarchyQuery as HierarchyQuery
from .hierarchies.result import HeavyNodes as HeavyNodes
from .metrics_file import load_metrics as load_metrics
from .numbers.distribution import Distribution as Distribution
from .numbers.mean import Mean as Mean
from .numbers.crosstab import CrossTab as CrossTab
from .numbers.value_set import ValueSet as ValueSet
from .oracles.choose import choose as choose
from .oracles.direct import DirectEncoding as DirectEncoding
from .oracles.fast_local_hashing import FastLocalHashing as FastLocalHashing
from .oracles.hadamard_mechanism import HadamardMechanism as HadamardMechanism
from .oracles.hadamard_response import HadamardResponse as HadamardResponse
from .oracles.local_hashing import (
    BinaryLocalHashing as BinaryLocalHashing,
    OptimisedLocalHashing as OptimisedLocalHashing,
)
from .oracles.subset_selection import SubsetSelection as SubsetSelection
from .oracles.unary import (
    OptimisedUnaryEncoding as OptimisedUnaryEncoding,
    SymmetricUnaryEncoding as SymmetricUnaryEncoding,
)
from .oracles.walsh import WalshLocalHashing as WalshLocalHashing
from .sketches.bloom import BloomFilter as BloomFilter
from .sketches.count_min import (
    AppleCMS as AppleCMS,
    AppleHCMS as AppleHCMS,
    CountMin as CountMin,
    CountSketch as CountSketch,
)
from .sketches.rappor import Rappor as Rappor
from .storage.ledger import Ledger as Ledger

__version__: str

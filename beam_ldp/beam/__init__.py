"""CombineFns, transforms, sources and sinks: the library's only Beam imports."""

from .aggregator import Aggregator
from .blender import Blend, PublishHeadList
from .combine import EstimateFrequencies, TallyFn
from .decode import DecodeReports
from .discover import FindHeavyHitters
from .evolving import TrackStatistic
from .federated import SumRounds
from .hierarchies import HierarchicalHeavyHitters
from .randomise import Randomise
from .read import ReadReports
from .read_table import ReadTable
from .write_estimates import WriteEstimates
from .write_reports import WriteReports

__all__ = [
    "Aggregator",
    "Blend",
    "DecodeReports",
    "EstimateFrequencies",
    "FindHeavyHitters",
    "HierarchicalHeavyHitters",
    "PublishHeadList",
    "Randomise",
    "ReadReports",
    "ReadTable",
    "SumRounds",
    "TallyFn",
    "TrackStatistic",
    "WriteEstimates",
    "WriteReports",
]

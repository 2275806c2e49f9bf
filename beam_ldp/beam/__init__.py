"""CombineFns, transforms, sources and sinks: the library's only Beam imports."""

from .combine import EstimateFrequencies, TallyFn
from .decode import DecodeReports
from .discover import FindHeavyHitters
from .evolving import TrackStatistic
from .hierarchies import HierarchicalHeavyHitters
from .randomise import Randomise
from .read import ReadReports
from .write_estimates import WriteEstimates
from .write_reports import WriteReports

__all__ = [
    "DecodeReports",
    "EstimateFrequencies",
    "FindHeavyHitters",
    "HierarchicalHeavyHitters",
    "Randomise",
    "ReadReports",
    "TallyFn",
    "TrackStatistic",
    "WriteEstimates",
    "WriteReports",
]

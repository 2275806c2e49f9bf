"""CombineFns, transforms, sources and sinks: the library's only Beam imports."""

from .combine import EstimateFrequencies, TallyFn
from .decode import DecodeReports
from .discover import FindHeavyHitters
from .randomise import Randomise
from .read import ReadReports
from .write_estimates import WriteEstimates
from .write_reports import WriteReports

__all__ = [
    "DecodeReports",
    "EstimateFrequencies",
    "FindHeavyHitters",
    "Randomise",
    "ReadReports",
    "TallyFn",
    "WriteEstimates",
    "WriteReports",
]

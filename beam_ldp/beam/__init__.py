"""CombineFns, transforms, sources and sinks: the library's only Beam imports."""

from .central.aggregator import Aggregator
from .central.blender import Blend, PublishHeadList
from .central.federated import SumRounds
from .central.hierarchies import HierarchicalHeavyHitters
from .central.split_users import SplitUsers
from .counting.combine import EstimateFrequencies, TallyFn
from .counting.decode import DecodeReports
from .counting.discover import FindHeavyHitters
from .counting.evolving import TrackStatistic
from .counting.randomise import Randomise
from .io.read_reports import ReadReports
from .io.read_table import ReadTable
from .io.to_rows import ToRows
from .io.write_estimates import WriteEstimates
from .io.write_reports import WriteReports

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
    "SplitUsers",
    "SumRounds",
    "TallyFn",
    "ToRows",
    "TrackStatistic",
    "WriteEstimates",
    "WriteReports",
]

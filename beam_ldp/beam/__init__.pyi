from .central.aggregator import Aggregator as Aggregator
from .central.blender import Blend as Blend, PublishHeadList as PublishHeadList
from .central.federated import SumRounds as SumRounds
from .central.hierarchies import HierarchicalHeavyHitters as HierarchicalHeavyHitters
from .central.split_users import SplitUsers as SplitUsers
from .counting.combine import EstimateFrequencies as EstimateFrequencies, TallyFn as TallyFn
from .counting.decode import DecodeReports as DecodeReports
from .counting.discover import FindHeavyHitters as FindHeavyHitters
from .counting.evolving import TrackStatistic as TrackStatistic
from .counting.randomise import Randomise as Randomise
from .io.read_reports import ReadReports as ReadReports
from .io.read_table import ReadTable as ReadTable
from .io.to_rows import ToRows as ToRows
from .io.write_estimates import WriteEstimates as WriteEstimates
from .io.write_reports import WriteReports as WriteReports

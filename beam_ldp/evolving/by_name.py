"""The devices of each method."""

from .devices import Devices, EveryEpoch, OneEpoch, Thresh
from .memoised import Loloha, Memoised

DEVICES: dict[str, type[Devices]] = {
    "thresh": Thresh,
    "per-epoch": EveryEpoch,
    "split": OneEpoch,
    "pooled": OneEpoch,
    "rappor": Memoised,
    "l-osue": Memoised,
    "loloha": Loloha,
}

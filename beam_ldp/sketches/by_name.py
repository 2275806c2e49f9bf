"""Every sketch over an oracle, by name. The heavy-hitter protocols can wrap any of them."""

from .bloom import BloomFilter
from .count_min import AppleCMS, AppleHCMS, CountMin, CountSketch
from .sketch import Sketch

SKETCHES: dict[str, type[Sketch]] = {
    kind.name: kind for kind in (CountMin, CountSketch, BloomFilter, AppleCMS, AppleHCMS)
}

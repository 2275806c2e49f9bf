"""What the private methods share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, ClassVar

from ...core.central.budget import Loss
from ...core.central.noise import Noise
from ..findings import Findings
from ..hierarchy import Hierarchy


class Method(ABC):
    """A deterministic summary of the records, and one noisy look at it.

    Each method's guarantee is (epsilon, delta)-DP when one record is added or removed. It trusts
    the curator and every worker, who see the raw records.

    Attributes:
        height: h, the most nodes that one record can count in.
        size: the method's own parameter, if it has one.
        proviso: what the privacy statement must add for this method.
    """

    name: ClassVar[str]
    size_name: ClassVar[str | None] = None
    proviso: ClassVar[str] = ""
    takes_two_dimensions: ClassVar[bool] = False

    def __init__(
        self, trees: Sequence[Hierarchy], threshold: int, loss: Loss, size: int | None
    ) -> None:
        self.trees, self.threshold, self.loss, self.size = trees, threshold, loss, size
        self.height = math.prod(tree.depth + 1 for tree in trees)

    @property
    @abstractmethod
    def least_threshold(self) -> int: ...

    @property
    @abstractmethod
    def scale(self) -> Fraction | float:
        """Of each draw of noise: the Laplace scale, or the Gaussian sigma."""

    @abstractmethod
    def draw(self, summary: Any, noise: Noise) -> Findings:
        """The only step that is random, and the only one whose result may be shown."""


class ExactMethod(Method):
    """Its summary is a `Lattice` of exact counts, which ignore order and bundling."""

    @property
    def floor(self) -> int:
        """A node with no more records than this is never selected, so the lattice may lack it."""
        return 0

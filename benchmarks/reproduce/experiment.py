"""What an experiment is: sweeps of seeded runs, a figure of them, and verdicts on them."""

from collections.abc import Callable
from typing import NamedTuple

from .figures import Panel
from .runs import Scale, Sweep
from .verdicts import Conclusion


class Experiment(NamedTuple):
    """`panels` and `judge` take the sweeps that `measure` returns, as arguments."""

    measure: Callable[[Scale], list[Sweep]]
    panels: Callable[..., list[Panel]]
    judge: Callable[..., list[Conclusion]] = lambda *sweeps: []

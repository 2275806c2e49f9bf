"""Count things without seeing who did what: local differential privacy on Apache Beam.

The names in `__all__`, which `__init__.pyi` lists, are the public API. Each loads on first use, so
a device that only needs `Client` imports neither Beam nor Arrow.
"""

import sys

import lazy_loader

from .core.moved import MovedModules

__version__ = "0.1.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

sys.meta_path.append(MovedModules())

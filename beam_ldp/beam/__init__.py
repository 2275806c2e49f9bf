"""CombineFns, transforms, sources and sinks: the library's only Beam imports.

`__init__.pyi` lists them. Each loads on first use, so a job imports only its own family.
"""

import lazy_loader

from . import coders  # noqa: F401  It registers our elements with Beam.

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

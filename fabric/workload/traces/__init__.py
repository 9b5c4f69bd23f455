"""Reads a recorded or hand-written workload, whatever its format."""

import lazy_loader

# The readers are imported on first use, so that a run with no trace starts sooner.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

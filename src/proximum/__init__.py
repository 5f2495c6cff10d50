"""The proximity matrix of a tree ensemble as a statistical object."""

import lazy_loader

__version__ = "0.2.1"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

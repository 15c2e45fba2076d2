"""Every figure, by name. A group of figures is one module here with a `FIGURES` list."""

from importlib import import_module
from pkgutil import iter_modules

_GROUPS = [import_module(f"{__name__}.{module.name}") for module in iter_modules(__path__)]
FIGURES = {figure.name: figure for group in _GROUPS for figure in group.FIGURES}

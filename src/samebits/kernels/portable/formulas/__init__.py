"""Every elementwise formula of portable mode. Importing a module of this package adds its formulas to the table."""

import importlib
import pkgutil

from samebits.kernels.portable.expressions import DOUBLE_FORMULAS, FORMULAS

__all__ = ["DOUBLE_FORMULAS", "FORMULAS"]

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

"""Our portable kernels, one module for each family. Importing a module adds its records to `records.RECORDS`."""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

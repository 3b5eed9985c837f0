"""Our portable kernels, one module for each family. Importing a module adds its records to `records.RECORDS`."""

import importlib
import pkgutil

for _module in pkgutil.walk_packages(__path__, f"{__name__}."):
    importlib.import_module(_module.name)

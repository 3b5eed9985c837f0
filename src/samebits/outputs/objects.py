"""Knows which objects hold results, and how to get at them."""

import math
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from enum import Enum
from functools import cache
from itertools import chain
from types import MemberDescriptorType
from typing import Any

from samebits.base.user_line import is_users_file

# The objects of these packages and classes hold only their own workings, but for what `contents_of` finds.
_WORKINGS = (
    *("tensorflow", "keras", "tf_keras", "jax", "jaxlib", "numba", "llvmlite", "samebits", "numpy.random"),
    *("tqdm", "rich", "matplotlib", "seaborn", "loguru", "wandb", "tensorboard", "tensorboardX", "psutil", "joblib"),
    *("torch.utils.tensorboard", "torch.profiler", "torch.autograd", "torch.distributed", "torch._dynamo", "torch._C"),
    *("mlflow", "ray", "dask", "distributed", "filelock", "h5py", "requests", "urllib3", "httpx", "_pytest"),
    "IPython.core.display_functions.DisplayHandle",
    # It keeps the names of the model's arguments in the order of a set.
    "transformers.trainer_utils.RemoveColumnsCollator",
)
# The standard library's objects whose text is their value, and those whose attributes are.
_WRITTEN_AS_TEXT = {"datetime", "decimal", "fractions", "pathlib", "uuid"}
_NAMESPACES = {"SimpleNamespace", "Namespace", "UserDict", "UserList", "UserString", "ChainMap"}
_MOST_CELLS = 2_000_000
_PLAIN = {int, float, str, bytes, bool, type(None)}


def package_of(kind: type) -> str:
    return str(kind.__module__).partition(".")[0]


def is_array(value: object) -> bool:
    """Whether the value is an array of NumPy or of a framework, with its elements in memory."""
    numpy, kind = sys.modules.get("numpy"), type(value)
    if numpy is None or not hasattr(kind, "shape"):
        return False
    if issubclass(kind, numpy.ndarray):
        # A mapped file is an input, or is compared as a file.
        return not issubclass(kind, numpy.memmap)
    from samebits.arrays.lookup import adapter_of
    from samebits.arrays.numpy.adapter import NUMPY

    adapter = adapter_of(value)
    return adapter is not NUMPY and adapter.type_name(value) not in ("resource", "variant")


def is_plain_data(items: list[Any]) -> bool:
    """Whether a list holds only numbers and strings, or lists and tuples of them."""
    for _ in range(3):
        kinds = set(map(type, items))
        if kinds <= _PLAIN:
            return True
        if not kinds <= _PLAIN | {list, tuple}:
            break
        items = list(chain.from_iterable(item for item in items if type(item) in (list, tuple)))
    return False


@cache
def is_users(kind: type) -> bool:
    """Whether all of an object's attributes are the user's, as its class and those above it are."""
    if kind.__name__ in _NAMESPACES and package_of(kind) in sys.stdlib_module_names:
        return True
    return is_defined_by_user(kind) and all(
        is_defined_by_user(base) or base.__module__ in ("builtins", "abc", "typing", "collections", "collections.abc")
        for base in kind.__mro__
    )


@cache
def is_defined_by_user(kind: type) -> bool:
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)
    return kind.__module__ in ("__main__", "__mp_main__") or (isinstance(file, str) and is_users_file(file))


@cache
def has_results(kind: type) -> bool:
    """Whether an object that is not all the user's may hold results."""
    path = f"{kind.__module__}.{kind.__name__}."
    # A loader's iterator holds whichever batches happened to be ready.
    if hasattr(kind, "__next__") or any(path.startswith(f"{name}.") for name in _WORKINGS):
        return False
    return is_defined_by_user(kind) or package_of(kind) not in sys.stdlib_module_names


def may_be_chosen(value: Any) -> bool:
    """Whether an object holds data, so that it matters which of several a name refers to."""
    kind: Any = type(value)
    return issubclass(kind, (dict, list, set)) or is_users(kind) or (has_results(kind) and not issubclass(kind, type))


def class_data_of(kind: type) -> list[tuple[str, object]]:
    """The attributes of a class itself, such as the settings in a `Config`."""
    return [(name, item) for name, item in vars(kind).items() if not name.startswith("_")]


def text_of(value: Any) -> str | None:
    """The text of a value that a library treats as one number, name or date. Any other value has none."""
    kind, numpy = type(value), sys.modules.get("numpy")
    if issubclass(kind, Enum):
        return str(value.name)
    if numpy and issubclass(kind, numpy.generic) and kind is not numpy.void:
        return repr(value.item()) if value.dtype.char in "efd" else str(value)
    if package_of(kind) == "datetime" and kind.__name__ == "timedelta":
        return f"{value.total_seconds()} s"
    is_text = package_of(kind) in _WRITTEN_AS_TEXT and any("__str__" in vars(base) for base in kind.__mro__[:-1])
    is_moment = package_of(kind) == "pandas" and kind.__name__ in ("Timestamp", "Timedelta")
    return str(value) if is_text or is_moment or kind is range else None


def _pandas(value: Any) -> object:
    def plain(column: Any) -> object:
        array = column.to_numpy()
        return array.astype(str) if array.dtype.kind == "M" and len(array) <= 1000 else array

    if hasattr(type(value), "columns"):
        columns = {(number, name): plain(column) for number, (name, column) in enumerate(value.items())}
        return {"index": plain(value.index), "columns": columns}
    if type(value).__name__ == "Series":
        return {"index": plain(value.index), str(value.name or ""): plain(value)}
    return plain(value) if hasattr(type(value), "to_numpy") else ()


def _polars(value: Any) -> object:
    if type(value).__name__ == "DataFrame":
        return {(number, column.name): column for number, column in enumerate(value.get_columns())}
    if type(value).__name__ != "Series":
        return ()
    return value.to_numpy() if value.dtype.is_numeric() and not value.null_count() else value.to_list()


def _arrow(value: Any) -> object:
    # A table that is mapped from a file may be larger than memory.
    if getattr(value, "nbytes", 0) > 1 << 28:
        return ()
    if hasattr(type(value), "column_names"):
        return dict(zip(enumerate(value.column_names), value.columns, strict=True))
    return value.to_pylist() if hasattr(type(value), "to_pylist") else ()


def _networkx(value: Any) -> object:
    if not hasattr(type(value), "adjacency"):
        return ()
    return {"nodes": dict(value.nodes(data=True)), "edges": dict(value.adjacency())}


def _standard(value: Any) -> object:
    if type(value).__name__ in ("StringIO", "BytesIO"):
        return None if value.closed else value.getvalue()
    return value.tobytes() if type(value).__name__ == "array" else None


# By package, what takes the data out of its containers. Their attributes hold caches, or only a pointer.
_CONTENTS: dict[str, Callable[[Any], object]] = {
    "pandas": _pandas,
    "polars": _polars,
    "pyarrow": _arrow,
    "networkx": _networkx,
    "PIL": lambda value: (value.size, value.mode, value.tobytes()) if getattr(value, "_im", None) else (),
    "concurrent": lambda value: getattr(value, "_result", None) if type(value).__name__ == "Future" else None,
    "_io": _standard,
    "array": _standard,
}


def contents_of(value: Any) -> object:
    """What a data frame, a graph, a Keras model or the like holds, as plain containers. None for any other value."""
    if type(value).__name__ in ("dict_keys", "dict_values", "dict_items"):
        return dict(value.mapping)
    for base in type(value).__mro__:
        if contents := _CONTENTS.get(package_of(base)):
            return contents(value)
    if "numpy" not in sys.modules:
        return None
    from samebits.arrays.keras_objects import unwrap_variable, weights_of

    if (inner := unwrap_variable(value)) is not value:
        return inner
    return None if (weights := weights_of(value)) is None else {"weights": weights}


def attributes_of(value: object) -> dict[str, object]:
    """An object's attributes and slots, but for our own notes, without running any of its code."""
    found: dict[str, object] = {}
    with suppress(AttributeError, TypeError):
        found |= object.__getattribute__(value, "__dict__")
    for base in type(value).__mro__:
        if "__slots__" not in vars(base):
            continue
        for name, slot in vars(base).items():
            if isinstance(slot, MemberDescriptorType):
                with suppress(AttributeError):
                    found[name] = slot.__get__(value)
    return {name: item for name, item in found.items() if type(name) is str and not name.startswith("_samebits")}


def compiled_state_of(value: Any) -> dict[str, object] | None:
    """What an object would pickle, if its data is in compiled code as a booster's is. None for any other object."""
    found = attributes_of(value)
    if found and not any(package_of(type(item)) == "ctypes" for item in found.values()):
        return None
    # Whatever cannot be pickled is a handle or a lock.
    with suppress(Exception), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if isinstance(reduced := value.__reduce_ex__(2), tuple):
            state = reduced[2] if len(reduced) > 2 else None
            if isinstance(state, dict):
                return {str(name).lstrip("_"): item for name, item in state.items()}
            return {"state": (reduced[1], state)}
    return None


def as_sorted_rows(value: Any) -> object:
    """The rows of a table or an array, or the items of a list, in an order that does not depend on theirs."""
    kind = type(value)
    is_table = package_of(kind) in ("pandas", "polars", "pyarrow", "numpy", "torch") and hasattr(kind, "__len__")
    if not (is_table or kind in (list, tuple)) or math.prod(getattr(value, "shape", [len(value)])) > _MOST_CELLS:
        return None
    if package_of(kind) == "polars" and hasattr(kind, "hash_rows"):
        return sorted(map(repr, value.iter_rows()))
    if package_of(kind) == "pandas" and hasattr(kind, "itertuples"):
        return sorted(map(repr, value.itertuples(index=False)))
    to_list = next((name for name in ("to_pylist", "to_list", "tolist") if hasattr(kind, name)), None)
    return sorted(map(repr, getattr(value, to_list)() if to_list else value))

"""The causes that a report can name, each with its advice. The modules of `causes/` recognise them."""

from enum import Enum

RUN_DETERMINISTICALLY = "`samebits run` or samebits.enable_determinism(seed)."


class CauseKind(Enum):
    """A reason why two runs differ. docs/causes.md lists the labels, which programs read from the JSON report."""

    def __init__(self, label: str, advice: str, advice_when_fixed: str | None = None) -> None:
        self.label, self.advice = label, advice
        # For a cause that `--fix` usually cures, when it has not.
        self.advice_when_fixed = advice_when_fixed or advice

    UNSEEDED_RNG = (
        "unseeded-rng",
        f"Give the generator a fixed seed before its first use. Or use {RUN_DETERMINISTICALLY}",
        "Give the generator a fixed seed. samebits leaves os.urandom, secrets and uuid4 random.",
    )
    HASH_ORDER = (
        "hash-order",
        "Sort the set, and use hashlib in place of hash(). Or use `samebits run`, which fixes the hash seed.",
    )
    ADDRESS_ORDER = (
        "address-order",
        "Keep the objects in a list or a dict, not a set.",
    )
    FILE_ORDER = (
        "file-order",
        f"Sort the listing. Or use {RUN_DETERMINISTICALLY}",
    )
    COMPLETION_ORDER = (
        "completion-order",
        "Take results in the order of submission, as DataLoader(in_order=True) and Executor.map do.",
    )
    THREAD_RACE = (
        "thread-race",
        "Give each thread its own generator and its own data, and combine their results in a fixed order.",
    )
    CLOCK_OR_PID = (
        "clock-or-pid",
        "Use a fixed seed or a count of steps. If the value is only logged, use samebits.ignore().",
    )
    UNINITIALIZED_MEMORY = (
        "uninitialized-memory",
        "Initialize the memory, with zeros or an nn.init function.",
    )
    RACY_KERNEL = (
        "racy-kernel",
        f"Use {RUN_DETERMINISTICALLY}",
        "samebits has no exact kernel for this op. Try --threads 1, or replace the op.",
    )
    DUPLICATE_INDICES = (
        "duplicate-indices",
        f"Make the indices unique, or accumulate. To let the last write win, use {RUN_DETERMINISTICALLY}",
        "Make the indices unique, or accumulate.",
    )
    THREAD_COUNT = (
        "thread-count",
        "Use one thread count everywhere, with `samebits run --threads N` or torch.set_num_threads(N).",
    )
    WORKER_COUNT = (
        "worker-count",
        "Compute each sample from its index and the epoch alone, and not from the worker or from earlier samples.",
    )
    INSTRUCTION_SET = (
        "instruction-set",
        "Use one kind of CPU, or name the same kernels on each, as ATEN_CPU_CAPABILITY, ONEDNN_MAX_CPU_ISA, MKL_CBWR, "
        "OPENBLAS_CORETYPE and NPY_DISABLE_CPU_FEATURES do. Or compute the value once, into a file.",
    )
    PORTABLE_MODE = (
        "portable-mode",
        "Record both runs with --portable, or neither.",
    )
    NATIVE_ORDER = (
        "native-order",
        "Sort what the call returns, or ask the library to keep the order.",
    )
    LEFTOVER_FILE = (
        "leftover-file",
        "Start each run from the same files, or make the result the same whether or not the file is there.",
    )
    LIBRARY_CALL = (
        "library-call",
        "Look for a seed, a thread count or a deterministic mode among the call's options.",
    )
    UNKNOWN = (
        "unknown",
        "Call samebits.watch(name, value) on what leads to this line, and check again.",
    )

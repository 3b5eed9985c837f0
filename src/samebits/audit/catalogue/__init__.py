"""The catalogue: one record for each op of ours, and for the common dense ones.

In its modules, `a` holds a case's arguments as attributes, and `make` gives seeded inputs.
"""

from samebits.audit.catalogue import dense, images, indexing, losses, portable, segments, shapes, values

CATALOGUE = {op.name: op for part in (indexing, segments, dense, shapes, values, images, losses) for op in part.OPS}
PORTABLE_CATALOGUE = CATALOGUE | {op.name: op for op in portable.OPS}

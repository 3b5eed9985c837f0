"""The exact scatters, reductions and selections.

Each kernel takes a `Backend` and then the op's arguments. It declines a call that is invalid, empty, or of a type
outside the contract. PyTorch's own kernel then runs, and raises its own error.
"""

from functools import partial

from samebits.frameworks.torch.overrides.exact import embeddings, index_puts, scatters, selections, totals
from samebits.frameworks.torch.overrides.override import Override

EXACT = (
    Override("index_add_", scatters.index_add_, refuses_overlap=True),
    Override("index_copy_", scatters.index_copy_, refuses_overlap=True),
    Override("index_reduce_", scatters.index_reduce_, refuses_overlap=True),
    Override("scatter_add_", scatters.scatter_add_, refuses_overlap=True),
    Override("scatter_reduce_.two", scatters.scatter_reduce_, refuses_overlap=True),
    Override("scatter_.src", scatters.scatter_, refuses_overlap=True),
    Override("scatter_.value", scatters.scatter_, refuses_overlap=True),
    Override("scatter_.reduce", scatters.scatter_, refuses_overlap=True),
    Override("scatter_.value_reduce", scatters.scatter_, refuses_overlap=True),
    Override("_index_put_impl_", index_puts.index_put_, move_arguments=index_puts.move_indices),
    Override("put_", index_puts.put_),
    Override("embedding_dense_backward", embeddings.embedding_backward),
    Override("_embedding_bag_dense_backward", embeddings.embedding_bag_backward),
    Override("kthvalue", selections.kthvalue, refuses_overlap=True),
    Override("median.dim", partial(selections.median_along_axis, "median")),
    Override("nanmedian.dim", partial(selections.median_along_axis, "nanmedian")),
    Override("median", partial(selections.median_of_all, "median")),
    Override("nanmedian", partial(selections.median_of_all, "nanmedian")),
    Override("segment_reduce", totals.segment_reduce),
    Override("bincount", totals.bincount),
)

"""The recurrent ops that PyTorch composes. On a GPU it would take fused cells, and multiply step by step."""

from functools import partial

from samebits.frameworks.torch.overrides.portable.devices import host
from samebits.frameworks.torch.overrides.portable.records import Entry, covers

_OPS = "lstm.data gru.data lstm_cell gru_cell rnn_tanh.input rnn_tanh.data rnn_relu.input rnn_relu.data"

for _op in _OPS.split():
    covers(_op, entry=Entry.COMPOSITE)(partial(host.run_composite, _op.partition(".")[0]))

"""The reader of comparisons, which are the neurons of most spiking libraries."""

from spikedet.compiler import sums
from spikedet.compiler.read.call import Call, reads
from spikedet.compiler.read.operand import Operand


@reads("Greater", "GreaterOrEqual")
def threshold(call: Call) -> Operand:
    """With a constant for each channel: a neuron that fires at most once. See [spiking networks](spiking.md)."""
    operand = call.operand()
    excess = sums.as_view(operand.sum, call.name).affine(offset=-operand.per_channel(call.constant(1)))
    return operand.with_sum(sums.threshold(excess, call.name, strict=call.node.op_type == "Greater"))

"""A fingerprint of a circuit, by which figures that were measured on it can be known to be stale."""

import hashlib

from amaranth import Value
from amaranth.hdl import Fragment, _ir, _nir
from amaranth.lib import wiring

from spikedet.hw.ram import RAM_VERILOG


def circuit_digest(component: wiring.Component) -> str:
    """Hash the cells of Amaranth's netlist and how they are connected. This needs no Yosys.

    Names, comments and places in the source do not count. The order in which the logic is described does.
    """
    ports = [Value.cast(value) for _, _, value in component.signature.flatten(component)]
    netlist = _ir.build_netlist(Fragment.get(component, None), ports)
    return hashlib.sha256("\n".join(map(_without_names, netlist.cells)).encode()).hexdigest()[:16]


def _without_names(cell: _nir.Cell) -> str:
    match cell:
        case _nir.Top():
            return repr([*cell.ports_i.values(), *cell.ports_o.values()])
        case _nir.Memory():
            return repr([cell.width, cell.depth, cell.init, cell.attributes])
        case _nir.Instance(type="spikedet_ram"):
            return repr(cell) + RAM_VERILOG[RAM_VERILOG.index("module") :]
    return repr(cell)

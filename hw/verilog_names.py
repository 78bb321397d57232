"""Names for a netlist's signals and ports, as plain Verilog identifiers."""

from amaranth.hdl import _nir

from spikedet.hw.netlist import Bits

# These are SystemVerilog's (IEEE 1800-2017, annex B), which include Verilog's, and three that Icarus adds.
KEYWORDS = """
accept_on alias always always_comb always_ff always_latch and assert assign assume automatic before begin bind bins
binsof bit bool break buf bufif0 bufif1 byte case casex casez cell chandle checker class clocking cmos config const
constraint context continue cover covergroup coverpoint cross deassign default defparam design disable dist do edge
else end endcase endchecker endclass endclocking endconfig endfunction endgenerate endgroup endinterface endmodule
endpackage endprimitive endprogram endproperty endsequence endspecify endtable endtask enum event eventually expect
export extends extern final first_match for force foreach forever fork forkjoin function generate genvar global highz0
highz1 if iff ifnone ignore_bins illegal_bins implements implies import incdir include initial inout input inside
instance int integer interconnect interface intersect join join_any join_none large let liblist library local
localparam logic longint macromodule matches medium modport module nand negedge nettype new nexttime nmos nor
noshowcancelled not notif0 notif1 null or output package packed parameter pmos posedge primitive priority program
property protected pull0 pull1 pulldown pullup pulsestyle_ondetect pulsestyle_onevent pure rand randc randcase
randsequence rcmos real realtime ref reg reject_on release repeat restrict return rnmos rpmos rtran rtranif0 rtranif1
s_always s_eventually s_nexttime s_until s_until_with scalared sequence shortint shortreal showcancelled signed small
soft solve specify specparam static string strong strong0 strong1 struct super supply0 supply1 sync_accept_on
sync_reject_on table tagged task this throughout time timeprecision timeunit tran tranif0 tranif1 tri tri0 tri1 triand
trior trireg type typedef union unique unique0 unsigned until until_with untyped use uwire var vectored virtual void
wait wait_order wand weak weak0 weak1 while wildcard wire with within wone wor wreal xnor xor
"""
TIME_ZERO = "time_zero"
RESERVED = frozenset(KEYWORDS.split())


class Names:
    """The names within one module. `ports` and `instances` are by the netlist's own names."""

    def __init__(self, netlist: _nir.Netlist, module: _nir.Module) -> None:
        self._taken = {TIME_ZERO}
        children = [netlist.modules[index] for index in module.submodules]
        own = _signals(netlist, module)
        of_children: dict[Bits, str] = {}
        for child in children:
            inside = _signals(netlist, child)
            for bits, _ in child.ports.values():
                if bits in inside:
                    of_children.setdefault(bits, f"{child.name[-1]}_{inside[bits].partition('$')[0]}")

        def wanted(bits: Bits, name: str) -> str:
            """Amaranth numbers the signals that share a name. Those of a submodule are better told by that."""
            if name.startswith("port$"):
                return _at_source(netlist, bits)
            return of_children.get(bits, name.partition("$")[0]) if "$" in name else name

        self.ports = {name: self.claim(wanted(bits, name)) for name, (bits, _) in module.ports.items()}
        self.instances = {child.name[-1]: self.claim(child.name[-1]) for child in children}
        on_ports = {bits for bits, _ in module.ports.values()}
        self.signals = {bits: self.claim(wanted(bits, name)) for bits, name in own.items() if bits not in on_ports}
        # Nothing reads these, but a waveform or a proof then finds every signal under its name in the source.
        others = ((netlist.signals[signal], name) for signal, name in module.signal_names.items())
        self.aliases = [
            (bits, self.claim(name))
            for bits, name in others
            if bits in own and "$" not in name and name not in self._taken and name != own[bits]
        ]

    def claim(self, wanted: str) -> str:
        bare = wanted.replace("\\", "").replace(" ", "")
        stem = "".join(letter if letter.isascii() and letter.isalnum() else "_" for letter in bare)
        name = stem = stem if stem.isidentifier() else f"net_{stem}"
        number = 1
        while name in self._taken:
            number += 1
            name = f"{stem}_{number}"
        self._taken.add(name)
        return f"\\{name} " if name in RESERVED else name


def _signals(netlist: _nir.Netlist, module: _nir.Module) -> dict[Bits, str]:
    """Of several signals with the same bits, the first one with a name of its own stands for all."""
    named = sorted(module.signal_names.items(), key=lambda each: "$" in each[1])
    signals: dict[Bits, str] = {}
    for signal, name in named:
        if not (bits := netlist.signals[signal]).is_const and not name.startswith("$"):
            signals.setdefault(bits, name)
    return signals


def _at_source(netlist: _nir.Netlist, bits: Bits) -> str:
    """Name bits that only pass through a module after the signal that holds them where they are made."""
    source = netlist.modules[netlist.cells[bits[0].cell].module_idx]
    holders = (name for signal, name in source.signal_names.items() if bits[0] in netlist.signals[signal])
    return next(holders, "result").partition("$")[0]

"""Verilog-2005 that a reviewer can read, written from Amaranth's netlist.

Amaranth's own back end gives every operator a numbered wire and every `If` a `casez`, and has no way to leave out
initial values or to rename the RAM. Here a result that is read once stands where it is read, and any other is named
after the signal that it serves. A test proves each construct equal to that back end's.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping

from amaranth.hdl import _nir

from spikedet.hw import netlist as nl
from spikedet.hw.netlist import Assignment, Bits, Expression, Statement
from spikedet.hw.verilog_names import TIME_ZERO, Names

NO_INITIAL_VALUES = "SPIKEDET_NO_INITIAL_VALUES"
INPUT, OUTPUT = _nir.ModuleNetFlow.Input, _nir.ModuleNetFlow.Output
LONGEST_INLINE = 80
ARITHMETIC = {"+": "sum", "-": "difference", "*": "product"}
PURPOSES = ARITHMETIC | {"m": "choice", "<<": "shifted", "u>>": "shifted", "s>>": "shifted"}


def write_verilog(netlist: _nir.Netlist, renamed: Mapping[str, str]) -> str:
    """`renamed` gives other names to modules that the design instantiates and does not define."""
    names = [Names(netlist, module) for module in netlist.modules]
    present = [index for index in range(len(names)) if not index or _has_cells(netlist, index)]
    return "\n".join(_ModuleWriter(netlist, index, names, renamed).text() for index in present)


class _ModuleWriter:
    def __init__(self, netlist: _nir.Netlist, index: int, names: list[Names], renamed: Mapping[str, str]) -> None:
        self.netlist, self.module, self.names, self.renamed = netlist, netlist.modules[index], names[index], renamed
        self.children = [(netlist.modules[at], names[at]) for at in self.module.submodules if _has_cells(netlist, at)]
        self.cells = {at: netlist.cells[at] for at in self.module.cells}
        lists = {at: cell for at, cell in self.cells.items() if isinstance(cell, _nir.AssignmentList)}
        self.blocks = {at: nl.statements(netlist, cell) for at, cell in lists.items()}
        self.ports = {self.names.ports[name]: port for name, port in self.module.ports.items() if port[0]}
        self.named = {bits: name for name, (bits, _) in reversed(self.ports.items())} | self.names.signals
        self.homes: dict[_nir.Net, tuple[str, int, int]] = {}  # A net's variable, its bit there, and that one's width.
        self.registers: set[str] = set()
        self.widths: dict[str, int] = {}
        self.body: list[str] = []
        self.initial: list[str] = []
        self.purpose = ""  # This is the name of the signal whose logic is being written.
        self._count_reads()

    def _count_reads(self) -> None:
        """Find how many bits of each cell are used, and in how many places."""
        roots = [bits for bits, flow in self.ports.values() if flow == OUTPUT] + list(self.names.signals)
        roots += [bits for child, _ in self.children for bits, flow in child.ports.values() if flow == INPUT]
        for cell in self.cells.values():
            roots += [cell.data] if isinstance(cell, _nir.FlipFlop) else []
            roots += cell.ports_i.values() if isinstance(cell, _nir.Instance) else []
        self.used: Counter[int] = Counter()
        operands: dict[int, list[Bits]] = {}
        waiting = list(roots)
        while waiting:
            for run, _ in nl.runs(waiting.pop()):
                if run[0].is_cell and (at := run[0].cell) in self.cells and run[-1].bit >= self.used[at]:
                    self.used[at] = run[-1].bit + 1
                    if at in self.blocks:
                        operands[at] = list(nl.reads(self.blocks[at]))
                    elif isinstance(self.cells[at], _nir.Operator | _nir.Part):
                        operands[at] = list(nl.expression(self.cells[at], self.used[at]).operands)
                    waiting += operands.get(at, [])
        everything = roots + [bits for each in operands.values() for bits in each]
        everything = [bits for bits in everything if bits not in self.named] + list(self.named)
        self.readers = Counter(run[0].cell for bits in everything for run, _ in nl.runs(bits) if run[0].is_cell)

    def text(self) -> str:
        for name, (bits, flow) in self.ports.items():
            if flow == INPUT:
                self._declare(bits, name)
        for child, _ in self.children:
            for bits in (bits for bits, flow in child.ports.values() if flow == OUTPUT and bits):
                self._declare(bits, self._name(bits, f"{child.name[-1]}_result"))
        for at, cell in self.cells.items():
            if isinstance(cell, _nir.FlipFlop) and cell.data:
                bits = nl.output_of(at, len(cell.data))
                self.registers.add(self._declare(bits, self._name(bits, "register")))
            elif isinstance(cell, _nir.Instance):
                for port, (start, width) in cell.ports_o.items():
                    bits = nl.output_of(at, width, start)
                    self._declare(bits, self._name(bits, f"{cell.name}_{port}"))
        for at, cell in self.cells.items():
            self._cell(at, cell)
        for child, names in self.children:
            connections = {names.ports[name]: bits for name, (bits, _) in child.ports.items()}
            self._instance(_module_name(child), self.names.instances[child.name[-1]], connections)
        outputs = [(bits, name) for name, (bits, flow) in self.ports.items() if flow == OUTPUT]
        for bits, name in [*outputs, *self.names.signals.items()]:
            self._signal(bits, name)
        for bits, name in self.names.aliases:
            self.widths[name] = len(bits)
            self.body.append(f"assign {name} = {self._value(bits)};")
        return "\n".join([*self._heading(), *_indented([*self._declarations(), *self.body]), "endmodule\n"])

    def _heading(self) -> list[str]:
        ports = [
            f"  {flow.value} {self._kind(name)} {_range(len(bits))}{name}" for name, (bits, flow) in self.ports.items()
        ]
        return [f"module {_module_name(self.module)}(", ",\n".join(ports), ");"]

    def _declarations(self) -> Iterator[str]:
        inner = {name: width for name, width in self.widths.items() if name not in self.ports}
        yield from (f"{self._kind(name)} {_range(width)}{name};" for name, width in inner.items())
        if TIME_ZERO in self.registers:
            yield f"initial {TIME_ZERO} <= 1'b0; // This change has each `always @*` run once as a simulation starts."
        if self.initial:
            yield from [f"`ifndef {NO_INITIAL_VALUES}", "initial begin", *_indented(self.initial), "end", "`endif"]

    def _kind(self, name: str) -> str:
        return "reg" if name in self.registers else "wire"

    def _name(self, bits: Bits, otherwise: str) -> str:
        return self.named.get(bits) or self.names.claim(otherwise)

    def _declare(self, bits: Bits, name: str) -> str:
        self.widths[name] = len(bits)
        self.homes |= {net: (name, bit, len(bits)) for bit, net in enumerate(bits)}
        return name

    def _signal(self, bits: Bits, name: str) -> None:
        """Drive a named signal, unless it has become a cell's own variable."""
        self.purpose = name
        if name not in self.widths and (value := self._joined(bits, inline=True, alone=True)) != name:
            self.widths[name] = len(bits)
            self.body.append(f"assign {name} = {value};")

    def _cell(self, at: int, cell: _nir.Cell) -> None:
        match cell:
            case _nir.FlipFlop(data=data) if data and cell.arst.is_const:
                own = nl.output_of(at, len(data))
                self.purpose = name = self.homes[own[0]][0]
                block: list[Statement] = [Assignment(0, data)]
                source = data[0].cell if data[0].is_cell else 0
                private = source in self.blocks and self.readers[source] == 1 and data not in self.named
                if private and data == nl.output_of(source, len(self.cells[source].default)):
                    block = [each for at, each in enumerate(self.blocks[source]) if at or each != Assignment(0, own)]
                self.initial.append(f"{name} = {_constant(Bits.from_const(cell.init, len(data)))};")
                event = f"always @({cell.clk_edge}edge {self._value(Bits(cell.clk))})"
                self.body += _under(event, self._statements(block, name, "<="))
            case _nir.Instance():
                outputs = {port: nl.output_of(at, width, start) for port, (start, width) in cell.ports_o.items()}
                values = ", ".join(f".{key}({int(value)})" for key, value in cell.parameters.items())
                kind = self.renamed.get(cell.type, cell.type) + (f" #({values})" if values else "")
                self._instance(kind, self.names.claim(cell.name), cell.ports_i | outputs)
            case _nir.Operator() | _nir.Part() | _nir.AssignmentList() | _nir.Matches() | _nir.PriorityMatch():
                pass  # These are written when they are read.
            case _nir.Top() | _nir.FlipFlop(data=()):
                pass
            case _:
                raise NotImplementedError(
                    f"No Verilog is written for the cell at {cell.src_loc}. Use `Ram` for arrays."
                )

    def _instance(self, kind: str, name: str, connections: Mapping[str, Bits]) -> None:
        wires = []
        for port, bits in connections.items():
            self.purpose = f"{name}_{port}"
            wires += [f"  .{port}({self._value(bits)})"] if bits else []
        self.body += [f"{kind} {name} (", *(f"{wire}," for wire in wires[:-1]), *wires[-1:], ");"]

    def _statements(self, block: list[Statement], target: str, sign: str) -> list[list[str]]:
        """Return the lines of each statement."""
        written = []
        for each in block:
            if isinstance(each, Assignment):
                place = _select(target, each.start, len(each.value), self.widths[target])
                written += [[f"{place} {sign} {self._value(each.value, alone=True)};"]] if each.value else []
                continue
            count, lines = max(each.branches) + 1, []
            bodies = [self._statements(each.branches.get(at, []), target, sign) for at in range(count)]
            if conditions := each.conditions():
                for at, (condition, body) in enumerate(zip(conditions, bodies, strict=True)):
                    test = f"if ({self._value(condition)})" if condition else ""
                    lines += _under(f"{'else ' * bool(at)}{test}".strip(), body)
                    if not condition:
                        break
            else:
                listed = [pattern for patterns in each.patterns[:count] for pattern in patterns or ["-"]]
                exclusive = len(set(listed)) == len(listed) and "-" not in "".join(listed)
                for patterns, body in zip(each.patterns, bodies, strict=False):
                    if patterns != () and (body or not exclusive):
                        lines += _under(f"{', '.join(map(_pattern, patterns or ())) or 'default'}:", body)
                    if patterns is None:
                        break
                else:
                    lines.append("default: ;")
                lines = [f"casez ({self._value(each.test)})", *_indented(lines), "endcase"]
            written.append(lines)
        return written

    def _value(self, bits: Bits, *, alone: bool = False, operand: bool = False, inline: bool = True) -> str:
        """`alone` is the whole right side of an assignment, which gives arithmetic its width."""
        if name := self.named.get(bits):
            purpose = self.purpose
            self._signal(bits, name)
            self.purpose = purpose
            return name
        return self._joined(bits, inline=inline, alone=alone, operand=operand)

    def _joined(self, bits: Bits, *, inline: bool, alone: bool, operand: bool = False) -> str:
        runs, parts = list(nl.runs(bits)), []
        only = len(runs) == 1 and runs[0][1] == 1
        for run, repeats in runs:
            if run.is_const:
                texts = [_constant(run)]
            elif run[0] not in self.homes and (text := self._logic(run, inline, alone and only)):
                texts = [f"({text})" if operand and only and not text.startswith("$unsigned(") else text]
            else:
                texts = list(self._pieces(run))
            parts += texts if repeats == 1 else [f"{{{repeats}{{{texts[0]}}}}}"]
        return "1'h0" if not parts else parts[0] if len(parts) == 1 else f"{{{', '.join(reversed(parts))}}}"

    def _pieces(self, run: Bits) -> Iterator[str]:
        while run:
            name, bit, width = self.homes[run[0]]
            count = min(len(run), width - bit)
            yield _select(name, bit, count, width)
            run = run[count:]

    def _logic(self, run: Bits, inline: bool, alone: bool) -> str | None:
        """Return the expression that gives these bits, or else write their cell with a variable of its own."""
        at, purpose = run[0].cell, self.purpose
        cell = self.cells[at]
        formula = None if at in self.blocks else nl.expression(cell, self.used[at])
        bits = nl.output_of(at, formula.width if formula else len(cell.default))
        name = self.named.get(bits)
        self.purpose = name or purpose
        if not formula:
            self.registers |= {name := self._declare(bits, name or self.names.claim(f"{purpose}_value")), TIME_ZERO}
            self.widths[TIME_ZERO] = 1
            waking = [[f"if ({TIME_ZERO}) ;"]]
            self.body += _under("always @*", waking + self._statements(self.blocks[at], name, "="))
        else:
            text = self._expression(formula)
            fits = alone or (formula.operator not in ARITHMETIC and len(text) <= LONGEST_INLINE)
            # A test against a constant reads better where it is used, and synthesis builds it once all the same.
            repeatable = formula.operator in ("==", "!=") and formula.operands[1].is_const
            repeatable = repeatable and all(net.is_const or net in self.homes for net in formula.operands[0])
            if inline and fits and not name and run == bits and (self.readers[at] == 1 or repeatable):
                return text
            role = PURPOSES.get(formula.operator, "condition" if len(bits) == 1 else "bits")
            self.body.append(f"assign {self._declare(bits, name or self.names.claim(f'{purpose}_{role}'))} = {text};")
        self.purpose = purpose
        return None

    def _expression(self, formula: Expression) -> str:
        """Operands have one width, but for those of arithmetic, which must therefore hold no expression to widen."""
        operator, inline = formula.operator, formula.operator not in ARITHMETIC
        texts = [self._value(bits, operand=True, inline=inline) for bits in formula.operands]
        if operator == "m":
            return "{} ? {} : {}".format(*texts)
        if operator == "s>>":
            return "$unsigned($signed({}) >>> {})".format(*texts)
        if operator[1:] in ("//", "%"):
            raise NotImplementedError("No Verilog is written for a division.")
        if len(texts) == 2:
            texts = [text[1:-1] if text.startswith("(~") and text[2:-1].isidentifier() else text for text in texts]
        if formula.signed or operator.startswith("s"):
            texts = [f"$signed({text})" for text in texts]
        if not formula.operands[0] and operator == "r&":
            return "1'h1"
        symbol = "|" if operator == "b" else operator.lstrip("usr")
        return f" {symbol} ".join(texts) if len(texts) == 2 else symbol + texts[0]


def _has_cells(netlist: _nir.Netlist, index: int) -> bool:
    module = netlist.modules[index]
    return bool(module.cells) or any(_has_cells(netlist, child) for child in module.submodules)


def _module_name(module: _nir.Module) -> str:
    return module.name[0] if module.parent is None else f"\\{'.'.join(module.name)} "


def _range(width: int) -> str:
    return f"[{width - 1}:0] " if width > 1 else ""


def _select(name: str, start: int, count: int, width: int) -> str:
    return name if count == width else f"{name}[{start}]" if count == 1 else f"{name}[{start + count - 1}:{start}]"


def _constant(bits: Bits) -> str:
    return f"{len(bits)}'h{sum(int(net) << bit for bit, net in enumerate(bits)):x}"


def _pattern(pattern: str) -> str:
    if "-" in pattern:
        return f"{len(pattern)}'b{pattern.replace('-', '?')}"
    return f"{len(pattern) or 1}'d{int(pattern or '0', 2)}"


def _indented(lines: list[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def _under(head: str, statements: list[list[str]]) -> list[str]:
    """A lone `if` is wrapped too, so that no `else` can attach to it."""
    lines = [line for statement in statements for line in statement]
    if len(lines) > 1 or (lines and lines[0].startswith("if ") and not head.startswith("always")):
        return [f"{head} begin".strip(), *_indented(lines), "end"]
    return [f"{head} {lines[0] if lines else ';'}".strip()]

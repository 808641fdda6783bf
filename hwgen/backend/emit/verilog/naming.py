"""Which nodes become signals, and what those are called. The rest is folded into expressions."""

import re
from collections import defaultdict
from dataclasses import replace
from functools import lru_cache

from hwgen.backend.emit.verilog.netlist import (
    CHOICES,
    ORDERINGS,
    SOURCES,
    Bits,
    Label,
    Netlist,
    Node,
    runs,
)
from hwgen.graph.names import NameManager

_MOST_OPERANDS = 24
_MOST_OPERANDS_REPEATED = 3
_NOUNS = {
    **{"+": "sum", "-": "difference", "*": "product", "neg": "negated", "~": "inverted"},
    **{"&": "both", "|": "either", "^": "differs", "all": "all", "any": "any", "parity": "parity"},
    **{"==": "equal", "!=": "unequal", "word": "word", "read": "word", "register": "held"},
    **dict.fromkeys(("<<", ">>", ">>>"), "shifted"),
    **dict(zip(ORDERINGS, ("below", "at_most", "above", "at_least"), strict=True)),
    **{"?": "choice", "if": "otherwise", "case": "otherwise"},
}
# Of Verilog and SystemVerilog, since tools read these files as either.
_KEYWORDS = frozenset(
    """accept_on alias always always_comb always_ff always_latch and assert assign assume automatic
    before begin bind bins binsof bit bool break buf bufif0 bufif1 byte case casex casez cell
    chandle checker class clocking cmos config const constraint context continue cover covergroup
    coverpoint cross deassign default defparam design disable dist do edge else end endcase
    endchecker endclass endclocking endconfig endfunction endgenerate endgroup endinterface
    endmodule endpackage endprimitive endprogram endproperty endsequence endspecify endtable endtask
    enum event eventually expect export extends extern final first_match for force foreach forever
    fork forkjoin function generate genvar global highz0 highz1 if iff ifnone ignore_bins
    illegal_bins implements implies import incdir include initial inout input inside instance int
    integer interconnect interface intersect join join_any join_none large let liblist library local
    localparam logic longint macromodule mailbox matches medium modport module nand negedge nettype
    new nexttime nmos nor noshowcancelled not notif0 notif1 null or output package packed parameter
    pmos posedge primitive priority process program property protected pull0 pull1 pulldown pullup
    pulsestyle_ondetect pulsestyle_onevent pure rand randc randcase randsequence rcmos real realtime
    ref reg reject_on release repeat restrict return rnmos rpmos rtran rtranif0 rtranif1 s_always
    s_eventually s_nexttime s_until s_until_with scalared semaphore sequence shortint shortreal
    showcancelled signed small soft solve specify specparam static string strong strong0 strong1
    struct super supply0 supply1 sync_accept_on sync_reject_on table tagged task this throughout
    time timeprecision timeunit tran tranif0 tranif1 tri tri0 tri1 triand trior trireg type typedef
    union unique unique0 unsigned until until_with untyped use uwire var vectored virtual void wait
    wait_order wand weak weak0 weak1 while wildcard wire with within wor wreal xnor xor""".split()  # noqa: SIM905
)


@lru_cache(maxsize=4096)
def legal(name: str) -> str:
    """Without the number by which Amaranth tells equal names apart, and never a keyword."""
    word = re.sub(r"\W+", "_", re.sub(r"\$\d+", "", name), flags=re.A).strip("_")
    return f"{word}_" if word in _KEYWORDS else word if word[:1].isalpha() else f"s{word}"


class Names:
    """`signals` has each node that is declared. `scope` has the memories and the instances.

    `fields` has the parts of a signal that are read and have a name in the source.
    """

    def __init__(self, netlist: Netlist) -> None:
        self._netlist, self.drivers = netlist, netlist.drivers()
        self._taken = NameManager(legal(port).rstrip("_") for port in netlist.ports)
        self.scope = {
            name: self.claim(name)
            for name in [*(instance.name for instance in netlist.instances), *netlist.memories]
        }
        self._uses: dict[Node, list[tuple[Bits, Node | str]]] = defaultdict(list)
        readers: list[tuple[Node | str, Bits]] = [*netlist.ends()]
        for reader, bits in readers + [(n, bits) for n in netlist.nodes for bits in n.inputs]:
            for run, _ in runs(bits, self.drivers):
                if run[0] > 1:
                    self._uses[self.drivers[run[0]]].append((run, reader))

        self._labels = labels = self._best_labels()
        self._sizes: dict[Node, int] = {}
        self._declared = {node for node in netlist.nodes if self._stands(node, labels.get(node))}
        for node in netlist.nodes:
            self._size(node)
        self.signals: dict[Node, Label] = {}
        # Names from the source go first, so that they stay as they are.
        for node in netlist.nodes:
            if node in self._declared and (label := labels.get(node)):
                name = legal(label.name) if self.is_port(label) else self.claim(label.name)
                self.signals[node] = replace(label, name=name, bits=node.output)
        self.fields: dict[Node, dict[Bits, Label]] = defaultdict(dict)
        read = {run for uses in self._uses.values() for run, _ in uses}
        for label in netlist.labels:
            is_named = "__" not in label.name or label.name.endswith("]") or "." in label.name
            if is_named and label.bits in read and not self.is_port(label):
                node = self.drivers[label.bits[0]]
                if label.bits != node.output and label.bits not in self.fields[node]:
                    self.fields[node][label.bits] = replace(label, name=self.claim(label.name))
        for node in netlist.nodes:
            if node in self._declared and node not in self.signals:
                name = self.claim(self._made_up(node))
                self.signals[node] = Label(name, node.output, node.signed and len(node.output) > 1)

    def claim(self, name: str) -> str:
        return legal(self._taken.claim(legal(name).rstrip("_")))

    def is_port(self, label: Label) -> bool:
        return self._netlist.ports.get(label.name) is label

    def _best_labels(self) -> dict[Node, Label]:
        """The best name among those that the source has for all of a node."""
        found: dict[Node, list[Label]] = defaultdict(list)
        for label in self._netlist.labels:
            node = self.drivers.get(label.bits[0])
            if node is None or label.bits[: len(node.output)] != node.output:
                continue
            # Bits that were cut off, or that extend the value, do not make it another signal.
            rest = label.bits[len(node.output) :]
            same = all(net == node.output[-1] or net not in self.drivers for net in rest)
            if not rest or (same and node.kind not in SOURCES and not self.is_port(label)):
                found[node].append(label)

        def rank(node: Node, label: Label) -> tuple[bool, ...]:
            if node.kind == "input":
                return (self.is_port(label) and label.name == node.of,)
            port, own = self.is_port(label), "__" not in label.name
            return own and not port, port, label.name == node.of, label.name.startswith(node.of)

        best = {node: max(found[node], key=lambda label: rank(node, label)) for node in found}
        for node, label in list(best.items()):
            if node.kind == "read" and "__" in label.name and not self.is_port(label):
                del best[node]  # the memory's name says more than its port's
        return best

    def _stands(self, node: Node, label: Label | None) -> bool:
        """Whether it must be a signal. A part's or a memory's port has `__`, and need not be."""
        if node.kind == "case":
            return not self._is_statement(node)
        if node.kind in (*SOURCES, "word") or (
            label and (self.is_port(label) or "__" not in label.name)
        ):
            return True
        uses = self._uses[node]
        if any(run != node.output for run, _ in uses) or (len(uses) > 1 and len(node.output) > 1):
            return True
        # Tools find a DSP block most surely in a product that is all of an assignment.
        reader = uses[0][1]
        assigned = isinstance(reader, Node) and reader.kind in ("register", "if")
        return node.kind == "*" and not assigned

    def _is_statement(self, node: Node) -> bool:
        """Whether a choice only leads to a register, in whose block it can then stand."""
        (run, reader), *others = self._uses[node]
        if others or run != node.output or isinstance(reader, str):
            return False
        if reader.kind in ("if", "case") and run in reader.inputs[1:]:
            return reader not in self._labels and self._is_statement(reader)
        return reader.kind == "register"

    def _size(self, node: Node) -> int:
        """The operands that it adds to an expression. With too many, it becomes a signal."""
        if node in self._declared:
            return 1
        if node not in self._sizes:
            self._sizes[node] = size = sum(
                self._size(self.drivers[run[0]])
                for bits in node.inputs
                for run, _ in runs(bits, self.drivers)
                if run[0] > 1
            )
            repeated = len(self._uses[node]) > 1
            if (repeated and (size > _MOST_OPERANDS_REPEATED or node.kind in CHOICES)) or (
                size > _MOST_OPERANDS and node.kind not in ("if", "case")
            ):
                self._declared.add(node)
        return 1 if node in self._declared else self._sizes[node]

    def _fed_by(self, node: Node) -> str:
        """The nearest named signal that the node leads to."""
        reader: Node | str = node
        seen = set()
        while isinstance(reader, Node) and reader not in self.signals:
            if reader.of or reader in seen or not self._uses[reader]:
                return reader.of or "state"
            seen.add(reader)
            reader = self._uses[reader][0][1]
        return reader if isinstance(reader, str) else self.signals[reader].name

    def _made_up(self, node: Node) -> str:
        if node.kind == "result":
            return node.of
        readers = [reader for _, reader in self._uses[node] if isinstance(reader, Node)]
        selects = any(r.kind in CHOICES and r.inputs[0] == node.output for r in readers)
        return f"{node.of or self._fed_by(node)}_{'condition' if selects else _NOUNS[node.kind]}"

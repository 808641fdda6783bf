"""Models of what is outside a component. Each cycle they `drive`, and then `sample`."""

from collections import deque

from tests.gateware.case import Partly


class Stream:
    def __init__(self, dut, name, random):
        self.name, self.random = name, random
        self.valid, self.ready, self.payload = (
            dut[f"{name}_{wire}"] for wire in ("valid", "ready", "payload")
        )
        self.begin([], 0)

    def begin(self, beats, pauses):
        """`pauses` is the chance of a pause in each cycle."""
        self.pending, self.pauses = deque(beats), pauses
        self.moved_at, self.held = [], None


class Source(Stream):
    """Offers its beats with gaps, and garbage between them."""

    def drive(self):
        if self.held is not None:
            return
        if self.pending and self.random.random() >= self.pauses:
            self.held = self.pending[0]
        self.valid.value = self.held is not None
        garbage = self.random.getrandbits(len(self.payload))
        self.payload.value = garbage if self.held is None else self.held

    def sample(self, cycle):
        if self.held is not None and self.ready.value:
            self.pending.popleft()
            self.moved_at.append(cycle)
            self.held = None


class Sink(Stream):
    """Stalls at random, and checks each beat and the stream's rules."""

    waits_for_valid = False

    def drive(self):
        willing = self.held is not None or not self.waits_for_valid
        self.taking = willing and self.random.random() >= self.pauses
        self.ready.value = self.taking

    def sample(self, cycle):
        offered = int(self.payload.value) if self.valid.value else None
        if self.held is not None:
            assert offered == self.held, f"{self._beat} changed while it was stalled"
        elif offered is not None:
            assert self.pending, f"{self._beat} is one too many"
            wanted, seen = self.pending[0], offered
            if isinstance(wanted, Partly):
                wanted, seen = wanted.value, offered % 2**wanted.bits
            assert seen == wanted, f"{self._beat} is {seen:#x} and should be {wanted:#x}"
        self.held = None if self.taking else offered
        if offered is not None and self.taking:
            self.pending.popleft()
            self.moved_at.append(cycle)

    @property
    def _beat(self):
        return f"beat {len(self.moved_at)} of {self.name}"


class Rom:
    """Gives the word at the address of two cycles before."""

    def __init__(self, dut, name, words):
        self.addr, self.data, self.words = dut[f"{name}_addr"], dut[f"{name}_data"], words
        self.addresses = deque([0, 0], maxlen=2)

    def drive(self):
        self.data.value = self.words[self.addresses[0]]

    def sample(self, cycle):
        self.addresses.append(int(self.addr.value))

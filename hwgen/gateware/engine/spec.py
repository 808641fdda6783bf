"""The sizes of an engine, and the form of the image that it reads.

An image is 64-bit words. The first holds their number, and records follow. A record is an
instruction and a check word. One that computes goes on with its tables if it has any, the
constants of its channels, its rows of weights, and a second check word. One for the vector unit
goes on with its data and a second check word.

Where a record's weights are `coded`, its rows hold short codes. If those come in blocks, a shift
for each lane goes before every so many rows.

A check word equals the running sum before it. The sum starts from the engine's identity, and for
each word it is rotated left before the word is added.

The records of a loop are its body. The one before the body and the last one in it have
`bounds_body`, after which the sum starts afresh. That last one says how often the body `repeats`.

A narrow engine reads each 64 bits as four words, lowest first, and all of the above is in those.
Its checks are two words, which hold all bits of the sum, and as many more as fill 64 bits.
"""

import hashlib
from dataclasses import dataclass, field, fields
from enum import IntEnum

from amaranth import Shape, signed
from amaranth.lib.data import ArrayLayout, StructLayout

from hwgen.gateware.arrays.coded import WeightCode
from hwgen.gateware.axis import Framing
from hwgen.gateware.engine.vector_spec import Pace, VectorSpec
from hwgen.gateware.minifloat import Encoding, ValueCode

WORD_BITS, NARROW_WORD_BITS = 64, 16
BURST_WORDS = 16
TABLE_INDEX_BITS, TABLE_ENTRY_BITS = 8, 32
SHIFT_BITS = 6
LONGEST_SCALE_RUN = 64
POINT = 31
"""Every product is shifted by so many bits, and then by its channel's `shift`."""

LOOPS = ("row", "column", "kernel_row", "kernel_column", "channel")
"""Outermost first. The last three make up one window."""

TRANSFER = StructLayout({"packs": 1, "flips": 1, "extends": 1, "ends_frame": 1})
"""What the `fill` of an instruction that receives or sends holds. Activations are signed, so it
`flips` the top bit of values that need it, and `extends` the sign of narrower ones."""

_IMAGE_FORMAT = 3


class Action(IntEnum):
    RECEIVE = 0
    SEND = 1
    CONVOLVE = 2
    DEPTHWISE = 3
    MAXIMUM = 4
    LOOKUP = 5
    """The sum of two tables' entries, at the two values of a window."""
    VECTOR = 6
    """Data for the vector unit. `fill` has its space, and `channel_count` its words less 1."""
    WEIGH = 7
    """Words of the activations become the weights of the next instruction, which `borrows` them."""


class Rule(IntEnum):
    """How a channel's product is rounded."""

    FLOOR = 0
    HALF_UP = 1
    HALF_AWAY = 2
    HALF_EVEN = 3
    TWICE = 4
    """Half up by 31 bits, and then half away from zero. The shift is more than 31."""


def word_delay(*, banked: bool) -> int:
    """The cycles from a step until its word of activations is there."""
    return 5 if banked else 3


def words_of(bits: int) -> int:
    return -(-bits // WORD_BITS)


@dataclass(frozen=True, kw_only=True)
class PortSpec:
    """A beat has `lanes` numbers of `lane_bits`. Video has `lines` of `line` numbers."""

    lanes: int = 1
    lane_bits: int = 8
    framing: Framing = "frame"
    line: int = 0
    lines: int = 0


@dataclass(frozen=True, kw_only=True)
class Minifloat:
    """Its whole numbers have `number_bits` with their sign, and are rounded from `fine_bits`."""

    mantissa_bits: int
    guard_bits: int
    number_bits: int

    @property
    def fine_bits(self) -> int:
        return self.number_bits + self.guard_bits


@dataclass(frozen=True, kw_only=True)
class EngineSpec:
    """All that shapes the hardware. Any program that stays within it runs.

    The array works on `lanes` output channels and `fan_in` inputs of each, and `scalers` results
    are rescaled per cycle. All three are powers of two, and `lanes` is the largest. A word of the
    activations holds `lanes` channels of one position. Two instructions in a row share the
    `weight_rows`. `depthwise`, `maximum`, `lookup` and `ties` say which units exist. With `seams`,
    the map that an instruction reads may lie in two pieces. With `state`, it knows the first frame
    of a stream, in which an instruction that `forgets` reads only padding. If it `splits` sums, one
    that `continues` leaves its single window open for the next. If it `wraps`, an instruction can
    keep the low bits of its results, and so store wide sums limb by limb. If it `weighs`, it can
    multiply two tensors.

    A `paired` array does two products per multiplier. A scaler takes `passes` cycles for a result,
    and multiplies in logic unless it has `scaler_blocks`, which are DSP blocks and for one pass.
    Multipliers lie from -2 ** (`multiplier_bits` - 2) to 2 ** (`multiplier_bits` - 1). The loader
    takes `word_bits` of the image at a time. Activations may lie in a memory with a `single_port`,
    or in a `banked` one, which is so large that its wires need registers of their own.
    A narrow loader rests after each word, for a shorter path, unless it has `quick_loading`.
    With `turn_bits`, it counts the turns of a loop, and keeps a body of up to `body_words`.
    """

    lanes: int
    fan_in: int
    scalers: int
    value_bits: int
    weight_bits: int
    sum_bits: int
    multiplier_bits: int
    count_bits: int
    position_bits: int
    activation_words: int
    weight_rows: int
    depthwise: bool
    maximum: bool
    lookup: bool
    ties: bool
    dsp_bits: tuple[int, int]
    inlets: tuple[PortSpec, ...] = ()
    outlets: tuple[PortSpec, ...] = ()
    vector: VectorSpec | None = None
    state: bool = False
    wraps: bool = False
    weighs: bool = False
    seams: bool = False
    paired: bool = False
    passes: int = 1
    scaler_blocks: bool = True
    word_bits: int = WORD_BITS
    single_port: bool = False
    banked: bool = False
    splits: bool = False
    quick_loading: bool = False
    turn_bits: int = field(default=0, repr=False)
    body_words: int = field(default=0, repr=False)

    @property
    def narrow(self) -> bool:
        """Whether it gives up speed of loading, and registers after its memories, for area."""
        return self.word_bits < WORD_BITS

    @property
    def word_delay(self) -> int:
        return word_delay(banked=self.banked)

    @property
    def vector_pace(self) -> Pace:
        return Pace(self.vector.beats if self.vector else 1, self.word_delay)

    @property
    def checksum_bits(self) -> int:
        return 2 * self.word_bits - 1 if self.narrow else WORD_BITS

    @property
    def checksum_rotation(self) -> int:
        return self.word_bits - 1 if self.narrow else 1

    def words_of(self, bits: int) -> int:
        return -(-bits // self.word_bits)

    @property
    def identity(self) -> int:
        """Tells an image for this engine from one for any other."""
        loops = f" {self.turn_bits} {self.body_words}" * bool(self.turn_bits)
        digest = hashlib.sha256(f"{_IMAGE_FORMAT} {self!r}{loops}".encode()).digest()
        return int.from_bytes(digest) % (1 << self.checksum_bits) | 1

    @property
    def value(self) -> Shape:
        return signed(self.value_bits)

    @property
    def word(self) -> ArrayLayout:
        return ArrayLayout(self.value, self.lanes)

    @property
    def slice_bits(self) -> int:
        """The array reads a word in slices of `fan_in` values, which the low address bits count."""
        return (self.lanes // self.fan_in - 1).bit_length()

    @property
    def address_bits(self) -> int:
        return max(1, (self.activation_words - 1).bit_length())

    @property
    def row_bits(self) -> int:
        return max(1, (self.weight_rows - 1).bit_length())

    @property
    def row(self) -> ArrayLayout:
        """The weights of one cycle: those of every lane for the first input, then the next."""
        return ArrayLayout(signed(self.weight_bits), self.fan_in * self.lanes)

    @property
    def code(self) -> WeightCode | None:
        """The short codes that the loader can turn into weights."""
        return None

    @property
    def minifloat(self) -> "Minifloat | None":
        """The format of activations that the array can decode, and the scalers round to."""
        return None

    @property
    def operand(self) -> Shape:
        """That of a value at the multipliers."""
        return signed(max(self.value_bits, self.minifloat.number_bits if self.minifloat else 0))

    @property
    def level(self) -> Shape:
        """That of a rescaled value, before it is rounded to a minifloat."""
        return signed(max(self.value_bits, self.minifloat.fine_bits if self.minifloat else 0))

    @property
    def value_code(self) -> ValueCode | None:
        if not (found := self.minifloat):
            return None
        return ValueCode(found.mantissa_bits, self.value, signed(found.number_bits))

    @property
    def encoding(self) -> Encoding | None:
        if not (found := self.minifloat):
            return None
        return Encoding(found.mantissa_bits, found.guard_bits, self.level, self.value)

    @property
    def without_decoder(self) -> "EngineSpec":
        return EngineSpec(**{field.name: getattr(self, field.name) for field in fields(EngineSpec)})

    @property
    def coded_words(self) -> tuple[int, int]:
        """Those of a row of short codes, and of the lanes' shifts."""
        bits, scale_bits = (self.code.bits, self.code.scale_bits) if self.code else (0, 0)
        return self.words_of(self.fan_in * self.lanes * bits), self.words_of(
            self.lanes * scale_bits
        )

    @property
    def short_row_words(self) -> int:
        """All actions but a convolution use only the weights of the first input."""
        return self.words_of(self.lanes * self.weight_bits)

    @property
    def beats(self) -> int:
        """The cycles in which a word of sums goes through the scalers."""
        return self.lanes // self.scalers * self.passes

    @property
    def beat_bits(self) -> int:
        return max(1, (self.beats - 1).bit_length())

    @property
    def piece_bits(self) -> int:
        """Of a multiplier, in one pass: a signed number for DSP blocks, or else radix-4 digits."""
        if self.scaler_blocks:
            return self.multiplier_bits + 1
        return 2 * -(-self.multiplier_bits // (2 * self.passes))

    @property
    def scaled_bits(self) -> int:
        """Of a product, from one bit below its point. No channel's shift is greater."""
        return self.sum_bits + self.multiplier_bits - (POINT - 1)

    @property
    def shift_bits(self) -> int:
        return self.scaled_bits.bit_length()

    @property
    def channel(self) -> StructLayout:
        """Its constants, besides the multiplier."""
        rule = Shape.cast(Rule).width
        return StructLayout({"bias": signed(self.sum_bits), "shift": self.shift_bits, "rule": rule})

    @property
    def part(self) -> StructLayout:
        """What a scaler takes in each pass, from the low bits of its multiplier and channel up."""
        share = -(-self.channel.size // self.passes)
        return StructLayout({"piece": self.piece_bits, "share": share})

    @property
    def constants(self) -> ArrayLayout:
        return ArrayLayout(self.part, self.scalers)

    @property
    def clamp(self) -> StructLayout:
        ends = dict.fromkeys(("low", "high"), self.level)
        zero_point = signed(self.value_bits + 2)
        modes = {"wraps": int(self.wraps), **({"encodes": 1} if self.minifloat else {})}
        return StructLayout({"zero_point": zero_point, **ends, **modes})

    @property
    def walk(self) -> StructLayout:
        """A loop's count is stored less 2. Its step is added to the address when it goes on.

        The map's rows from `seam` on lie `jump` further.
        """
        address = self.address_bits + self.slice_bits
        return StructLayout(
            {
                **{f"{loop}_count": signed(self.count_bits + 1) for loop in LOOPS},
                **{f"{loop}_step": address for loop in LOOPS},
                "source": address,
                **{
                    f"{axis}_{field}": self.position_bits
                    for axis in "yx"
                    for field in ("start", "stride", "dilation", "size")
                },
                "pause": self.beat_bits,
                **({"seam": self.position_bits, "jump": address} if self.seams else {}),
            }
        )

    @property
    def instruction(self) -> StructLayout:
        return StructLayout(
            {
                "action": Shape.cast(Action).width,
                "port": max(1, (max(len(self.inlets), len(self.outlets)) - 1).bit_length()),
                "ends_image": 1,
                "has_tables": 1,
                "borrows": int(self.weighs),
                "forgets": int(self.state),
                "continues": int(self.splits),
                "rows": self.row_bits + 1,
                **({"coded": 1, "scale_run": range(LONGEST_SCALE_RUN)} if self.code else {}),
                **({"bounds_body": 1, "repeats": self.turn_bits} if self.turn_bits else {}),
                **({"decodes": 1} if self.minifloat else {}),
                "target": self.address_bits,
                "target_step": self.address_bits,
                "fill": self.value,
                "clamp": self.clamp,
                "walk": self.walk,
            }
        )

    @property
    def instruction_words(self) -> int:
        """Of 64 bits."""
        return words_of(self.instruction.size)


@dataclass(frozen=True, kw_only=True)
class CodedEngineSpec(EngineSpec):
    """Unless it is narrow, its loader decodes weights of one format, whose blocks have shifts of up
    to `most_shift`. An instruction's `scale_run` is the rows that share those, less 1.

    Only stored folders have one that is no `FormatEngineSpec`.
    """

    exponent_bits: int
    mantissa_bits: int
    most_shift: int

    @property
    def code(self) -> WeightCode | None:
        return None if self.narrow else self._code

    @property
    def _code(self) -> WeightCode:
        sizes = self.exponent_bits, self.mantissa_bits
        return WeightCode(*sizes, signed(self.weight_bits), self.most_shift)


@dataclass(frozen=True, kw_only=True)
class FormatEngineSpec(CodedEngineSpec):
    """It decodes weights even if it is narrow, unless their exponent and mantissa have no bits.

    With `activations`, an instruction that `decodes` reads the codes of that format, and one that
    `encodes` writes them.
    """

    activations: Minifloat | None

    @property
    def code(self) -> WeightCode | None:
        return self._code if self.exponent_bits or self.mantissa_bits else None

    @property
    def minifloat(self) -> Minifloat | None:
        return self.activations

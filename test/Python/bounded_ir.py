"""Writes a function op by op, with bounds on every element that a correct target can compute.

An IEEE operation or a qopt op has one right answer, so both bounds of its result are equal if those
of its operands are. Only a sum, whose order is free, and a transcendental function pull them apart.
A sum stays exact if every partial sum, in any order, is representable.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from op_ir import Value, Writer
from oracle import FLOAT_TYPES
from support import dense, tensor_type


@dataclass(frozen=True)
class Extent:
    """The size of an axis. A dynamic one has the name of the `index` that holds it."""

    size: int
    name: str | None = None

    def __str__(self):
        return self.name or str(self.size)


def static(*sizes):
    return [Extent(int(size)) for size in sizes]


@dataclass(eq=False)
class Node:
    """A tensor whose elements lie in [low, high]. Each op passes on its operands' `marks`."""

    name: str
    extents: list[Extent]
    element: str
    low: np.ndarray
    high: np.ndarray
    marks: frozenset = field(default_factory=frozenset)

    @property
    def shape(self):
        return tuple(extent.size for extent in self.extents)

    @property
    def rank(self):
        return len(self.extents)

    @property
    def value(self):
        return Value(
            self.name, tuple(None if e.name else e.size for e in self.extents), self.element
        )

    @property
    def type(self):
        return self.value.type

    @property
    def is_exact(self):
        return np.array_equal(self.low, self.high)

    def map(self, function):
        """The bounds of a function that never falls as an element rises."""
        return function(self.low), function(self.high)


# Marks a value that is rounded from codes times a scale. A kernel may skip that rounding.
SCALED = "scaled"


def grid(array):
    """The largest power of two that divides every element."""
    fraction, exponent = np.frexp(array[array != 0])
    digits = np.ldexp(np.abs(fraction), 53).astype(np.int64)
    return np.ldexp(digits & -digits, exponent - 53).min(initial=2.0**40)


def operands(*nodes):
    return f"{', '.join(n.name for n in nodes)} : {', '.join(n.type for n in nodes)}"


class Function:
    """The arguments and the body of @main, whose floats all have the type `element`."""

    def __init__(self, element):
        self.element, self.dtype = element, FLOAT_TYPES[element]
        self.roundoff = float(np.finfo(self.dtype).eps) / 2
        self.arguments, self.lines = [], []
        self.count = 0

    def fresh(self):
        self.count += 1
        return f"%v{self.count}"

    def emit(self, text):
        self.lines.append(f"{(name := self.fresh())} = {text}")
        return name

    def spell(self, extents, element=None):
        return tensor_type([None if e.name else e.size for e in extents], element or self.element)

    def round(self, array):
        return np.asarray(array).astype(self.dtype).astype(np.float64)

    def node(self, name, extents, bounds, *sources):
        """Rounding never reorders two numbers, so rounded bounds hold for the rounded result."""
        marks = frozenset().union(*(source.marks for source in sources))
        node = Node(name, list(extents), self.element, *map(self.round, bounds), marks)
        assert node.low.shape == node.shape
        return node

    def scalar(self, number, element=None):
        element = element or self.element
        literal = int(number) if element[0] == "i" else f"{number:.9e}"
        return self.emit(f"arith.constant {literal} : {element}")

    def constant(self, array):
        name = self.emit(f"arith.constant {dense(np.asarray(array, self.dtype), self.element)}")
        return self.node(name, static(*np.shape(array)), (array, array))

    def argument(self, array, dynamic, element):
        node = Node(self.fresh(), [], element, array, array)
        self.arguments.append(node)
        return self.measure(node, dynamic)

    def measure(self, node, dynamic):
        """Gives `node` its extents, reading the dynamic ones from the tensor."""
        shape = node.low.shape
        spelled = tensor_type(
            [None if d else n for n, d in zip(shape, dynamic, strict=True)], node.element
        )
        node.extents = static(*shape)
        for axis in np.flatnonzero(dynamic):
            name = self.emit(f"tensor.dim {node.name}, {self.scalar(axis, 'index')} : {spelled}")
            node.extents[axis] = Extent(shape[axis], name)
        return node

    def index(self, op, a, b):
        """Combines two extents by `addi`, `subi`, `muli` or `divui`."""
        x, y = a.size, b.size
        size = x // y if op == "divui" else {"addi": x + y, "subi": x - y, "muli": x * y}[op]
        if not a.name and not b.name:
            return Extent(size)
        left, right = (each.name or self.scalar(each.size, "index") for each in (a, b))
        return Extent(size, self.emit(f"arith.{op} {left}, {right} : index"))

    def empty(self, extents):
        sizes = ", ".join(extent.name for extent in extents if extent.name)
        name = self.emit(f"tensor.empty({sizes}) : {self.spell(extents)}")
        return self.node(name, extents, [np.zeros([extent.size for extent in extents])] * 2)

    def fill(self, extents, number):
        room = self.empty(extents)
        name = self.emit(
            f"linalg.fill ins({self.scalar(number)} : {self.element})"
            f" outs({operands(room)}) -> {room.type}"
        )
        return self.node(name, extents, room.map(lambda zeros: zeros + number))

    def named(self, op, inputs, init):
        """Writes a named linalg op, and returns the name of its result."""
        return self.emit(
            f"linalg.{op} ins({operands(*inputs)}) outs({operands(init)}) -> {init.type}"
        )

    def generic(self, indexing, inputs, init, body):
        """`indexing` is as for einsum. The body reads %a, %b and %acc, spells their type `$`, and
        defines %r. Returns the name of the result.
        """
        indices = indexing.replace("->", ",").split(",")
        loops = sorted(set("".join(indices)))
        maps = (f"affine_map<({', '.join(loops)}) -> ({', '.join(each)})>" for each in indices)
        kinds = ('"parallel"' if loop in indices[-1] else '"reduction"' for loop in loops)
        scalars = "".join(f"%{name}: {x.element}, " for name, x in zip("ab", inputs, strict=False))
        region = f"^bb0({scalars}%acc: $):\n    {body}\n    linalg.yield %r : $"
        return self.emit(
            f"linalg.generic {{indexing_maps = [{', '.join(maps)}],"
            f" iterator_types = [{', '.join(kinds)}]}}\n"
            f"      ins({operands(*inputs)}) outs({operands(init)}) {{\n"
            f"  {region.replace('$', self.element)}\n  }} -> {init.type}"
        )

    def qopt(self, scheme, write):
        """Returns `write(writer)`, whose ops join the function."""
        writer = Writer(scheme, self.element)
        writer.lines, writer.count = self.lines, self.count
        result = write(writer)
        self.count = writer.count
        return result

    def sum_bounds(self, product, x, w, init):
        """The bounds of `init + product(x, w)`, where `product` sums products of their elements.

        In any order, the error of n terms is at most n roundings of the sum of their magnitudes
        (Higham, Accuracy and Stability of Numerical Algorithms, section 3.1). Six more cover the
        initial value, the rounding of each dequantized operand and the scaling of integer sums.
        """
        middle = [(node.low + node.high) / 2 for node in (x, w, init)]
        largest = [np.maximum(-node.low, node.high) for node in (x, w, init)]
        centre = product(*middle[:2]) + middle[2]
        magnitude = product(*largest[:2]) + largest[2]
        step = min(grid(x.low) * grid(w.low), grid(init.low))
        tiny = float(np.finfo(self.dtype).smallest_subnormal)
        if (
            all(node.is_exact for node in (x, w, init))
            and SCALED not in x.marks | w.marks
            and step >= tiny
            and magnitude.max(initial=0) * self.roundoff < step
        ):
            return centre, centre
        inherited = magnitude - product(*map(np.abs, middle[:2])) - np.abs(middle[2])
        roundings = product(np.ones(x.shape), np.ones(w.shape)) + 6
        error = inherited + np.expm1(roundings * self.roundoff) * magnitude + roundings * tiny
        return centre - error, centre + error

    def text(self, results):
        signature = ", ".join(f"{node.name}: {node.type}" for node in self.arguments)
        body = "".join(f"  {line}\n" for line in [*self.lines, f"return {operands(*results)}"])
        return (
            f"func.func @main({signature}) -> ({', '.join(r.type for r in results)}) {{\n{body}}}\n"
        )


def mismatch(node, got):
    """Describes how `got` leaves the bounds of `node`, or returns None."""
    if got.shape != node.shape:
        return f"{node.name} has shape {got.shape}, not {node.shape}"
    wrong = ~((node.low <= got) & (got <= node.high))
    if not wrong.any():
        return None
    at = tuple(np.argwhere(wrong)[0].tolist())
    return (
        f"{wrong.sum()} of the {math.prod(got.shape)} elements of {node.name} are wrong;"
        f" at {at}, {got[at].item()} is not in [{node.low[at]}, {node.high[at]}]"
    )

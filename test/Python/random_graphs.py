"""Draws a whole model from a seed: its IR, the passes that quantize it, inputs and results."""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from typing import ClassVar

import numpy as np

from bounded_ir import SCALED, Extent, Function, Node, operands, static
from layer_forms import channels_last, convolve, fake_quantize, maps, window
from oracle import FLOAT_TYPES, Oracle, Scheme
from random_cases import ELEMENTS, Generator

# Sizes on either side of the widths of vectors, tiles and blocks.
SIZES = [1, 2, 2, 3, 3, 4, 5, 7, 8, 9, 13, 16, 17, 24, 32, 33, 40, 64, 67, 130]
MAX_ELEMENTS = 40_000
AXES = "ijklmn"
# The error allowed to tanh and exp, which targets approximate, in roundings of their result.
MATH_ROUNDINGS = 16
# Marks a value that depends on a layer of the static run, which calibration sees in float.
AFTER_STATIC = "after static"


class UnfitError(Exception):
    """A step does not apply to the value that it drew."""


def need(condition):
    if not condition:
        raise UnfitError


def word(scheme, per_axis):
    grain = (
        f"block{scheme.block}" if scheme.block else "tensor" if scheme.axis is None else per_axis
    )
    return f"{scheme.element}-{'affine' if scheme.affine else 'symmetric'}-{grain}-{scheme.scale}"


@dataclass
class Recipe:
    """One run of --qopt-quantize. `weights` is a scheme or the name of a float type."""

    weights: Scheme | str
    mode: str
    activations: Scheme
    layers: list = field(default_factory=list)

    def flag(self, data, batch):
        weights = self.weights if isinstance(self.weights, str) else word(self.weights, "channel")
        flag = f"--qopt-quantize=include={','.join(self.layers)} weights={weights}"
        if self.mode != "none":
            flag += f" activations={self.mode} activation-scheme={word(self.activations, 'row')}"
        if self.mode == "static":
            flag += f" data={data} batch={batch} cache=none"
        return flag + " fold-batch-norm=false"


class Graph(Generator):
    """Applies random steps to random earlier values, and returns all that nothing reads."""

    def __init__(self, seed):
        super().__init__("graph", seed)
        self.f = Function("f16" if self.chance(0.12) else "f32")
        self.dynamic = self.pick([0, 0, 0.3, 0.8])
        # The static run comes last, so that it calibrates on what the others made.
        modes = [self.pick(["none", "dynamic"]) for _ in range(self.pick([0, 1, 1, 2]))]
        self.recipes = [self.recipe(mode) for mode in modes + ["static"] * self.chance(0.3)]
        self.may_be_empty = self.chance(0.1) and len(self.recipes) == len(modes)
        self.batch = 0 if self.may_be_empty else self.pick([1, 1, 2, 2, 3, 4, 5, 8, 17, 33])
        self.dynamic_batch = self.chance(self.dynamic)
        self.pool, self.unread, self.extra_results = [], [], []
        self.decoded, self.tables, self.steps = set(), [], []
        self.keep(self.input())
        steps, weights = zip(*self.STEPS.items(), strict=True)
        length = self.rng.integers(3, 15)
        with np.errstate(all="ignore"):
            while len(self.steps) < length:
                self.attempt(self.rng.choice(steps, p=np.divide(weights, sum(weights))))
        again = [self.pick(self.pool) for _ in range(self.pick([0, 0, 1, 2]))]
        self.results = self.unread + self.extra_results + again
        self.before = self.pick(
            [[], [], ["--canonicalize", "--cse"], ["--linalg-generalize-named-ops"]]
        )
        self.after = self.pick([[], [], ["--canonicalize", "--cse"], ["--qopt-fold"]])

    def text(self):
        return self.f.text(self.results)

    def flags(self, data):
        """The passes to run on the text. `data` is a .npz file of the inputs."""
        return [
            *self.before,
            *(r.flag(data, self.batch) for r in self.recipes if r.layers),
            *self.after,
        ]

    def inputs(self):
        return [self.stored(node) for node in self.f.arguments]

    def stored(self, node):
        dtype = FLOAT_TYPES.get(node.element) or f"int{max(int(node.element[1:]), 8)}"
        return node.low.astype(dtype)

    def keep(self, node):
        self.pool.append(node)
        self.unread.append(node)

    def attempt(self, step):
        """Takes a step, or undoes it if it does not fit or would make the check too loose."""
        lists = [self.f.lines, self.f.arguments, self.extra_results, self.tables]
        lists += [recipe.layers for recipe in self.recipes]
        lengths = [len(each) for each in lists]
        x = self.pool[-1] if self.chance(0.7) else self.pick(self.pool)
        try:
            y = getattr(self, step)(x)
            magnitude = np.maximum(-y.low, y.high)
            need(y.low.size <= MAX_ELEMENTS and y.rank <= 5 and magnitude.max(initial=0) < 3e4)
            need(np.sum(y.high - y.low) <= math.sqrt(self.f.roundoff) * magnitude.sum())
            need(y.low.size <= 1 or np.ptp(y.low) > 0)
        except UnfitError:
            for each, length in zip(lists, lengths, strict=True):
                del each[length:]
            return
        if x in self.unread and step != "embedding":
            self.unread.remove(x)
        self.keep(y)
        self.steps.append(str(step))

    # Leaves.

    def numbers(self, *shape):
        """Mostly small multiples of a power of two, whose sums are exact."""
        x = self.rng.normal(size=shape) * self.pick([0.25, 1, 1, 4])
        step = self.pick([0, 1 / 2, 1 / 4, 1 / 8, 1 / 16])
        return self.f.round(np.rint(x / step) * step if step else x)

    def argument(self, array, element):
        dynamic = [self.dynamic_batch, *self.chance(self.dynamic / 2, array.ndim - 1)]
        return self.f.argument(array, dynamic, element)

    def input(self):
        rank = self.pick([1, 2, 2, 2, 3, 3, 4, 4, 4])
        while (
            math.prod(sizes := [self.pick(SIZES) for _ in range(rank - 1)]) * max(self.batch, 1)
            > 12_000
        ):
            pass
        return self.argument(self.numbers(self.batch, *sizes), self.f.element)

    def peer(self, shape):
        """An earlier value of this shape, or a new argument or constant."""
        if (found := [node for node in self.pool if node.shape == shape]) and self.chance(0.8):
            return self.pick(found)
        if shape[:1] == (self.batch,) and self.chance(0.4):
            return self.argument(self.numbers(*shape), self.f.element)
        return self.f.constant(self.numbers(*shape))

    def axis(self, x):
        need(x.rank > 0)
        return int(self.rng.integers(x.rank))

    # Elementwise ops.

    def elementwise(self, x, body, bounds):
        axes = AXES[: x.rank]
        name = self.f.generic(f"{axes}->{axes}", [x], self.f.empty(x.extents), body)
        return self.f.node(name, x.extents, bounds, x)

    def unary(self, x):
        narrow = self.pick(["f16", "bf16"])
        through = f"%n = arith.truncf %a : $ to {narrow}\n%r = arith.extf %n : {narrow} to $"
        choices = [
            ("%r = arith.negf %a : $", (-x.high, -x.low)),
            (f"%r = arith.maximumf %a, {self.f.scalar(0)} : $", x.map(partial(np.maximum, 0))),
            (
                "%r = math.absf %a : $",
                (np.maximum(np.maximum(x.low, -x.high), 0), np.maximum(-x.low, x.high)),
            ),
            ("%n = arith.fptosi %a : $ to i32\n%r = arith.sitofp %n : i32 to $", x.map(np.trunc)),
            (through, x.map(lambda a: a.astype(FLOAT_TYPES[narrow]).astype(np.float64))),
        ]
        return self.elementwise(x, *self.pick(choices[: 5 if self.f.element == "f32" else 4]))

    def tanh(self, x):
        low, high = x.map(np.tanh)
        error = MATH_ROUNDINGS * self.f.roundoff
        return self.elementwise(x, "%r = math.tanh %a : $", (low - error, high + error))

    def snap(self, x):
        """Rounds to a coarse grid, which makes a value exact again unless it is near a tie."""
        factor = 2.0 ** np.clip(5 - np.frexp(np.abs(x.high).max(initial=0))[1], -10, 10)
        body = (
            f"%m = arith.mulf %a, {self.f.scalar(factor)} : $\n%n = math.roundeven %m : $\n"
            f"%r = arith.mulf %n, {self.f.scalar(1 / 8)} : $"
        )
        y = self.elementwise(x, body, x.map(lambda a: np.rint(self.f.round(a * factor)) / 8))
        return replace(y, marks=y.marks - {SCALED})

    def exact(self, x):
        x = x if x.is_exact else self.snap(x)
        need(x.is_exact)
        return x

    def binary(self, x):
        op, named, compute = self.pick([
            ("addf", "add", np.add), ("addf", "add", np.add), ("subf", "sub", np.subtract),
            ("mulf", "mul", np.multiply), ("divf", "div", np.divide),
            ("maximumf", "max", np.maximum), ("minimumf", "min", np.minimum),
        ])  # fmt: skip
        kept = [axis for axis in range(x.rank) if self.chance(0.5)]
        kept = kept if self.chance(0.4) else list(range(x.rank))
        shape = tuple(x.shape[axis] for axis in kept)
        y = (
            self.f.constant(np.abs(self.numbers(*shape)) + 0.5)
            if op == "divf"
            else self.peer(shape)
        )
        spread = [size if axis in kept else 1 for axis, size in enumerate(x.shape)]
        corners = [compute(a, b.reshape(spread)) for a in (x.low, x.high) for b in (y.low, y.high)]
        init = x if self.chance(0.2) else self.f.empty(x.extents)
        if y.type == x.type and self.chance(0.3):
            name = self.f.emit(f"arith.{op} {x.name}, {y.name} : {x.type}")
        elif y.rank == x.rank and self.chance(0.5):
            name = self.f.named(named, [x, y], init)
        else:
            axes = AXES[: x.rank]
            indexing = f"{axes},{''.join(AXES[axis] for axis in kept)}->{axes}"
            name = self.f.generic(indexing, [x, y], init, f"%r = arith.{op} %a, %b : $")
        return self.f.node(name, x.extents, (np.min(corners, 0), np.max(corners, 0)), x, y)

    def mask(self, x):
        """Keeps a triangle, as a causal mask does."""
        first, second = self.axis(x), self.axis(x)
        body = (
            f"%i = linalg.index {first} : index\n%j = linalg.index {second} : index\n"
            "%keep = arith.cmpi sge, %i, %j : index\n"
            f"%r = arith.select %keep, %a, {self.f.scalar(-2)} : $"
        )
        at = np.indices(x.shape)
        return self.elementwise(x, body, x.map(lambda a: np.where(at[first] >= at[second], a, -2)))

    # Reductions.

    def reduction(self, x):
        summed = tuple(sorted({self.axis(x) for _ in range(self.pick([1, 1, 2, 3]))}))
        kept = [axis for axis in range(x.rank) if axis not in summed]
        extents = [x.extents[axis] for axis in kept]
        op, start = self.pick([("addf", 0), ("addf", 1.5), ("maximumf", -64), ("minimumf", 64)])
        init = self.f.fill(extents, start)
        if op == "addf":
            one = self.f.node("", [], (1, 1))
            bounds = self.f.sum_bounds(lambda a, b: (a * b).sum(summed), x, one, init)
        else:
            bounds = x.map(partial(np.max if start < 0 else np.min, axis=summed, initial=start))
        if self.chance(0.5):
            name = self.f.emit(
                f"linalg.reduce {{arith.{op}}} ins({operands(x)}) outs({operands(init)})"
                f" dimensions = {list(summed)}"
            )
        else:
            indexing = f"{AXES[: x.rank]}->{''.join(AXES[axis] for axis in kept)}"
            name = self.f.generic(indexing, [x], init, f"%r = arith.{op} %a, %acc : $")
        return self.f.node(name, extents, bounds, x)

    def softmax(self, x):
        axis = self.axis(x)
        need(x.low.size > 0)
        shifted = x.low - x.low.max(axis, keepdims=True)
        y = np.exp(shifted) / np.exp(shifted).sum(axis, keepdims=True)
        # The subtraction's rounding is in an exponent, so it counts once for each unit of it.
        roundings = 2 * (MATH_ROUNDINGS + x.shape[axis]) - shifted
        factor = np.exp((x.high - x.low).max(axis, keepdims=True) + roundings * self.f.roundoff)
        flushed = 2 * float(np.finfo(self.f.dtype).smallest_normal)
        name = self.f.emit(
            f"linalg.softmax dimension({axis}) ins({operands(x)})"
            f" outs({operands(self.f.empty(x.extents))}) -> {x.type}"
        )
        return self.f.node(name, x.extents, (y / factor - flushed, y * factor + flushed), x)

    def pool_max(self, x):
        need(x.rank == 4)
        axes, layout = self.pick([((2, 3), "nchw"), ((1, 2), "nhwc")])
        kernel, stride = [self.pick([1, 2, 3]) for _ in axes], self.pick([1, 2])
        extents = list(x.extents)
        for axis, size in zip(axes, kernel, strict=True):
            extents[axis] = self.windows(x.extents[axis], size, stride)

        def compute(a):
            patches = np.lib.stride_tricks.sliding_window_view(a, kernel, axes)
            every = tuple(slice(None, None, stride if axis in axes else 1) for axis in range(4))
            return patches[every].max((4, 5), initial=-64)

        inputs = [x, self.f.empty(static(*kernel))]
        op = f"pooling_{layout}_max {window(2, stride)}"
        return self.f.node(
            self.f.named(op, inputs, self.f.fill(extents, -64)), extents, x.map(compute), x
        )

    # Ops that move elements.

    def transpose(self, x, order=None):
        need(x.rank > 1)
        order = order or self.rng.permutation(x.rank).tolist()
        room = self.f.empty([x.extents[axis] for axis in order])
        name = self.f.emit(
            f"linalg.transpose ins({operands(x)}) outs({operands(room)}) permutation = {order}"
        )
        return self.f.node(name, room.extents, x.map(lambda a: a.transpose(order)), x)

    def broadcast(self, x, extents=None, added=None):
        if extents is None:
            added = [int(self.rng.integers(x.rank + 1))]
            extents = [*x.extents[: added[0]], Extent(self.pick(SIZES[:9])), *x.extents[added[0] :]]
        room = self.f.empty(extents)
        name = self.f.emit(
            f"linalg.broadcast ins({operands(x)}) outs({operands(room)}) dimensions = {added}"
        )
        return self.f.node(name, extents, x.map(lambda a: np.expand_dims(a, added) + room.low), x)

    def reshape(self, x, op, axis, parts):
        """Replaces one axis by two `parts`, or two axes by one."""
        extents = [*x.extents[:axis], *parts, *x.extents[axis + 3 - len(parts) :]]
        groups = [[n] for n in range(max(x.rank, len(extents)))]
        groups[axis : axis + 2] = [[axis, axis + 1]]
        sizes = f"output_shape [{', '.join(map(str, extents))}] " if len(parts) == 2 else ""
        name = self.f.emit(
            f"tensor.{op} {x.name} {groups} {sizes}: {x.type} into {self.f.spell(extents)}"
        )
        return self.f.node(name, extents, x.map(lambda a: a.reshape([e.size for e in extents])), x)

    def collapse(self, x):
        need((axis := self.axis(x)) + 1 < x.rank)
        return self.reshape(
            x, "collapse_shape", axis, [self.f.index("muli", *x.extents[axis : axis + 2])]
        )

    def expand(self, x):
        whole = x.extents[axis := self.axis(x)]
        part = Extent(self.pick([n for n in range(1, 34) if whole.size % n == 0]))
        parts = [part, self.f.index("divui", whole, part)]
        return self.reshape(x, "expand_shape", axis, parts[:: self.pick([1, -1])])

    def pad(self, x, widths=None, number=None):
        need(x.rank > 0)
        widths = widths or [[self.pick([0, 0, 1, 2]) for _ in "lh"] for _ in range(x.rank)]
        number = self.pick([0, 0, 1.5]) if number is None else number
        extents = [
            self.f.index("addi", e, Extent(sum(w))) for e, w in zip(x.extents, widths, strict=True)
        ]
        low, high = map(list, zip(*widths, strict=True))
        indices = ", ".join(f"%{axis}: index" for axis in AXES[: x.rank])
        name = self.f.emit(
            f"tensor.pad {x.name} low{low} high{high} {{\n  ^bb0({indices}):\n"
            f"    tensor.yield {self.f.scalar(number)} : {x.element}\n"
            f"  }} : {x.type} to {self.f.spell(extents)}"
        )
        return self.f.node(
            name, extents, x.map(lambda a: np.pad(a, widths, constant_values=number)), x
        )

    def slice(self, x):
        need(x.low.size > 0)  # An offset must be less than its extent.
        axis, start, stride = self.axis(x), self.pick([0, 1, 2]), self.pick([1, 1, 2, 3])
        offsets, strides, extents = [0] * x.rank, [1] * x.rank, list(x.extents)
        offsets[axis], strides[axis] = start, stride
        extents[axis] = self.windows(x.extents[axis], start + self.pick([1, 2]), stride)
        name = self.f.emit(
            f"tensor.extract_slice {x.name}{offsets} [{', '.join(map(str, extents))}] {strides}"
            f" : {x.type} to {self.f.spell(extents)}"
        )
        taken = start + stride * np.arange(extents[axis].size)
        return self.f.node(name, extents, x.map(lambda a: a.take(taken, axis)), x)

    def concatenate(self, x):
        axis, y = self.axis(x), self.peer(x.shape)
        extents = [b if a.name else a for a, b in zip(x.extents, y.extents, strict=True)]
        extents[axis] = self.f.index("addi", x.extents[axis], y.extents[axis])
        name = self.f.emit(
            f"tensor.concat dim({axis}) {x.name}, {y.name}"
            f" : ({x.type}, {y.type}) -> {self.f.spell(extents)}"
        )
        bounds = [np.concatenate(pair, axis) for pair in ((x.low, y.low), (x.high, y.high))]
        return self.f.node(name, extents, bounds, x, y)

    def cast(self, x, extents):
        if self.f.spell(extents) == x.type:
            return x
        name = self.f.emit(f"tensor.cast {x.name} : {x.type} to {self.f.spell(extents)}")
        return replace(x, name=name, extents=extents)

    def windows(self, extent, span, stride):
        """How many windows of `span` elements fit along an axis."""
        need(extent.size >= span)
        return self.f.index(
            "divui", self.f.index("subi", extent, Extent(span - stride)), Extent(stride)
        )

    # qopt's ops.

    def common_element(self):
        return self.pick(["i8", "i8", "u8", "i4", "u4", self.pick(ELEMENTS), self.pick(ELEMENTS)])

    def round_trip(self, x, scheme=None):
        """Goes to codes and back, with constant scales or with those of the value's own range."""
        scheme = scheme or self.scheme(self.common_element(), x.rank)
        oracle, parameters = Oracle(scheme, x.element), None
        if None in scheme.parameter_shape(x.value.shape) or self.chance(0.5):
            x = self.exact(x)
            given = oracle.qparams(*oracle.range(x.low))
            parameters = self.f.qopt(scheme, lambda ops: ops.qparams(*ops.range(x.value)))
        else:
            given = oracle.qparams(*oracle.range(x.low * self.pick([0.5, 1, 1.25])))

        def write(ops):
            values = parameters or list(map(ops.constant, given, (scheme.scale, ops.codes)))
            if self.chance(0.3):
                return ops.fake_quantize(x.value, values)
            q = ops.quantize(ops.observe(x.value) if self.chance(0.1) else x.value, values)
            if scheme.element == "i8" and self.chance(0.3):
                codes = x.map(lambda a: oracle.quantize(a, given))
                self.extra_results.append(Node(q.name, x.extents, "i8", *codes))
            if scheme.bits < 8 and x.rank > 0 and self.chance(0.5):
                q = ops.unpack(ops.pack(q), like=q)
            return ops.dequantize(q, values)

        name = self.f.qopt(scheme, write).name
        self.decoded.add(name)
        y = self.f.node(name, x.extents, x.map(lambda a: oracle.fake_quantize(a, given)), x)
        return replace(y, marks=y.marks | {SCALED})

    # Layers.

    def layer_scheme(self, grains):
        element, grain = self.common_element(), self.pick(grains)
        drawn = self.scheme(element, 0)
        fields = {
            "tensor": {},
            "axis": {"axis": 0},
            "block": {"axis": 1, "block": self.pick([2, 4, 7, 16, 32, 32])},
        }
        return Scheme(element, drawn.affine, scale=drawn.scale, **fields[grain])

    def recipe(self, mode):
        weights = self.layer_scheme(["tensor", "axis", "axis", "block", "block"])
        activations = self.layer_scheme(
            ["tensor"] if mode == "static" else ["tensor", "axis", "block"]
        )
        if weights.block and activations.block and self.chance(0.7):
            activations = replace(activations, block=weights.block)
        if self.f.element == "f32" and mode == "none" and self.chance(0.15):
            weights = self.pick(["f16", "bf16"])
        return Recipe(weights, mode, activations)

    def as_stored(self, w, channels, recipe):
        """The weight as --qopt-quantize leaves it. `channels` are its axes of output channels."""
        if recipe is None:
            return w
        if isinstance(recipe.weights, str):
            values = w.low.astype(FLOAT_TYPES[recipe.weights])
        else:
            front = range(len(channels))
            moved = np.moveaxis(w.low, channels, front)
            matrix = moved.reshape(math.prod(moved.shape[: len(channels)]), -1)
            matrix = fake_quantize(matrix, recipe.weights, w.element)
            values = np.moveaxis(matrix.reshape(moved.shape), front, channels)
        marks = frozenset({SCALED, AFTER_STATIC} if recipe.mode == "static" else {SCALED})
        return replace(self.f.node(w.name, w.extents, (values, values)), marks=marks)

    def weight(self, shape, channels):
        """Returns a new weight and the recipe that quantizes it, if any does."""
        terms = math.prod(n for axis, n in enumerate(shape) if axis not in channels)
        need(terms > 1 and math.prod(shape) <= MAX_ELEMENTS)
        w = self.f.constant(self.numbers(*shape) / 2 ** (terms.bit_length() // 2))
        if self.chance(0.15):
            return self.round_trip(w), None
        recipe = self.pick(self.recipes) if self.recipes and self.chance(0.85) else None
        return self.as_stored(w, channels, recipe), recipe

    def as_seen(self, x, recipe, row):
        """The input as the layer reads it. `row` has the size of a row along each axis."""
        if recipe is None and self.chance(0.3):
            return self.round_trip(x)
        if recipe is None or recipe.mode == "none" or x.name in self.decoded:
            return x
        need(recipe.mode != "static" or AFTER_STATIC not in x.marks)
        x, scheme = self.exact(x), recipe.activations
        if scheme.axis is not None:
            scheme = replace(scheme, axis=None, block=tuple(row(scheme.block)))
        y = self.f.node(x.name, x.extents, x.map(lambda a: fake_quantize(a, scheme, x.element)), x)
        return replace(
            y, marks=y.marks | {SCALED} | ({AFTER_STATIC} if recipe.mode == "static" else set())
        )

    def name_layer(self, recipe):
        """Gives the last op a name, by which `recipe` includes it."""
        if recipe:
            recipe.layers.append(f"layer{self.f.count}")
            self.f.lines[-1] += f' loc("{recipe.layers[-1]}")'

    def accumulator(self, extents, channel):
        """Zeros, a bias along the axis `channel`, or a residual."""
        kind = self.pick(["zeros", "zeros", "bias", "residual"])
        if kind == "zeros":
            return self.f.fill(extents, 0)
        if kind == "residual" or len(extents) == 1:
            return self.cast(self.peer(tuple(e.size for e in extents)), extents)
        bias = self.f.constant(self.numbers(extents[channel].size))
        return self.broadcast(
            bias, extents, [a for a in range(len(extents)) if a != channel % len(extents)]
        )

    def contract(self, op, indexing, product, inputs, init, recipe=None):
        """Writes the named `op`, or a generic if that is None."""
        body = "%p = arith.mulf %a, %b : $\n    %r = arith.addf %acc, %p : $"
        name = (
            self.f.named(op, inputs, init) if op else self.f.generic(indexing, inputs, init, body)
        )
        self.name_layer(recipe)
        bounds = self.f.sum_bounds(product or partial(np.einsum, indexing), *inputs, init)
        return self.f.node(name, init.extents, bounds, *inputs, init)

    def fix_extent(self, x, axis):
        """Makes an axis static, as the one that a weight sums over usually is."""
        return self.cast(x, [Extent(e.size) if n == axis else e for n, e in enumerate(x.extents)])

    def matmul(self, x):
        need(x.rank > 0)
        x, depth, width = self.fix_extent(x, x.rank - 1), x.shape[-1], self.pick(SIZES)
        tied = [pair for pair in self.tables if pair[0].shape[1] == depth]
        if rows_are_channels := bool(tied) or self.chance(0.6):
            w, recipe = self.pick(tied) if tied else self.weight((width, depth), [0])
            self.tables.append((w, recipe))
        else:
            w, recipe = self.weight((depth, width), [1])
        x = self.as_seen(x, recipe, lambda block: [1] * (x.rank - 1) + [block or depth])
        if rows_are_channels and self.chance(0.6):
            w, rows_are_channels = self.transpose(w, [1, 0]), False
        init = self.accumulator([*x.extents[:-1], w.extents[0 if rows_are_channels else 1]], -1)
        lead, inputs, op = AXES[: x.rank - 1], [x, w], None
        indexing = f"{lead}z,{'yz' if rows_are_channels else 'zy'}->{lead}y"
        if x.rank == 1 and rows_are_channels:
            op, indexing, inputs = "matvec", "yz,z->y", [w, x]
        elif x.rank == 2 and rows_are_channels:
            op = "matmul indexing_maps = " + maps("m, n, k", "m, k", "n, k", "m, n")
        elif x.rank == 3 and not rows_are_channels:
            op, indexing = "batch_matmul", "ijz,izy->ijy"
            inputs = [x, self.broadcast(w, [x.extents[0], *w.extents], [0])]
        elif x.rank <= 2:
            op = ["vecmat", "matmul"][x.rank - 1]
        return self.contract(op, indexing, None, inputs, init, recipe)

    def attention(self, x):
        """A product of two activations."""
        need(2 <= x.rank <= 4 and x.low.size * x.shape[-2] <= 50 * MAX_ELEMENTS)
        y = self.transpose(self.peer(x.shape), [*range(x.rank - 2), x.rank - 1, x.rank - 2])
        if self.chance(0.5):
            rows = self.layer_scheme(["tensor"])
            x = self.round_trip(x, replace(rows, axis=self.pick([None, x.rank - 2])))
            y = self.round_trip(
                y, replace(self.layer_scheme(["tensor"]), axis=self.pick([None, x.rank - 1]))
            )
        lead, init = AXES[: x.rank - 2], self.f.fill([*x.extents[:-1], y.extents[-1]], 0)
        op = {2: "matmul", 3: "batch_matmul"}.get(x.rank)
        return self.contract(op, f"{lead}xz,{lead}zy->{lead}xy", None, [x, y], init)

    def convolution(self, x):
        need(x.rank in (3, 4))
        rank, last, depthwise = x.rank - 2, self.chance(0.4), self.chance(0.25)
        channel = x.rank - 1 if last else 1
        spatial = [axis for axis in range(1, x.rank) if axis != channel]
        stride, dilation = self.pick([1, 1, 2]), self.pick([1, 1, 2])
        kernel, inputs = [self.pick([1, 2, 3, 3]) for _ in spatial], x.shape[channel]
        outputs = inputs if depthwise else self.pick(SIZES[:16])
        need(inputs > 0 and 0 not in x.shape[1:])
        x = self.fix_extent(x, channel)
        if self.chance(0.6):
            x = self.pad(
                x, [[self.pick([0, 1, 1]) * (a in spatial) for _ in "lh"] for a in range(x.rank)], 0
            )
        extents = [Extent(outputs) if a == channel else e for a, e in enumerate(x.extents)]
        for axis, size in zip(spatial, kernel, strict=True):
            extents[axis] = self.windows(x.extents[axis], (size - 1) * dilation + 1, stride)
        need(math.prod(extent.size for extent in extents) <= MAX_ELEMENTS)
        per_filter, hw = [] if depthwise else [inputs], "hw"[2 - rank :]
        if last:
            w, recipe = self.weight((*kernel, *per_filter, outputs), [rank + len(per_filter)])
            layouts = f"n{hw}c_{hw}c{'' if depthwise else 'f'}"
        else:
            w, recipe = self.weight((outputs, *per_filter, *kernel), [0])
            layouts = f"nc{hw}_{'' if depthwise else 'f'}c{hw}"
        x = self.as_seen(x, recipe, lambda _, shape=x.shape: [1, *shape[1:]])

        def product(a, b):
            b = np.expand_dims(b, rank if last else 1) if depthwise else b
            b = b.transpose(rank + 1, rank, *range(rank)) if last else b
            options = {"stride": stride, "dilation": dilation, "groups": inputs if depthwise else 1}
            return (channels_last if last else convolve)(a, b, **options)

        op = f"{'depthwise_' * depthwise}conv_{rank}d_{layouts} {window(rank, stride, dilation)}"
        return self.contract(op, None, product, [x, w], self.accumulator(extents, channel), recipe)

    def embedding(self, _):
        if not self.tables or self.chance(0.6):
            self.tables.append(self.weight((self.pick(SIZES[1:]), self.pick(SIZES)), [0]))
        table, recipe = self.tables[-1]
        need(table.shape[0] > 1)
        shape = [self.batch] + [self.pick(SIZES[:12])] * self.pick([0, 1])
        ids = self.argument(
            self.rng.integers(table.shape[0], size=shape), self.pick(["i32", "i64"])
        )
        lead, room = AXES[: ids.rank], self.f.empty([*ids.extents, table.extents[1]])
        body = (
            f"%i = arith.index_cast %a : {ids.element} to index\n"
            f"%j = linalg.index {ids.rank} : index\n"
            f"%r = tensor.extract {table.name}[%i, %j] : {table.type}"
        )
        name = self.f.generic(f"{lead}->{lead}z", [ids], room, body)
        self.name_layer(recipe)
        return self.f.node(name, room.extents, table.map(lambda a: a[ids.low]), table)

    # How often each step is drawn. Those that need a certain rank are drawn more often.
    STEPS: ClassVar = {
        "unary": 4, "tanh": 1, "snap": 1, "binary": 9, "mask": 1, "reduction": 2, "softmax": 1,
        "pool_max": 3, "transpose": 4, "broadcast": 1, "collapse": 3, "expand": 3, "pad": 2,
        "slice": 2, "concatenate": 2, "round_trip": 6, "matmul": 8, "attention": 3,
        "convolution": 14, "embedding": 1.5,
    }  # fmt: skip

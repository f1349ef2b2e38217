"""Writes small quantized networks whose arguments and results are codes."""

from dataclasses import dataclass

import numpy as np

from programs import Program
from support import dense, tensor_type


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple
    element: str = "f32"

    @property
    def type(self):
        return tensor_type(self.shape, self.element)

    def __str__(self):
        return f"{self.name} : {self.type}"


class Network:
    def __init__(self):
        self.lines, self.arguments, self.inputs = [], [], []

    def define(self, text, shape, element="f32"):
        """`text` is an op, in which {} stands for the type of its result."""
        result = Tensor(f"%v{len(self.lines)}", tuple(shape), element)
        self.lines.append(f"{result.name} = {text.replace('{}', result.type)}")
        return result

    def constant(self, array, element="f32"):
        array = np.asarray(array).astype({"f32": np.float32, "i8": np.int8}[element])
        return self.define(f"arith.constant {dense(array, element)}", array.shape, element)

    def scalar(self, value):
        bits = np.float32(value).view(np.uint32)
        return self.define(f"arith.constant 0x{bits:08X} : f32", ()).name

    def _scaled(self, op, x, scale, zero, unsigned, element):
        axis = ", axis = 0" if np.ndim(scale) else ""
        operands = [x, self.constant(scale), self.constant(np.add(zero, 128 * unsigned), "i8")]
        names, types = (", ".join(getattr(o, key) for o in operands) for key in ("name", "type"))
        scheme = f"<{'u8' if unsigned else 'i8'}, affine{axis}>"
        return self.define(f"qopt.{op} {names} as {scheme} : ({types}) -> {{}}", x.shape, element)

    def input(self, codes, grid, unsigned=False):
        """`codes` and `grid` are signed. With `unsigned`, the IR has the same values in u8."""
        self.arguments.append(Tensor(f"%a{len(self.arguments)}", codes.shape, "i8"))
        self.inputs.append((codes + 128 * unsigned).astype(np.int8))
        return self.dequantize(self.arguments[-1], grid, unsigned)

    def float_input(self, shape):
        self.arguments.append(Tensor(f"%a{len(self.arguments)}", shape))
        return self.arguments[-1]

    def dequantize(self, x, grid, unsigned=False):
        return self._scaled("dequantize", x, grid.scale, grid.zero, unsigned, "f32")

    def weight(self, codes, scales, zeros):
        return self._scaled("dequantize", self.constant(codes, "i8"), scales, zeros, False, "f32")

    def quantize(self, x, grid, unsigned=False):
        return self._scaled("quantize", x, grid.scale, grid.zero, unsigned, "i8")

    def fake_quantize(self, x, grid):
        return self._scaled("fake_quantize", x, grid.scale, grid.zero, False, "f32")

    def empty(self, shape):
        return self.define("tensor.empty() : {}", shape)

    def fill(self, value, shape):
        text = f"linalg.fill ins({self.scalar(value)} : f32) outs({self.empty(shape)}) -> {{}}"
        return self.define(text, shape)

    def named(self, op, inputs, init):
        names, types = (", ".join(getattr(x, key) for x in inputs) for key in ("name", "type"))
        return self.define(f"linalg.{op} ins({names} : {types}) outs({init}) -> {{}}", init.shape)

    def pad(self, x, value):
        """Adds 1 at each end of the last two axes."""
        widths = [0] * (len(x.shape) - 2) + [1, 1]
        indices = ", ".join(f"%i{n}: index" for n in range(len(widths)))
        body = f"{{ ^bb0({indices}): tensor.yield {self.scalar(value)} : f32 }}"
        text = f"tensor.pad {x.name} low{widths} high{widths} {body} : {x.type} to {{}}"
        return self.define(text, np.add(x.shape, np.multiply(2, widths)).tolist())

    def map(self, body, *inputs):
        """`body` reads %x, %y and %z, which broadcast as in NumPy, and defines %r."""
        shape = np.broadcast_shapes(*(x.shape for x in inputs))
        loops = [f"d{n}" for n in range(len(shape))]

        def indexing(own):
            pairs = zip(loops[len(shape) - len(own) :], own, strict=True)
            results = ("0" if n == 1 != shape[loops.index(d)] else d for d, n in pairs)
            return f"affine_map<({', '.join(loops)}) -> ({', '.join(results)})>"

        maps = ", ".join(indexing(own) for own in [*(x.shape for x in inputs), shape])
        kinds = ", ".join(['"parallel"'] * len(shape))
        scalars = "".join(f"%{name}: f32, " for name in "xyz"[: len(inputs)])
        attributes = f"{{indexing_maps = [{maps}], iterator_types = [{kinds}]}}"
        result = self.named(f"generic {attributes}", inputs, self.empty(shape))
        region = f"{{ ^bb0({scalars}%out: f32):\n{body}\nlinalg.yield %r : f32 }} -> "
        self.lines[-1] = region.join(self.lines[-1].rsplit("-> ", 1))
        return result

    def binary(self, op, x, y):
        return self.map(f"%r = arith.{op} %x, %y : f32", x, y)

    def clamp(self, x, low, high):
        """The lower bound as torch-mlir writes it, and the upper as TOSA's lowering does."""
        low, high = self.scalar(low), self.scalar(high)
        return self.map(
            f"""%above = arith.cmpf ugt, %x, {low} : f32
            %kept = arith.select %above, %x, {low} : f32
            %r = arith.minimumf %kept, {high} : f32""",
            x,
        )

    def text(self, *results):
        arguments = ", ".join(map(str, self.arguments))
        names, types = (", ".join(getattr(x, key) for x in results) for key in ("name", "type"))
        body = "\n".join([*self.lines, f"return {names} : {types}"])
        return f"func.func @main({arguments}) -> ({types}) {{\n{body}\n}}\n"

    def program(self, result, want, dtype=np.int8):
        assert want.shape == result.shape
        return Program(self.text(result), [(self.inputs, [want.astype(dtype)])])

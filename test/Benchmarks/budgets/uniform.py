"""Lists the uniform schemes that could be the best within a number of bits for each weight."""

import math
from dataclasses import dataclass

Shapes = list[list[int]]

# From the finest. None is a scale for each channel.
BLOCKS = (16, 24, 32, 48, 64, 96, 128, 192, 256, 384, None)
SCALE_BYTES = {"f16": 2, "f8E4M3FN": 1}
ELEMENT_BITS = {f"{sign}{bits}": bits for bits in range(2, 9) for sign in "ui"}
ELEMENT_BITS |= {"nf4": 4, "f4E2M1FN": 4}


@dataclass(frozen=True)
class Scheme:
    element: str
    block: int | None
    scale: str

    @property
    def is_affine(self) -> bool:
        return self.element.startswith("u")

    @property
    def word(self) -> str:
        mapping = "affine" if self.is_affine else "symmetric"
        granularity = f"block{self.block}" if self.block else "channel"
        return f"{self.element}-{mapping}-{granularity}-{self.scale}"

    def count_bytes(self, shapes: Shapes) -> int:
        def packed(rows, columns):
            return rows * math.ceil(columns * ELEMENT_BITS[self.element] / 8)

        total = 0
        for rows, columns in shapes:
            groups = (rows, math.ceil(columns / self.block)) if self.block else (1, rows)
            total += packed(rows, columns) + math.prod(groups) * SCALE_BYTES[self.scale]
            total += packed(*groups) if self.is_affine else 0
        return total


def count_weights(shapes: Shapes) -> int:
    return sum(map(math.prod, shapes))


def count_budget(shapes: Shapes, bits: float) -> int:
    return math.floor(count_weights(shapes) * bits / 8)


def list_contenders(shapes: Shapes, bits: float, exhaustive: bool = False) -> list[Scheme]:
    """Gives each element and scale type the finest blocks that fit.

    Unless it is exhaustive, the list has only the widest elements that fit.
    """
    budget, found = count_budget(shapes, bits), []
    for element in ELEMENT_BITS:
        for scale in SCALE_BYTES:
            schemes = (Scheme(element, block, scale) for block in BLOCKS)
            found += [scheme for scheme in schemes if scheme.count_bytes(shapes) <= budget][:1]
    widest = max((ELEMENT_BITS[scheme.element] for scheme in found), default=0)
    narrowest = widest - 1 if exhaustive else widest
    return [scheme for scheme in found if ELEMENT_BITS[scheme.element] >= narrowest]

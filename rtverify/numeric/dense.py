"""The matrix product under every hot path: Gaussians, codebooks, the enhancer and projections.

BLAS rounds a row differently according to how many rows come with it, and repacks its weights at
each call. Here a row's result is the same, bit for bit, in any batch, and weights are packed once.

The same product in plain numba takes 1.5 to 2.3 times as long on AVX2, so a tile is written in
LLVM's IR. That uses numba's internals, which is why pyproject.toml caps numba and llvmlite.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

from rtverify.numeric.arrays import Floats, Ints, single
from rtverify.numeric.jit import kernel

ROWS = 5
_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 32 if "+avx512f" in _FEATURES else 16
"""A tile of ROWS by LANES sums fits the vector registers. Its width does not change the result."""


class Dense:
    """`rows @ weights + bias` in float32, for weights of shape (inputs, outputs).

    Weights of shape (blocks, inputs, outputs) are the blocks of a block-diagonal matrix. No
    result is below `least`.
    """

    def __init__(self, weights: Floats, bias: Floats | None = None, least: float = -np.inf) -> None:
        self._least = least
        blocks, inputs, outputs = (1, *weights.shape)[-3:]
        self.inputs, self.outputs = blocks * inputs, blocks * outputs
        panels = -(-outputs // LANES)
        padded = np.zeros((blocks, inputs + 1, panels * LANES), np.float32)
        padded[:, 0, :outputs] = 0 if bias is None else bias
        padded[:, 1:, :outputs] = weights
        panelled = padded.reshape(blocks, -1, panels, LANES).transpose(0, 2, 1, 3)
        self._panels = single(panelled).reshape(-1, inputs + 1, LANES)
        # Where each panel reads and writes. A block's padding is overwritten by the next block.
        block, panel = np.divmod(np.arange(blocks * panels), panels)
        self._columns = np.column_stack([block * inputs, block * outputs + panel * LANES])
        self._width = int(self._columns[-1, 1]) + LANES

    def __call__(self, rows: Floats) -> Floats:
        if rows.ndim != 2 or rows.shape[1] != self.inputs:
            raise ValueError(f"expected rows of {self.inputs} values, got shape {rows.shape}")
        out = np.empty((len(rows), self._width), np.float32)
        _multiply(single(rows), self._panels, self._columns, self._least, out)
        return out if self._width == self.outputs else single(out[:, : self.outputs])


def row_squares(rows: Floats) -> Floats:
    """Each row's sum of squares."""
    sums = np.empty(len(rows), np.float32)
    _row_squares(single(rows), sums)
    return sums


@kernel("void(f4[:, ::1], f4[::1])")
def _row_squares(rows: Floats, sums: Floats) -> None:
    for r in range(len(rows)):
        total = np.float32(0)
        for j in range(rows.shape[1]):
            total += rows[r, j] * rows[r, j]
        sums[r] = total


@intrinsic  # type: ignore[untyped-decorator]
def _tile(
    _: Any, rows: Any, panel: Any, out: Any, first: Any, read: Any, write: Any, least: Any
) -> Any:
    """Fill out[first : first + ROWS, write : write + LANES]; past the last row, repeat it.

    LLVM will not keep a tile in registers from scalar loops, so this is spelt in its portable
    vector types, which it lowers to whatever the processor has.
    """

    def generate(context: Any, b: Any, signature: Any, args: Any) -> None:
        x, w, y = (
            context.make_array(t)(context, b, a)
            for t, a in zip(signature.args[:3], args, strict=False)
        )
        vector = ir.VectorType(ir.FloatType(), LANES)
        fma_type = ir.FunctionType(vector, [vector] * 3)
        fma = cgutils.get_or_insert_function(b.module, fma_type, f"llvm.fmuladd.v{LANES}f32")
        spread = ir.Constant(ir.VectorType(ir.IntType(32), LANES), None)
        count, stride = cgutils.unpack_tuple(b, x.shape)
        index = count.type
        inputs = b.sub(b.extract_value(w.shape, 0), index(1))

        def lanes(array: Any, offset: Any) -> Any:
            return b.bitcast(b.gep(array.data, [offset]), vector.as_pointer())

        def splat(value: Any) -> Any:
            one = b.insert_element(vector(ir.Undefined), value, ir.IntType(32)(0))
            return b.shuffle_vector(one, one, spread)

        wanted = [b.add(args[3], index(r)) for r in range(ROWS)]
        at = [b.select(b.icmp_signed("<", r, count), r, b.sub(count, index(1))) for r in wanted]
        bias = b.load(lanes(w, index(0)), align=4)
        sums = [cgutils.alloca_once_value(b, bias) for _ in at]
        with cgutils.for_range(b, inputs) as loop:
            weights = b.load(lanes(w, b.mul(b.add(loop.index, index(1)), index(LANES))), align=4)
            for row, total in zip(at, sums, strict=True):
                value = b.load(
                    b.gep(x.data, [b.add(b.add(b.mul(row, stride), args[4]), loop.index)])
                )
                b.store(b.call(fma, [splat(value), weights, b.load(total)]), total)
        width = b.extract_value(y.shape, 1)
        for row, total in zip(at, sums, strict=True):
            result, floor = b.load(total), splat(args[6])
            result = b.select(b.fcmp_ordered("<", result, floor), floor, result)
            b.store(result, lanes(y, b.add(b.mul(row, width), args[5])), align=4)

    return types.void(rows, panel, out, first, read, write, least), generate


@kernel("void(f4[:, ::1], f4[:, :, ::1], i8[:, ::1], f4, f4[:, ::1])")
def _multiply(rows: Floats, panels: Floats, columns: Ints, least: float, out: Floats) -> None:
    block = 12 * ROWS  # these rows and one panel stay in the first-level cache
    for start in range(0, len(rows), block):
        for p in range(len(panels)):
            panel = panels[p]
            for first in range(start, min(start + block, len(rows)), ROWS):
                _tile(rows, panel, out, first, columns[p, 0], columns[p, 1], least)

//===- TileProduct.cpp - The inner loop of a contraction ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Codegen/CPU/TileProduct.h"

#include "Target/Tiling.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/TargetParser/Triple.h"

using namespace mlir;
using namespace mlir::qopt;
using Dot = CPUTarget::DotProduct;

TileProduct::TileProduct(kernel::ContractOp op, const CPUTarget &target)
    : op(op), target(target),
      layout{static_cast<unsigned>(
                 op.getInput().getType().getElementTypeBitWidth()),
             static_cast<unsigned>(op.getFieldBits())},
      registers(op.getPanels().getType().getShape().back() /
                target.getLanes()) {}

int64_t TileProduct::getMaxRows() const {
  return getMaxTileRows(target, layout, registers);
}

VectorType TileProduct::getAccumulatorType() const {
  Builder builder(op.getContext());
  return VectorType::get(target.getLanes(), isInteger()
                                                ? Type(builder.getI32Type())
                                                : builder.getF32Type());
}

Value TileProduct::getWords(KernelBuilder &b) const {
  return b.ceilDiv(op.getRun(), layout.getElementsPerWord());
}

/// The field of `bits` that starts at bit `shift` of each lane, extended.
static Value extractField(KernelBuilder &b, Value lanes, int64_t shift,
                          int64_t bits, bool isSigned) {
  int64_t width = getElementTypeOrSelf(lanes).getIntOrFloatBitWidth();
  if (isSigned)
    return b.shiftRight(b.shiftLeft(lanes, width - shift - bits), width - bits,
                        /*isSigned=*/true);
  return b.bitAnd(b.shiftRight(lanes, shift), (int64_t{1} << bits) - 1);
}

Value TileProduct::extractIntegers(KernelBuilder &b, Value words,
                                   int64_t field) const {
  int64_t shift = field * layout.fieldBits;
  if (layout.laneBits == 16)
    return extractField(b, b.reinterpret(words, b.getI16Type()), shift,
                        layout.fieldBits, /*isSigned=*/true);
  // x86 cannot shift bytes, and the mask removes what a wider shift brings in.
  Value bytes = b.reinterpret(b.shiftRight(words, shift), b.getI8Type());
  return b.bitAnd(bytes, (1 << layout.fieldBits) - 1);
}

Value TileProduct::extractFloats(KernelBuilder &b, Value words, int64_t field,
                                 ParamValues params) const {
  Value value = words;
  int64_t bits = layout.fieldBits;
  if (SchemeAttr scheme = op.getSchemeAttr()) {
    const Format &format = scheme.getFormat();
    Value code = extractField(b, words, field * bits, bits,
                              format.element.kind == ElementKind::Signed);
    value = emitDequantize(b, code, params, format);
  } else if (bits == 16) {
    Value half = b.resize(b.shiftRight(words, field * bits), b.getI16Type());
    value = emitWiden(b, b.bitcast(half, *op.getStoredType()));
  }
  std::optional<Type> type = op.getWeightType();
  if (!type || type == op.getStoredType())
    return value;
  return emitWiden(b, emitNarrow(b, value, *type));
}

/// One group of the input, in every 32 bits of a register.
Value TileProduct::loadInput(KernelBuilder &b, Value input,
                             Value offset) const {
  Value group = b.load(input, offset, {layout.getGroup()});
  if (!isInteger())
    return b.splat(group, target.getLanes());
  Value word =
      b.make<vector::ExtractOp>(b.reinterpret(group, b.getI32Type()), 0);
  return b.reinterpret(b.splat(word, target.getLanes()),
                       b.getIntegerType(layout.laneBits));
}

/// The sums of adjacent products of two vectors of i16.
Value TileProduct::sumWordProducts(KernelBuilder &b, Value x, Value y) const {
  if (llvm::Triple(target.triple).isX86()) {
    StringRef name = target.vectorBits == 512   ? "avx512.pmaddw.d.512"
                     : target.vectorBits == 256 ? "avx2.pmadd.wd"
                                                : "sse2.pmadd.wd";
    return b.callIntrinsic("llvm.x86." + name, getAccumulatorType(), {x, y});
  }
  Value wide = b.resize(x, b.getI32Type(), /*isSigned=*/true);
  auto halves = b.make<vector::DeinterleaveOp>(
      b.mul(wide, b.resize(y, b.getI32Type(), /*isSigned=*/true)));
  return b.add(halves.getRes1(), halves.getRes2());
}

Value TileProduct::multiplyAdd(KernelBuilder &b, Value input, Value weights,
                               Value accumulator) const {
  if (!isInteger())
    return target.hasFMA ? b.fma(input, weights, accumulator)
                         : b.add(b.mul(input, weights), accumulator);
  if (layout.laneBits == 16)
    return b.add(accumulator, sumWordProducts(b, input, weights));
  Type type = accumulator.getType();
  if (target.dotProduct == Dot::SignedBytes)
    return b.callIntrinsic("llvm.aarch64.neon.sdot", type,
                           {accumulator, input, weights});

  // x86 takes the unsigned operand first.
  Value first = op.getSignedWeights() ? input : weights;
  Value second = op.getSignedWeights() ? weights : input;
  if (target.dotProduct == Dot::MixedBytes)
    return b.callIntrinsic("llvm.x86.avx512.vpdpbusd." +
                               Twine(target.vectorBits),
                           type, {accumulator, first, second});
  // The weights are 4 bits at most here, so no pair of products saturates.
  auto pairType = VectorType::get(2 * target.getLanes(), b.getI16Type());
  Value pairs = b.callIntrinsic(target.vectorBits == 512
                                    ? "llvm.x86.avx512.pmaddubs.w.512"
                                    : "llvm.x86.avx2.pmadd.ub.sw",
                                pairType, {first, second});
  return b.add(accumulator, sumWordProducts(b, pairs, b.constant(pairType, 1)));
}

/// Takes in some `fields` of one row of words.
Values TileProduct::accumulateWord(KernelBuilder &b, const Run &run, Value word,
                                   llvm::iota_range<int64_t> fields,
                                   Values accumulators) const {
  int64_t lanes = target.getLanes();
  Value start = b.add(run.start, b.mul(word, getWidth()));
  Values words;
  for (int64_t i : llvm::seq(registers))
    words.push_back(b.load(run.panels, b.add(start, i * lanes), {lanes}));
  if (*fields.begin() == 0)
    run.prefetch(word);

  Value position = b.mul(word, layout.getElementsPerWord());
  for (int64_t field : fields) {
    Values weights;
    for (auto [i, value] : llvm::enumerate(words))
      weights.push_back(isInteger()
                            ? extractIntegers(b, value, field)
                            : extractFloats(b, value, field, run.params[i]));
    Value *accumulator = accumulators.begin();
    for (Value row : run.rows) {
      Value input = loadInput(
          b, run.input, b.add(b.add(row, position), field * layout.getGroup()));
      for (Value column : weights) {
        *accumulator = multiplyAdd(b, input, column, *accumulator);
        ++accumulator;
      }
    }
  }
  return accumulators;
}

Values TileProduct::accumulate(KernelBuilder &b, const Run &run,
                               Values accumulators) const {
  // A run of dynamic length is f32, whose words are all whole.
  int64_t left =
      getRemainder(op.getRun(), layout.getElementsPerWord()).value_or(0);
  Value whole = b.div(op.getRun(), layout.getElementsPerWord());
  int64_t step = run.rows.size() > 2 && takesFieldsInTurn(target, layout)
                     ? 1
                     : layout.getFields();
  for (int64_t field = 0; field < layout.getFields(); field += step)
    accumulators =
        b.nest(whole, accumulators, /*unroll=*/4 / layout.getFields(),
               [&](ArrayRef<Value> word, ValueRange carried) {
                 return accumulateWord(b, run, word[0],
                                       llvm::seq(field, field + step), carried);
               });
  if (left == 0)
    return accumulators;
  return accumulateWord(
      b, run, whole, llvm::seq(llvm::divideCeilSigned(left, layout.getGroup())),
      accumulators);
}

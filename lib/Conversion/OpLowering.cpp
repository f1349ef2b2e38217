//===- OpLowering.cpp - Lowers one qopt op to linalg ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/OpLowering.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "qopt/Conversion/Patterns.h"
#include "qopt/Numerics/SchemeWord.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::qopt;

AffineMap qopt::getParamMap(SchemeAttr scheme, int64_t rank) {
  SmallVector<AffineExpr> results;
  for (auto [dim, size] :
       llvm::enumerate(scheme.getGranularity().getTile(rank)))
    if (size != Granularity::kWhole)
      results.push_back(
          getAffineDimExpr(dim, scheme.getContext()).floorDiv(size));
  return AffineMap::get(rank, 0, results, scheme.getContext());
}

SmallVector<OpFoldResult> qopt::getParamSizes(ExprBuilder &b, SchemeAttr scheme,
                                              Value data) {
  SmallVector<OpFoldResult> result;
  int64_t rank = cast<ShapedType>(data.getType()).getRank();
  for (auto [dim, size] :
       llvm::zip(llvm::seq(rank), scheme.getGranularity().getTile(rank)))
    if (size != Granularity::kWhole)
      result.push_back(
          getAsOpFoldResult(b.ceilDiv(b.getExtent(data, dim), size)));
  return result;
}

static SmallVector<OpFoldResult> getUnpackedSizes(ExprBuilder &b, UnpackOp op) {
  SmallVector<OpFoldResult> sizes = getSizes(b, op.getInput());
  if (op.getExtent())
    sizes.back() = op.getExtent();
  else
    sizes.back() = b.getIndexAttr(op.getType().getShape().back());
  return sizes;
}

static SmallVector<OpFoldResult>
toPackedSizes(ExprBuilder &b, SmallVector<OpFoldResult> sizes, unsigned bits) {
  sizes.back() =
      getAsOpFoldResult(b.ceilDiv(b.mul(toValue(b, sizes.back()), bits), 8));
  return sizes;
}

SmallVector<OpFoldResult> qopt::getPackedSizes(ExprBuilder &b, Value codes,
                                               unsigned bits) {
  return toPackedSizes(b, getSizes(b, codes), bits);
}

SmallVector<OpFoldResult> qopt::getResultSizes(ExprBuilder &b, Operation *op) {
  Value input = op->getOperand(0);
  if (auto range = dyn_cast<RangeOp>(op))
    return getParamSizes(b, range.getScheme(), input);
  if (isa<PackOp>(op))
    return getPackedSizes(b, input,
                          getElementTypeOrSelf(input).getIntOrFloatBitWidth());
  if (auto unpack = dyn_cast<UnpackOp>(op))
    return getUnpackedSizes(b, unpack);
  return getSizes(b, input);
}

SmallVector<Operation *> qopt::collectQOptOps(Operation *root) {
  SmallVector<Operation *> ops;
  root->walk([&](Operation *op) {
    if (isa_and_nonnull<QOptDialect>(op->getDialect()))
      ops.push_back(op);
  });
  return ops;
}

bool qopt::canLowerToLinalg(Operation *op) {
  if (auto range = dyn_cast<RangeOp>(op))
    return llvm::is_contained({MethodKind::MinMax, MethodKind::AbsMean},
                              range.getMethodOrDefault().kind);
  return isa_and_nonnull<QOptDialect>(op->getDialect());
}

LogicalResult qopt::verifyLowerable(Operation *root) {
  bool lowerable = true;
  root->walk([&](RangeOp op) {
    if (canLowerToLinalg(op))
      return;
    op.emitOpError("cannot compute the method '")
        << stringify(op.getMethodOrDefault())
        << "' at run time; use min_max or abs_mean, fold a constant input "
           "with --qopt-fold, or calibrate";
    lowerable = false;
  });
  return success(lowerable);
}

/// Asserts that the `actual` sizes of an operand or result are as `expected`.
static void checkSizes(ExprBuilder &b, Operation *op, StringRef role,
                       ArrayRef<OpFoldResult> actual,
                       ArrayRef<OpFoldResult> expected) {
  for (auto [dim, a, e] : llvm::enumerate(actual, expected)) {
    Value lhs = toValue(b, a);
    Value same = b.equal(lhs, toValue(b, e));
    if (getConstantIntValue(same).value_or(0) != 0)
      continue;
    std::string message;
    llvm::raw_string_ostream stream(message);
    if (auto file = op->getLoc()->findInstanceOf<FileLineColLoc>())
      stream << "line " << file.getLine() << ": ";
    stream << "'" << op->getName() << "' op got the wrong extent in dimension "
           << dim << " of its " << role;
    b.make<cf::AssertOp>(same, message);
  }
}

void qopt::emitShapeChecks(RewriterBase &rewriter, Operation *op) {
  rewriter.setInsertionPoint(op);
  ExprBuilder b(rewriter, op->getLoc());
  auto check = [&](StringRef role, Value tensor,
                   ArrayRef<OpFoldResult> expected) {
    if (tensor)
      checkSizes(b, op, role, getSizes(b, tensor), expected);
  };
  // A result type may claim a static extent that its operands leave open.
  auto checkResults = [&](ArrayRef<OpFoldResult> sizes) {
    for (Type type : op->getResultTypes()) {
      SmallVector<OpFoldResult> claimed(sizes);
      for (auto [size, extent] :
           llvm::zip_equal(claimed, cast<ShapedType>(type).getShape()))
        if (ShapedType::isStatic(extent))
          size = b.getIndexAttr(extent);
      checkSizes(b, op, "result", claimed, sizes);
    }
  };
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](ScaledOpInterface scaled) {
        auto sizes = getParamSizes(b, scaled.getScheme(), scaled.getInput());
        check("scale", scaled.getScale(), sizes);
        check("zero point", scaled.getZeroPoint(), sizes);
        checkResults(getSizes(b, scaled.getInput()));
      })
      .Case<RangeOp, PackOp>(
          [&](Operation *) { checkResults(getResultSizes(b, op)); })
      .Case([&](QParamsOp params) {
        SmallVector<OpFoldResult> sizes = getSizes(b, params.getMin());
        check("maximum", params.getMax(), sizes);
        checkResults(sizes);
      })
      .Case([&](UnpackOp unpack) {
        SmallVector<OpFoldResult> sizes = getUnpackedSizes(b, unpack);
        check(
            "input", unpack.getInput(),
            toPackedSizes(b, sizes, unpack.getType().getElementTypeBitWidth()));
        checkResults(sizes);
      });
}

static void resolveExtents(RewriterBase &rewriter, Operation *op) {
  for (Operation *user : llvm::to_vector(op->getUsers())) {
    auto dim = dyn_cast<tensor::DimOp>(user);
    std::optional<int64_t> index = dim ? dim.getConstantIndex() : std::nullopt;
    if (!index)
      continue;
    rewriter.setInsertionPoint(dim);
    ExprBuilder b(rewriter, dim.getLoc());
    SmallVector<OpFoldResult> sizes = getResultSizes(b, op);
    if (*index >= 0 && *index < static_cast<int64_t>(sizes.size()))
      rewriter.replaceOp(dim, toValue(b, sizes[*index]));
  }
}

void qopt::checkAndResolveExtents(RewriterBase &rewriter, Operation *root) {
  SmallVector<Operation *> ops = collectQOptOps(root);
  for (Operation *op : ops)
    emitShapeChecks(rewriter, op);
  for (Operation *op : llvm::reverse(ops))
    resolveExtents(rewriter, op);
}

static SmallVector<Value> lowerQParams(ExprBuilder &b, QParamsOp op) {
  SmallVector<OpFoldResult> sizes = getSizes(b, op.getMin());
  SmallVector<MappedTensor> outputs;
  for (Type type : op->getResultTypes())
    outputs.push_back(
        identity(buildEmpty(b, sizes, getElementTypeOrSelf(type))));
  const Format &format = op.getScheme().getFormat();
  return buildGeneric(
             b, {identity(op.getMin()), identity(op.getMax())}, outputs,
             [&](ExprBuilder &b, ValueRange args) {
               ParamValues params = emitQParams(b, args[0], args[1], format);
               SmallVector<Value> stored = {
                   emitNarrow(b, params.scale, op.getScheme().getScaleType())};
               if (params.zeroPoint)
                 stored.push_back(
                     emitStoreCode(b, params.zeroPoint, format.element));
               return stored;
             })
      .getResults();
}

static Value lowerScaled(ExprBuilder &b, ScaledOpInterface op,
                         QuantizeEmitter quantize) {
  const Format &format = op.getScheme().getFormat();
  Type element = getElementTypeOrSelf(op->getResult(0));
  AffineMap map =
      getParamMap(op.getScheme(), op.getInput().getType().getRank());
  return buildElementwise(
      b, getSizes(b, op.getInput()), element,
      {identity(op.getInput()), {op.getScale(), map}, {op.getZeroPoint(), map}},
      [&](ExprBuilder &b, ValueRange args) {
        ParamValues params = emitLoadParams(b, args[1], args[2], format);
        Value code = isa<DequantizeOp>(op)
                         ? emitLoadCode(b, args[0], format.element)
                         : quantize(b, emitWiden(b, args[0]), params, format);
        if (isa<QuantizeOp>(op))
          return emitStoreCode(b, code, format.element);
        return emitNarrow(b, emitDequantize(b, code, params, format), element);
      });
}

static Value lowerUnpack(ExprBuilder &b, UnpackOp op) {
  Type element = op.getType().getElementType();
  int64_t bits = element.getIntOrFloatBitWidth();
  int64_t last = op.getType().getRank() - 1;
  // A code spans at most two bytes: that of its first bit and that of its last.
  auto byteOfBit = [&](int64_t bit) -> MappedTensor {
    MutableAffineMap map(b.getMultiDimIdentityMap(last + 1));
    AffineExpr index = b.getAffineDimExpr(last);
    map.setResult(last, 8 % bits == 0 ? index.floorDiv(8 / bits)
                                      : (index * bits + bit).floorDiv(8));
    return {op.getInput(), map.getAffineMap()};
  };
  return buildElementwise(
      b, getUnpackedSizes(b, op), element,
      {byteOfBit(0), 8 % bits == 0 ? MappedTensor() : byteOfBit(bits - 1)},
      [&](ExprBuilder &b, ValueRange args) {
        Value window = b.resize(args[0], b.getI32Type());
        if (args[1])
          window = b.bitOr(window,
                           b.shiftLeft(b.resize(args[1], b.getI32Type()), 8));
        Value index = b.make<linalg::IndexOp>(last);
        Value shift = b.make<affine::AffineApplyOp>(
            AffineMap::get(1, 0, (b.getAffineDimExpr(0) * bits) % 8), index);
        Value code = b.shiftRight(window, b.resize(shift, b.getI32Type()));
        return b.bitcast(b.resize(code, b.getIntegerType(bits)), element);
      });
}

static Value lowerPack(ExprBuilder &b, PackOp op) {
  Value codes = op.getInput();
  int64_t bits = op.getInput().getType().getElementTypeBitWidth();
  int64_t rank = op.getType().getRank();
  Value count = b.getExtent(codes, rank - 1);
  return buildElementwise(
      b, getPackedSizes(b, codes, bits), b.getI8Type(), {},
      [&](ExprBuilder &b, ValueRange) {
        SmallVector<Value> indices;
        for (int64_t dim : llvm::seq(rank))
          indices.push_back(b.make<linalg::IndexOp>(dim));
        // Line up every code that can reach into this byte, then cut it out.
        Value firstBit = b.mul(indices.back(), 8);
        Value first = b.div(firstBit, bits);
        Value window = b.constant(b.getI32Type(), 0);
        for (int64_t i : llvm::seq(8 / bits + (8 % bits == 0 ? 0 : 2))) {
          Value position = b.add(first, i);
          indices.back() = b.min(position, b.sub(count, 1));
          Value code = b.bitcast(b.make<tensor::ExtractOp>(codes, indices),
                                 b.getIntegerType(bits));
          code = b.shiftLeft(b.resize(code, b.getI32Type()), i * bits);
          window = b.bitOr(window, b.select(b.less(position, count), code, 0));
        }
        Value skipped = b.resize(b.rem(firstBit, bits), b.getI32Type());
        return b.resize(b.shiftRight(window, skipped), b.getI8Type());
      });
}

void qopt::replaceWithCasts(RewriterBase &rewriter, Operation *op,
                            ValueRange values) {
  rewriter.setInsertionPoint(op);
  ExprBuilder b(rewriter, op->getLoc());
  SmallVector<Value> results;
  for (auto [value, type] : llvm::zip_equal(values, op->getResultTypes()))
    results.push_back(buildCast(b, value, type));
  rewriter.replaceOp(op, results);
}

void qopt::lowerToLinalg(RewriterBase &rewriter, Operation *op,
                         QuantizeEmitter quantize) {
  rewriter.setInsertionPoint(op);
  ExprBuilder b(rewriter, op->getLoc());
  using Values = SmallVector<Value>;
  Values results =
      llvm::TypeSwitch<Operation *, Values>(op)
          .Case([&](RangeOp range) { return lowerRange(b, range); })
          .Case([&](QParamsOp params) { return lowerQParams(b, params); })
          .Case([&](ScaledOpInterface scaled) {
            return Values{lowerScaled(b, scaled, quantize)};
          })
          .Case([&](PackOp pack) { return Values{lowerPack(b, pack)}; })
          .Case([&](UnpackOp unpack) { return Values{lowerUnpack(b, unpack)}; })
          .Case([&](WidenOp widen) {
            Type element = widen.getType().getElementType();
            return Values{buildMap(
                b, widen.getInput(), element, [&](ExprBuilder &b, Value x) {
                  return emitNarrow(b, emitWiden(b, x), element);
                })};
          })
          .Case([](ObserveOp observe) { return Values{observe.getInput()}; });
  replaceWithCasts(rewriter, op, results);
}

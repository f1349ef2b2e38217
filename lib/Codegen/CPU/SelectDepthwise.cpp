//===- SelectDepthwise.cpp - Depthwise convolutions on codes --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Codegen/CPU/Select.h"

#include "Codegen/CPU/ContractionInput.h"
#include "Codegen/CPU/WeightPacking.h"
#include "Conversion/IntegerContraction.h"
#include "Conversion/OpLowering.h"
#include "Dialect/Folding.h"
#include "Target/Tiling.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::qopt;

/// The extents of `loops`, each of which indexes the constant weight.
static SmallVector<int64_t> getWeightShape(const Contraction &contraction,
                                           ArrayRef<unsigned> loops) {
  return llvm::map_to_vector(
      contraction.getWeightDims(loops), [&](unsigned dim) {
        int64_t extent = 1;
        for (WeightView::Factor factor : contraction.view->dims[dim])
          extent *= factor.size;
        return extent;
      });
}

/// The codes less their zero points, as [window, channel], so that a vector of
/// channels is one load. They are bytes if all fit.
static MappedTensor buildCodes(ExprBuilder &b, const Contraction &contraction,
                               const ConstantWeight &weight) {
  Element element = weight.scheme.getFormat().element;
  SmallVector<int16_t> codes;
  for (int64_t position : weight.offsets.depth) {
    for (auto [channel, param] :
         llvm::zip_equal(weight.offsets.groups, weight.paramOffsets.groups)) {
      int32_t code = extendCode(weight.values[channel + position], element);
      if (element.kind == ElementKind::Binary)
        code = 2 * code - 1;
      if (weight.zeroPoints)
        code -= extendCode((*weight.zeroPoints)[param], element);
      codes.push_back(static_cast<int16_t>(code));
    }
  }
  size_t width = llvm::all_of(codes, llvm::isInt<8>) ? 1 : 2;
  auto loops = llvm::to_vector_of<unsigned>(
      llvm::concat<const unsigned>(contraction.reductions, contraction.groups));
  auto type = RankedTensorType::get(getWeightShape(contraction, loops),
                                    b.getIntegerType(8 * width));
  TypedAttr attr =
      makeFilledAttr(type, "depthwise", [&](MutableArrayRef<char> bytes) {
        for (size_t i : llvm::seq(codes.size()))
          std::memcpy(&bytes[i * width], &codes[i], width);
      });
  return {b.make<arith::ConstantOp>(attr),
          AffineMap::getMultiDimMapWithTargets(
              contraction.getWeightMap().getNumDims(), loops, b.getContext())};
}

/// The scale of each channel, mapped from the result.
static MappedTensor buildScales(ExprBuilder &b, const Contraction &contraction,
                                const ConstantWeight &weight,
                                AffineMap resultMap) {
  auto scales = llvm::map_to_vector(weight.paramOffsets.groups, [&](int64_t i) {
    return decodeScale((*weight.scales)[i],
                       weight.scheme.getFormat().scaleType);
  });
  auto type = RankedTensorType::get(
      getWeightShape(contraction, contraction.groups), b.getF32Type());
  auto dims = llvm::map_to_vector(contraction.groups, [&](unsigned loop) {
    return *resultMap.getResultPosition(b.getAffineDimExpr(loop));
  });
  return {
      b.make<arith::ConstantOp>(DenseElementsAttr::get(type, ArrayRef(scales))),
      AffineMap::getMultiDimMapWithTargets(resultMap.getNumResults(), dims,
                                           b.getContext())};
}

/// The order of the dimensions of an operand that has its channels last.
static SmallVector<int64_t> putChannelsLast(const Contraction &contraction,
                                            AffineMap map) {
  auto order = llvm::to_vector(llvm::seq<int64_t>(map.getNumResults()));
  auto isChannel = [&](int64_t dim) {
    return llvm::any_of(contraction.groups, [&](unsigned loop) {
      return map.getResult(dim).isFunctionOfDim(loop);
    });
  };
  llvm::sort(order, [&](int64_t x, int64_t y) {
    return std::pair(isChannel(x), x) < std::pair(isChannel(y), y);
  });
  return order;
}

static AffineMap permute(AffineMap map, ArrayRef<int64_t> order) {
  return map.getSubMap(SmallVector<unsigned>(order.begin(), order.end()));
}

void qopt::selectDepthwise(RewriterBase &rewriter,
                           const Contraction &contraction) {
  linalg::LinalgOp op = contraction.op;
  OutputLoops loops(op);
  std::optional<CodedOperand> input =
      traceWholeSums(loops, contraction.input->getOperandNumber());
  std::optional<ConstantWeight> weight =
      ConstantWeight::get(contraction, contraction.reductions);
  if (!input || !weight || !weight->scheme ||
      chooseIntegerBlock(weight->scheme.getFormat().element, weight->block,
                         0) != 0)
    return;

  rewriter.setInsertionPoint(op);
  ExprBuilder b(rewriter, op.getLoc());
  Value init = op.getDpsInits()[0];
  AffineMap inputMap = contraction.getInputMap();
  AffineMap resultMap = op.getIndexingMapsArray().back();
  // Fusion moves these transposes, so the sums end up laid out as the input is.
  SmallVector<int64_t> from = putChannelsLast(contraction, inputMap);
  SmallVector<int64_t> to = putChannelsLast(contraction, resultMap);
  Value codes = input->buildCodes(b, /*center=*/true).codes;
  Type i32 = b.getI32Type();
  Value sums =
      buildGeneric(
          b,
          {{buildTransposed(b, codes, from), permute(inputMap, from)},
           buildCodes(b, contraction, *weight)},
          {{buildFilled(b, applyPermutation(getSizes(b, init), to), i32, 0),
            permute(resultMap, to)}},
          [&](ExprBuilder &b, ValueRange args) {
            Value x = b.resize(args[0], i32, /*isSigned=*/true);
            Value w = b.resize(args[1], i32, /*isSigned=*/true);
            return SmallVector<Value>{b.add(args[2], b.mul(x, w))};
          })
          .getResult(0);
  sums = buildTransposed(b, sums, invertPermutationVector(to));
  MappedTensor scales = buildScales(b, contraction, *weight, resultMap);
  replaceWithCasts(rewriter, op,
                   scaleSums(b, sums, input->getScales(0), scales, init));
}

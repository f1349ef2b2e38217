//===- SelectContraction.cpp - Chooses how to multiply --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Codegen/CPU/Select.h"

#include "Codegen/CPU/ContractionInput.h"
#include "Codegen/CPU/WeightPacking.h"
#include "Codegen/Common/KernelOps.h"
#include "Conversion/OpLowering.h"
#include "Target/Tiling.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::qopt;

namespace {
class ContractionRewriter {
public:
  ContractionRewriter(RewriterBase &rewriter, const Contraction &contraction,
                      const CPUTarget &target);
  /// The value that replaces the contraction.
  Value rewrite(bool simulate);

private:
  SmallVector<OpFoldResult> getExtents(ArrayRef<unsigned> loops) const;
  /// `map` on the given loops of the contraction, in that order.
  AffineMap onLoops(AffineMap map, ArrayRef<unsigned> loops) const;
  void setReductionOrder(SmallVector<unsigned> order);
  RunInput layOut(MappedTensor &input, int64_t block, int64_t group);
  Value buildMatrices(MappedTensor source, ArrayRef<unsigned> depth);
  Value buildPanels(Value matrices, PanelLayout layout = {32, 32});
  Panels packAtRunTime(const PanelRequest &request);
  kernel::ContractOp create(const RunInput &input, Panels panels,
                            unsigned fieldBits);
  kernel::ContractOp rewriteFloat();
  kernel::ContractOp rewriteInteger(QuantizedInput input, int64_t block);
  Value finish(Value product);

  ExprBuilder b;
  const Contraction &contraction;
  linalg::LinalgOp op;
  const CPUTarget &target;
  SmallVector<OpFoldResult> extents;
  SmallVector<int64_t> inputOrder;
  SmallVector<unsigned> parallel;
  SmallVector<unsigned> reductions;
  LoopSpace space;
  /// From the loops of `space` to the input as it is given.
  AffineMap inputMap;
  std::optional<ConstantWeight> weight;
  /// In place of `weight`, for integer products with one that is not constant.
  OutputLoops outputLoops;
  std::optional<CodedOperand> codedWeight;
  OpFoldResult columns;
  int64_t width;
};
} // namespace

ContractionRewriter::ContractionRewriter(RewriterBase &rewriter,
                                         const Contraction &contraction,
                                         const CPUTarget &target)
    : b(rewriter, contraction.op->getLoc()), contraction(contraction),
      op(contraction.op), target(target),
      inputOrder(getChannelsLastOrder(contraction)), outputLoops(op) {
  for (Range range : op.createLoopRanges(b, b.getLoc()))
    extents.push_back(range.size);
  // One operand may know an extent that another leaves open.
  for (OpOperand &operand : op->getOpOperands())
    for (auto [expr, extent] :
         llvm::zip_equal(op.getMatchingIndexingMap(&operand).getResults(),
                         op.getShape(&operand)))
      if (isa<AffineDimExpr>(expr) && ShapedType::isStatic(extent))
        extents[cast<AffineDimExpr>(expr).getPosition()] =
            b.getIndexAttr(extent);

  parallel = contraction.groups;
  llvm::append_range(parallel, contraction.rows);
  Value count = b.index(1);
  for (OpFoldResult extent : getExtents(contraction.columns))
    count = b.mul(count, toValue(b, extent));
  columns = getAsOpFoldResult(count);
  width = choosePanelWidth(target, getConstantIntValue(columns));
}

SmallVector<OpFoldResult>
ContractionRewriter::getExtents(ArrayRef<unsigned> loops) const {
  return llvm::map_to_vector(loops,
                             [&](unsigned loop) { return extents[loop]; });
}

AffineMap ContractionRewriter::onLoops(AffineMap map,
                                       ArrayRef<unsigned> loops) const {
  MLIRContext *context = map.getContext();
  SmallVector<AffineExpr> dims(map.getNumDims(),
                               getAffineConstantExpr(0, context));
  for (auto [position, loop] : llvm::enumerate(loops))
    dims[loop] = getAffineDimExpr(position, context);
  return map.replaceDimsAndSymbols(dims, {}, loops.size(), 0);
}

void ContractionRewriter::setReductionOrder(SmallVector<unsigned> order) {
  reductions = std::move(order);
  auto loops = llvm::to_vector(llvm::concat<unsigned>(parallel, reductions));
  space = {getExtents(loops), static_cast<unsigned>(parallel.size())};
  inputMap = onLoops(contraction.getInputMap(), loops);
  weight = ConstantWeight::get(contraction, reductions);
}

RunInput ContractionRewriter::layOut(MappedTensor &input, int64_t block,
                                     int64_t group) {
  input.tensor = buildTransposed(b, input.tensor, inputOrder);
  input.map = input.map.getSubMap(
      SmallVector<unsigned>(inputOrder.begin(), inputOrder.end()));
  if (block == 0)
    return cutIntoRuns(b, input, space, group);
  flattenToBlocks(b, input, space, block);
  return cutIntoBlocks(b, input, space, block, group);
}

/// `source`, which is mapped from the loops of the contraction, as [group,
/// `depth`, column] with whole panels of columns. Floats become f32.
Value ContractionRewriter::buildMatrices(MappedTensor source,
                                         ArrayRef<unsigned> depth) {
  const SmallVector<unsigned> &groups = contraction.groups;
  auto loops = llvm::to_vector_of<unsigned>(
      llvm::concat<const unsigned>(groups, depth, contraction.columns));
  Type element = getElementTypeOrSelf(source.tensor);
  bool isFloat = isa<FloatType>(element);
  Value matrices =
      buildElementwise(b, getExtents(loops), isFloat ? b.getF32Type() : element,
                       {{source.tensor, onLoops(source.map, loops)}},
                       [&](ExprBuilder &b, ValueRange args) {
                         return isFloat ? emitWiden(b, args[0]) : args[0];
                       });
  matrices = buildCollapsed(b, matrices, 0, groups.size());
  matrices = buildCollapsed(b, matrices, 1, depth.size());
  matrices = buildCollapsed(b, matrices, 2, contraction.columns.size());
  Value panels = b.ceilDiv(toValue(b, columns), width);
  return buildPadded(b, matrices, 2, b.mul(panels, width), 0);
}

/// Cuts `matrices` into [group, panel, word, column in panel].
Value ContractionRewriter::buildPanels(Value matrices, PanelLayout layout) {
  int64_t count = layout.getElementsPerWord();
  Value words = b.ceilDiv(b.getExtent(matrices, 1), count);
  if (count > 1)
    matrices = buildPadded(b, matrices, 1, b.mul(words, count), 0);
  SmallVector<AffineExpr> d(4);
  bindDimsList(b.getContext(), MutableArrayRef(d));
  SmallVector<MappedTensor> fields;
  for (int64_t i : llvm::seq(count))
    fields.push_back(
        {matrices,
         AffineMap::get(4, 0, {d[0], d[2] * count + i, d[1] * width + d[3]},
                        b.getContext())});
  Type type = count == 1 ? getElementTypeOrSelf(matrices) : b.getI32Type();
  Value panels = b.ceilDiv(toValue(b, columns), width);
  return buildElementwise(
      b, {getSizes(b, matrices)[0], panels, words, b.getIndexAttr(width)}, type,
      fields, [&](ExprBuilder &b, ValueRange args) -> Value {
        if (count == 1)
          return args[0];
        Value word = b.constant(type, 0);
        for (int64_t i : llvm::seq(count))
          word = b.bitOr(
              word, b.shiftLeft(b.resize(args[i], type), layout.getShift(i)));
        return word;
      });
}

/// What `packWeight` gives for a constant, from ops that run on each call.
Panels ContractionRewriter::packAtRunTime(const PanelRequest &request) {
  assert(request.signedFields && !request.blocked && "codes are signed bytes");
  IntegerOperand operand = codedWeight->buildCodes(b, /*center=*/false);
  MappedTensor codes{operand.codes, contraction.getWeightMap()};
  AffineMap resultMap = op.getIndexingMapsArray().back();
  auto packParams = [&](Value tensor, AffineMap map) {
    return buildPanels(buildMatrices({tensor, map}, {}));
  };

  Panels result;
  result.words = buildPanels(buildMatrices(codes, reductions), request.layout);
  MappedTensor scales = codedWeight->getScales(0);
  AffineMap paramMap = scales.map.compose(resultMap);
  result.scales = packParams(scales.tensor, paramMap);
  Type i32 = b.getI32Type();
  Value offsets;
  if (Value zeroPoints = operand.zeroPoint.tensor) {
    offsets = buildMap(b, zeroPoints, i32,
                       [](ExprBuilder &b, Value x) { return b.sub(0, x); });
    result.offsets = packParams(offsets, paramMap);
  }
  if (!request.needsSums)
    return result;

  auto kept = llvm::to_vector_of<unsigned>(
      llvm::concat<const unsigned>(contraction.groups, contraction.columns));
  SmallVector<unsigned> loops = kept;
  llvm::append_range(loops, reductions);
  MappedTensor sums{
      buildFilled(b, getExtents(kept), i32, 0),
      b.getMultiDimIdentityMap(loops.size()).getMajorSubMap(kept.size())};
  linalg::GenericOp sum =
      buildGeneric(b,
                   {{codes.tensor, onLoops(codes.map, loops)},
                    {offsets, onLoops(paramMap, loops)}},
                   sums, [&](ExprBuilder &b, ValueRange args) {
                     Value term = b.resize(args[0], i32, /*isSigned=*/true);
                     return SmallVector<Value>{
                         b.add(args[2], args[1] ? b.add(term, args[1]) : term)};
                   });
  result.sums =
      packParams(sum.getResult(0), AffineMap::getMultiDimMapWithTargets(
                                       op.getNumLoops(), kept, b.getContext()));
  return result;
}

kernel::ContractOp ContractionRewriter::create(const RunInput &input,
                                               Panels panels,
                                               unsigned fieldBits) {
  SmallVector<OpFoldResult> sizes = getExtents(parallel);
  sizes.push_back(columns);
  Value init = buildEmpty(b, sizes, b.getF32Type());
  return b.make<kernel::ContractOp>(
      init.getType(), input.tensor, panels.words, input.run, input.segments,
      /*input_scale=*/Value(), /*input_offset=*/Value(), /*input_sum=*/Value(),
      panels.scales, panels.offsets, panels.sums, init, input.map,
      contraction.groups.size(), input.runRank, fieldBits,
      /*param_map=*/AffineMapAttr(), /*scheme=*/SchemeAttr(),
      /*stored_type=*/TypeAttr(), /*weight_type=*/TypeAttr());
}

kernel::ContractOp ContractionRewriter::rewriteFloat() {
  MappedTensor input{contraction.input->get(), inputMap};
  if (!getElementTypeOrSelf(input.tensor).isF32())
    input.tensor = buildMap(b, input.tensor, b.getF32Type(), emitWiden);
  int64_t block = weight ? weight->block : 0;
  RunInput runs = layOut(input, block, /*group=*/1);
  if (!weight) {
    Value matrices = buildMatrices(
        {contraction.weight->get(), contraction.getWeightMap()}, reductions);
    return create(runs, {buildPanels(matrices), {}, {}, {}}, 32);
  }

  unsigned bits = weight->storedType.getIntOrFloatBitWidth();
  PanelRequest request{
      {32, bits}, width, *getConstantIntValue(runs.run), block != 0};
  kernel::ContractOp result =
      create(runs, packWeight(b, b.getLoc(), *weight, request), bits);
  result.setBlocked(request.blocked);
  result.setWeightType(weight->valueType);
  if (weight->scheme)
    result.setSchemeAttr(weight->scheme);
  else
    result.setStoredType(weight->storedType);
  return result;
}

kernel::ContractOp ContractionRewriter::rewriteInteger(QuantizedInput quantized,
                                                       int64_t block) {
  bool wideSum =
      weight && block == 0 &&
      static_cast<int64_t>(weight->offsets.depth.size()) > kMaxExactDepth;
  block = wideSum ? kMaxExactDepth : block;
  IntegerForm form =
      chooseIntegerForm(target,
                        weight ? weight->scheme.getFormat().element
                               : Element{ElementKind::Signed, 8},
                        block != 0);

  // Words hold the codes less their zero point. Bytes hold them plus a shift
  // that gives them the right sign, and a correction follows.
  DequantizeOp source = quantized.op;
  Element element = source.getScheme().getFormat().element;
  bool inWords = form.layout.laneBits == 16;
  int shift = 0;
  if (!inWords && form.signedInput != (element.kind == ElementKind::Signed))
    shift = form.signedInput ? -128 : 128;
  MappedTensor input{source.getInput(), inputMap};
  Type lane = b.getIntegerType(form.layout.laneBits);
  if (shift != 0 || getElementTypeOrSelf(input.tensor) != lane)
    input.tensor = buildElementwise(
        b, getSizes(b, input.tensor), lane,
        {identity(input.tensor),
         {inWords ? Value(source.getZeroPoint()) : Value(),
          getParamMap(source.getScheme(), source.getType().getRank())}},
        [&](ExprBuilder &b, ValueRange args) {
          bool isSigned = element.kind == ElementKind::Signed;
          Value code = b.add(b.resize(args[0], lane, isSigned), shift);
          return args[1] ? b.sub(code, b.resize(args[1], lane, isSigned))
                         : code;
        });
  Value offsets;
  if (!inWords && source.getZeroPoint())
    offsets =
        buildMap(b, source.getZeroPoint(), b.getI32Type(),
                 [&](ExprBuilder &b, Value zeroPoint) {
                   return b.sub(-shift, emitLoadCode(b, zeroPoint, element));
                 });
  else if (shift != 0)
    offsets =
        buildFilled(b, getSizes(b, source.getScale()), b.getI32Type(), -shift);
  Value scales = source.getScale();
  if (!getElementTypeOrSelf(scales).isF32())
    scales = buildMap(b, scales, b.getF32Type(), emitWiden);

  RunInput runs = layOut(input, block, form.layout.getGroup());
  PanelRequest request{form.layout,
                       width,
                       *getConstantIntValue(runs.run),
                       block != 0,
                       form.signedWeights,
                       offsets != nullptr};
  Panels panels = weight ? packWeight(b, b.getLoc(), *weight, request)
                         : packAtRunTime(request);
  Value sums;
  if (panels.offsets || panels.uniformOffset != 0)
    sums = sumInput(b, input, space, block, form.signedInput,
                    panels.offsets ? 1 : panels.uniformOffset);

  kernel::ContractOp result = create(runs, panels, form.layout.fieldBits);
  result.getInputScaleMutable().assign(scales);
  if (offsets)
    result.getInputOffsetMutable().assign(offsets);
  if (sums)
    result.getInputSumMutable().assign(sums);
  result.setParamMap(quantized.paramMap);
  result.setSignedWeights(form.signedWeights);
  result.setBlocked(block != 0);
  result.setWideSum(wideSum);
  return result;
}

static bool isZero(Value tensor) {
  auto fill = tensor.getDefiningOp<linalg::FillOp>();
  return matchPattern(fill ? fill.value() : tensor, m_AnyZeroFloat());
}

/// Adds the initial value to the product, and restores its layout and type.
Value ContractionRewriter::finish(Value product) {
  product = buildExpanded(b, product, parallel.size(),
                          getExtents(contraction.columns));
  auto loops = llvm::to_vector_of<unsigned>(llvm::concat<const unsigned>(
      std::as_const(parallel), contraction.columns));
  Value init = op.getDpsInits()[0];
  Type element = getElementTypeOrSelf(init);
  AffineMap resultMap = onLoops(op.getIndexingMapsArray().back(), loops);
  if (!isZero(init) || !element.isF32())
    product = buildElementwise(
        b, getSizes(b, product), element,
        {identity(product), {isZero(init) ? Value() : init, resultMap}},
        [&](ExprBuilder &b, ValueRange args) {
          return emitNarrow(
              b, args[1] ? b.add(args[0], emitWiden(b, args[1])) : args[0],
              element);
        });
  SmallVector<int64_t> order;
  for (unsigned dim : llvm::seq(resultMap.getNumResults()))
    order.push_back(resultMap.getDimPosition(dim));
  return buildCast(b, buildTransposed(b, product, order), init.getType());
}

Value ContractionRewriter::rewrite(bool simulate) {
  // The reduction follows the input through memory ...
  ArrayRef<AffineExpr> exprs = contraction.getInputMap().getResults();
  SmallVector<unsigned> order = contraction.reductions;
  auto sortBy = [&](auto key) {
    llvm::sort(order, [&](unsigned x, unsigned y) {
      return std::pair(key(x), x) < std::pair(key(y), y);
    });
    setReductionOrder(order);
  };
  sortBy([&](unsigned loop) {
    return llvm::find_if(inputOrder, [&](int64_t dim) {
      return exprs[dim].isFunctionOfDim(loop);
    });
  });
  // ... unless the weight has blocks, which must stay together.
  if (weight && weight->block != 0 && order.size() > 1)
    sortBy([&](unsigned loop) {
      const WeightView::Dim &dim =
          contraction.view->dims[contraction.getWeightDims(loop).front()];
      return dim.empty() ? 0 : -dim.front().stride;
    });

  std::optional<QuantizedInput> input =
      QuantizedInput::match({contraction.input->get(), inputMap}, space);
  if (!simulate && input && weight && weight->scheme)
    if (std::optional<int64_t> block = chooseIntegerBlock(
            weight->scheme.getFormat().element, weight->block, input->block))
      return finish(rewriteInteger(*input, *block));
  // Panels that are packed at run time have a single run.
  if (!simulate && input && input->block == 0 && !weight &&
      reductions.size() == 1 && !contraction.isConvolution())
    codedWeight =
        traceWholeSums(outputLoops, contraction.weight->getOperandNumber());
  if (codedWeight)
    return finish(rewriteInteger(*input, /*block=*/0));
  return finish(rewriteFloat());
}

/// Whether a kernel can compute `contraction`, and has anything to compute.
static bool isSuitable(const Contraction &contraction) {
  return llvm::all_of(contraction.op->getOperandTypes(), [](Type type) {
    auto tensor = cast<RankedTensorType>(type);
    return isa<Float32Type, Float16Type, BFloat16Type>(
               tensor.getElementType()) &&
           !tensor.getEncoding() && !llvm::is_contained(tensor.getShape(), 0);
  });
}

void qopt::selectContraction(RewriterBase &rewriter, Operation *op,
                             const CPUTarget &target, bool simulate) {
  // The weight is the operand that is constant, and else the second.
  std::optional<Contraction> chosen;
  for (unsigned index : {1, 0}) {
    std::optional<Contraction> next = Contraction::match(op, index);
    if (!next || !isSuitable(*next))
      continue;
    if (next->columns.empty()) {
      // Only one operand of a convolution can be its weight.
      if (next->isConvolution() && !simulate)
        return selectDepthwise(rewriter, *next);
      continue;
    }
    bool isConstant = ConstantWeight::get(*next, {}).has_value();
    if (!chosen || isConstant)
      chosen = std::move(next);
    if (isConstant)
      break;
  }
  if (!chosen)
    return;
  rewriter.setInsertionPoint(op);
  rewriter.replaceOp(
      op, ContractionRewriter(rewriter, *chosen, target).rewrite(simulate));
}

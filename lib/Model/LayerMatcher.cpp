//===- LayerMatcher.cpp - Recognizes single layers ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Model/LayerMatcher.h"

#include "Dialect/Expansion.h"
#include "Dialect/Folding.h"
#include "Model/LayerForms.h"
#include "Support/Errors.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Interfaces/CallInterfaces.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "qopt/Dialect/Constants.h"

using namespace mlir;
using namespace mlir::qopt;

/// Looks through rearrangements.
static Value getSource(Value value) {
  std::optional<WeightView> view = WeightView::trace(value);
  return view ? view->source : value;
}

Value qopt::skipExtension(Value value) {
  if (auto extend = value.getDefiningOp<arith::ExtFOp>())
    return extend.getIn();
  auto op = value.getDefiningOp<linalg::LinalgOp>();
  if (!op || op.getNumDpsInputs() != 1 || op.getNumDpsInits() != 1 ||
      !op.isAllParallelLoops() || !isa<TensorType>(op->getOperand(0).getType()))
    return value;
  Block *body = op.getBlock();
  auto extend =
      body->getTerminator()->getOperand(0).getDefiningOp<arith::ExtFOp>();
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  return extend && extend.getIn() == body->getArgument(0) &&
                 maps[0] == maps[1] && maps[0].isPermutation()
             ? op->getOperand(0)
             : value;
}

/// The constant that `value` is or extends, or that qopt's ops make it from.
static ElementsAttr getStoredConstant(Value value) {
  while (true) {
    value = getSource(value);
    Operation *op = value.getDefiningOp();
    if (!isa_and_nonnull<ScaledOpInterface, WidenOp, PackOp, UnpackOp>(op))
      return getConstantAttr(skipExtension(value));
    value = op->getOperand(0);
  }
}

/// Whether `root` is computed from constant tensors and nothing else. The
/// search is bounded, since it would otherwise walk the whole model each time.
static bool dependsOnConstantsOnly(Value root) {
  constexpr size_t kMaxValues = 64;
  llvm::SmallSetVector<Value, 16> values;
  values.insert(root);
  bool hasConstant = false;
  for (size_t i = 0; i < values.size(); ++i) {
    Operation *op = values[i].getDefiningOp();
    if (getConstantAttr(values[i])) {
      hasConstant = true;
      continue;
    }
    if (!op || !isMemoryEffectFree(op) || values.size() > kMaxValues)
      return false;
    op->walk([&](Operation *nested) {
      for (Value operand : nested->getOperands())
        if (!operand.getType().isIndex() &&
            !op->isAncestor(operand.getParentRegion()->getParentOp()))
          values.insert(operand);
    });
  }
  return hasConstant;
}

/// The function with a body whose result `value` is, or null.
static FunctionOpInterface getCallee(Value value) {
  auto call = value.getDefiningOp<CallOpInterface>();
  auto callee = dyn_cast_or_null<FunctionOpInterface>(
      call ? call.resolveCallable() : nullptr);
  return callee && callee.getFunctionBody().hasOneBlock() ? callee : nullptr;
}

/// Whether some chain of calls and returns passes a constant to `value`.
static bool receivesConstant(Value value, DenseSet<Value> &visited) {
  value = skipExtension(getSource(value));
  if (FunctionOpInterface callee = getCallee(value)) {
    Operation *exit = callee.front().getTerminator();
    unsigned number = cast<OpResult>(value).getResultNumber();
    return visited.insert(value).second && number < exit->getNumOperands() &&
           receivesConstant(exit->getOperand(number), visited);
  }
  auto argument = dyn_cast<BlockArgument>(value);
  if (!argument)
    return getStoredConstant(value) != nullptr;
  Operation *function = argument.getOwner()->getParentOp();
  if (!isa<FunctionOpInterface>(function) ||
      !argument.getOwner()->isEntryBlock() || !visited.insert(argument).second)
    return false;
  auto uses = SymbolTable::getSymbolUses(function, function->getParentOp());
  return uses && llvm::any_of(*uses, [&](const SymbolTable::SymbolUse &use) {
           auto call = dyn_cast<CallOpInterface>(use.getUser());
           return call &&
                  receivesConstant(
                      call.getArgOperands()[argument.getArgNumber()], visited);
         });
}

/// Records why `op` is no layer, if `weight` looks like a weight all the same.
static bool explainWeight(Operation *op, LayerKind kind, Value weight,
                          ModelLayers &found) {
  Value source = skipExtension(getSource(weight));
  auto skip = [&](std::string reason, Operation *function = nullptr) {
    found.skipped.push_back({op, kind, std::move(reason), function});
    return true;
  };
  Operation *producer = source.getDefiningOp();
  DenseSet<Value> visited;
  if (!producer)
    return receivesConstant(source, visited) &&
           skip("its weight is an argument; inline the function",
                source.getParentBlock()->getParentOp());
  if (getCallee(source) && receivesConstant(source, visited))
    return skip("its weight is the result of a call; inline the function",
                getCallee(source));
  if (producer->hasAttrOfType<SymbolRefAttr>("global"))
    return skip("its weight is a global that is mutable or has no value");
  if (isa<CallOpInterface>(producer) && producer->getNumOperands() == 0)
    return skip("its weight is the result of a call that does not return a "
                "constant");
  return dependsOnConstantsOnly(source) &&
         skip(llvm::formatv("its weight is computed by '{0}', and must be a "
                            "constant or a transpose, broadcast or reshape of "
                            "one",
                            getSource(weight).getDefiningOp()->getName()));
}

/// The nearest word for `scheme`; `perAxis` names one scale for each index.
static SchemeWord getWord(SchemeAttr scheme, SchemeWord::Grain perAxis) {
  const Granularity &granularity = scheme.getGranularity();
  SchemeWord word;
  word.format = scheme.getFormat();
  if (granularity.isPerAxis())
    word.grain = perAxis;
  if (granularity.isBlocked()) {
    word.grain = SchemeWord::Grain::Block;
    word.blockSize = *llvm::max_element(granularity.blocks);
  }
  return word;
}

static SchemeWord getWeightWord(const Layer &layer) {
  if (layer.decoder) {
    if (auto origin = layer.decoder->getAttrOfType<OriginAttr>("origin"))
      return llvm::cantFail(parseSchemeWord(origin.getWord()));
    if (auto scaled = dyn_cast<ScaledOpInterface>(layer.decoder))
      return getWord(scaled.getScheme(), SchemeWord::Grain::Channel);
  }
  Type stored = layer.constant.getElementType();
  SchemeWord word;
  word.kind = stored.isF16()    ? SchemeWord::Kind::F16
              : stored.isBF16() ? SchemeWord::Kind::BF16
                                : SchemeWord::Kind::F32;
  return word;
}

/// The factors of `dims` that are no broadcast. The dimensions come in the
/// order of the source, so that a transpose does not change the matrix.
static WeightView::Dim getFactors(const WeightView &view,
                                  ArrayRef<unsigned> dims) {
  SmallVector<WeightView::Dim> kept;
  for (unsigned dim : dims) {
    WeightView::Dim factors = llvm::filter_to_vector<2>(
        view.dims[dim], [](WeightView::Factor f) { return f.stride != 0; });
    if (!factors.empty())
      kept.push_back(std::move(factors));
  }
  llvm::sort(kept, [](const auto &a, const auto &b) {
    return a.front().stride > b.front().stride;
  });
  WeightView::Dim result;
  for (const WeightView::Dim &factors : kept)
    llvm::append_range(result, factors);
  return result;
}

static int64_t getSize(const WeightView::Dim &factors) {
  int64_t size = 1;
  for (WeightView::Factor factor : factors)
    size *= factor.size;
  return size;
}

static llvm::Error checkElement(StringRef role, Value value) {
  Type element = getElementTypeOrSelf(value);
  if (getFloatFormat(element))
    return llvm::Error::success();
  return makeError("its {0} is {1}, and must be f32, f16 or bf16", role,
                   element);
}

/// Fills in the weight of `layer`, whose `view` ends in a stored constant.
static llvm::Error describeWeight(Layer &layer, ArrayRef<unsigned> rowDims,
                                  ArrayRef<unsigned> columnDims) {
  Value source = layer.view.source;
  if (llvm::Error error = checkElement("weight", source))
    return error;
  for (Value value : {source, layer.weight->get()})
    if (cast<RankedTensorType>(value.getType()).getEncoding())
      return makeError("its weight has an encoding, which codes would lose");
  auto type = cast<ShapedType>(source.getType());
  layer.elementType = cast<FloatType>(type.getElementType());
  layer.constant = getStoredConstant(source);
  if (!getConstantAttr(skipExtension(source)))
    layer.decoder = source.getDefiningOp();
  layer.weightWord = getWeightWord(layer);
  if (isa<SplatElementsAttr>(layer.constant) &&
      isTooLargeToExpand(type.getShape()))
    return makeError("its weight repeats one value more than 2^32 times");
  layer.rowFactors = getFactors(layer.view, rowDims);
  layer.columnFactors = getFactors(layer.view, columnDims);
  layer.rows = getSize(layer.rowFactors);
  layer.columns = getSize(layer.columnFactors);
  if (type.getNumElements() == 0)
    return makeError("its weight is empty");
  if (layer.rows * layer.columns != type.getNumElements())
    return makeError("it reads only {0} of the {1} elements of its weight",
                     layer.rows * layer.columns, type.getNumElements());
  if (!ConstantData::get(layer.constant))
    return makeError("the data of its weight is missing, or is neither 'dense' "
                     "nor 'dense_resource'");
  return llvm::Error::success();
}

static void describeActivation(Layer &layer) {
  layer.floatInput = layer.input;
  Operation *op = layer.input->get().getDefiningOp();
  if (!isa_and_nonnull<DequantizeOp, FakeQuantizeOp>(op))
    return;
  auto scaled = cast<ScaledOpInterface>(op);
  Operation *quantizer = isa<DequantizeOp>(op)
                             ? scaled.getInput().getDefiningOp<QuantizeOp>()
                             : op;
  layer.floatInput = quantizer ? &quantizer->getOpOperand(0) : nullptr;
  auto params = scaled.getScale().getDefiningOp<QParamsOp>();
  layer.activationMode = params && params.getMin().getDefiningOp<RangeOp>()
                             ? ActivationMode::Dynamic
                             : ActivationMode::Static;

  SchemeWord word = getWord(scaled.getScheme(), SchemeWord::Grain::Row);
  // Beyond rank 2, a row is written as a tile that spans the reduction.
  const Granularity &granularity = scaled.getScheme().getGranularity();
  if (!granularity.axis &&
      llvm::product_of(granularity.blocks) == layer.columns &&
      granularity.isBlocked()) {
    word.grain = SchemeWord::Grain::Row;
    word.blockSize = 0;
  }
  if (layer.activationMode == ActivationMode::Dynamic)
    word.method = params.getMin().getDefiningOp<RangeOp>().getMethodOrDefault();
  layer.activationWord = word;
}

static void add(Layer layer, llvm::Error error, ModelLayers &found) {
  if (error)
    found.skipped.push_back(
        {layer.op, layer.kind, toString(std::move(error)), {}});
  else
    found.layers.push_back(std::move(layer));
}

static LayerKind getKind(const Contraction &contraction) {
  return contraction.isConvolution() ? LayerKind::Convolution
                                     : LayerKind::Matmul;
}

static llvm::Error describeContraction(Layer &layer,
                                       const Contraction &contraction) {
  layer.kind = getKind(contraction);
  layer.contraction = contraction;
  layer.weight = contraction.weight;
  layer.input = contraction.input;
  layer.view = *contraction.view;
  SmallVector<unsigned> rowDims = contraction.getWeightDims(contraction.groups);
  llvm::append_range(rowDims, contraction.getWeightDims(contraction.columns));
  if (llvm::Error error = describeWeight(
          layer, rowDims, contraction.getWeightDims(contraction.reductions)))
    return error;
  // Such a product scales its input, as when it turns positions into angles.
  if (layer.columns == 1 && layer.hasFloatWeight())
    return makeError("it sums over one weight only");
  describeActivation(layer);
  return checkElement("input", layer.input->get());
}

/// Adds `contraction` as a layer, or as a skipped one, if its weight is stored.
static bool addContraction(const Contraction &contraction, ModelLayers &found) {
  if (!contraction.view || !getStoredConstant(contraction.view->source))
    return false;
  Layer layer;
  layer.op = contraction.weight->getOwner();
  llvm::Error error = describeContraction(layer, contraction);
  add(std::move(layer), std::move(error), found);
  return true;
}

static void matchContraction(linalg::LinalgOp op, ModelLayers &found) {
  SmallVector<Contraction, 2> candidates;
  for (unsigned weightIndex : {1, 0})
    if (std::optional<Contraction> match = Contraction::match(op, weightIndex))
      candidates.push_back(std::move(*match));

  for (const Contraction &contraction : candidates)
    if (addContraction(contraction, found))
      return;
  for (const Contraction &contraction : candidates)
    if (explainWeight(op, getKind(contraction), contraction.weight->get(),
                      found))
      return;

  if (!candidates.empty() ||
      !isa<linalg::ContractionOpInterface, linalg::ConvolutionOpInterface>(*op))
    return;
  LayerKind kind = isa<linalg::ConvolutionOpInterface>(*op)
                       ? LayerKind::Convolution
                       : LayerKind::Matmul;
  if (op.hasPureBufferSemantics())
    found.skipped.push_back(
        {op, kind, "it works on memrefs, and must work on tensors", {}});
  else if (llvm::any_of(op.getDpsInputs(), [](Value input) {
             return isa<FloatType>(getElementTypeOrSelf(input)) &&
                    getStoredConstant(input);
           }))
    found.skipped.push_back(
        {op,
         kind,
         "it is not a float sum of products in its operands' type",
         {}});
}

/// Matches the lookup `op`, which selects along the `entryDims` of `table`.
static void matchLookup(Operation *op, OpOperand &table,
                        function_ref<bool(unsigned)> isEntryDim,
                        ModelLayers &found) {
  auto type = dyn_cast<RankedTensorType>(table.get().getType());
  if (!type || !isa<FloatType>(type.getElementType()))
    return;
  SmallVector<unsigned> entryDims, widthDims;
  for (unsigned dim = 0; dim < type.getRank(); ++dim)
    (isEntryDim(dim) ? entryDims : widthDims).push_back(dim);
  if (entryDims.empty() || llvm::all_of(widthDims, [&](unsigned dim) {
        return type.getDimSize(dim) == 1;
      }))
    return;

  std::optional<WeightView> view = WeightView::trace(table.get());
  if (!view || !getStoredConstant(view->source)) {
    explainWeight(op, LayerKind::Embedding, table.get(), found);
    return;
  }
  Layer layer;
  layer.kind = LayerKind::Embedding;
  layer.op = op;
  layer.weight = &table;
  layer.view = std::move(*view);
  llvm::Error error = describeWeight(layer, entryDims, widthDims);
  add(std::move(layer), std::move(error), found);
}

/// Whether `index` in `body` depends on a tensor's elements, and not only on
/// the loops.
static bool dependsOnData(Value index, Block *body) {
  llvm::SmallSetVector<Value, 8> values;
  values.insert(index);
  for (size_t i = 0; i < values.size(); ++i) {
    Value value = values[i];
    if (value.getParentBlock() != body)
      continue;
    Operation *op = value.getDefiningOp();
    if (!op || isa<tensor::ExtractOp>(op))
      return true;
    values.insert_range(op->getOperands());
  }
  return false;
}

static void matchForeignLayer(Operation *op, const LayerForm &form,
                              ModelLayers &found) {
  if (llvm::Error error = verifyForm(op, form)) {
    found.skipped.push_back(
        {op, form.isLookup ? LayerKind::Embedding : LayerKind::Matmul,
         toString(std::move(error)), nullptr});
    return;
  }
  if (form.isLookup)
    return matchLookup(
        op, *form.weight, [](unsigned dim) { return dim == 0; }, found);
  Contraction contraction = *matchForm(form);
  if (!addContraction(contraction, found))
    explainWeight(op, getKind(contraction), form.weight->get(), found);
}

void qopt::matchLayers(Operation *op, ModelLayers &found) {
  if (std::optional<LayerForm> form = getLayerForm(op))
    return matchForeignLayer(op, *form, found);
  if (auto gather = dyn_cast<tensor::GatherOp>(op))
    matchLookup(
        op, gather.getSourceMutable(),
        [&](unsigned dim) {
          return llvm::is_contained(gather.getGatherDims(), dim);
        },
        found);
  auto linalgOp = dyn_cast<linalg::LinalgOp>(op);
  if (!linalgOp)
    return;
  matchContraction(linalgOp, found);
  Block *body = linalgOp.getBlock();
  for (auto extract : body->getOps<tensor::ExtractOp>())
    matchLookup(
        op, extract.getTensorMutable(),
        [&](unsigned dim) {
          return dependsOnData(extract.getIndices()[dim], body);
        },
        found);
}

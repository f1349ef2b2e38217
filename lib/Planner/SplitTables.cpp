//===- SplitTables.cpp - Cuts large tables into pieces --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// A plan gives a weight one scheme, but the rows of a vocabulary are far from
// equally important: tokenizers number the common tokens first, and a token's
// frequency falls about as the inverse of its rank. As layers of their own, the
// first rows can take more bits and the rest fewer.

#include "Planner/SplitTables.h"

#include "Conversion/LinalgBuilder.h"
#include "Dialect/Folding.h"
#include "Numerics/TensorLoops.h"
#include "Support/Errors.h"
#include "Transforms/MatchNames.h"
#include "Transforms/RewriteUtils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/IR/IRMapping.h"
#include "qopt/Analysis/Assumption.h"
#include "qopt/Dialect/Annotations.h"
#include "qopt/Planner/Passes.h"

namespace mlir::qopt {
#define GEN_PASS_DEF_SPLITTABLESPASS
#include "qopt/Planner/Passes.h.inc"
} // namespace mlir::qopt

using namespace mlir;
using namespace mlir::qopt;

/// By Zipf's law, the pieces between these are about equally often read.
static constexpr int64_t kDefaultCuts[] = {1024, 4096, 16384};

namespace {
/// Consecutive rows of a table, as a constant [rows, columns].
struct TablePiece {
  int64_t first;
  int64_t rows;
  bool isLast;
  TypedAttr values;

  std::string getName(const Layer &layer) const {
    return llvm::formatv("{0}.rows{1}-{2}", layer.name, first,
                         first + rows - 1);
  }

  /// Whether `entry` of the table is in this piece or a later one.
  Value isReached(ExprBuilder &b, Value entry) const {
    return b.make<arith::CmpIOp>(arith::CmpIPredicate::uge, entry,
                                 b.index(first));
  }

  /// The row to read for `entry`. An entry of another piece wraps around, so
  /// that no one row seems popular. One beyond the table stays out of range.
  Value getRow(ExprBuilder &b, Value entry) const {
    Value offset = b.sub(entry, b.index(first));
    Value wrapped = b.make<arith::RemUIOp>(offset, b.index(rows));
    return isLast ? b.select(isReached(b, entry), offset, wrapped) : wrapped;
  }
};
} // namespace

//===----------------------------------------------------------------------===//
// What can be split
//===----------------------------------------------------------------------===//

/// The dimension along which a lookup selects.
static unsigned getEntryDim(const Layer &layer) {
  return layer.view.dims.front() == layer.rowFactors ? 0 : 1;
}

static bool isPlainLookup(const Layer &layer) {
  if (layer.view.dims.size() != 2 ||
      layer.view.dims[getEntryDim(layer)] != layer.rowFactors ||
      layer.view.dims[1 - getEntryDim(layer)] != layer.columnFactors)
    return false;
  if (isa<tensor::GatherOp>(layer.op))
    return getEntryDim(layer) == 0;
  auto op = dyn_cast<linalg::GenericOp>(layer.op);
  // Each piece repeats the body.
  auto isRepeatable = [](Operation &inner) {
    return isMemoryEffectFree(&inner) || isa<cf::AssertOp>(inner);
  };
  return op && op.hasPureTensorSemantics() && op->getNumResults() == 1 &&
         op.isAllParallelLoops() &&
         layer.weight->getOwner()->getBlock() == op.getBody() &&
         op.getIndexingMapsArray().back().isPermutation() &&
         op.getRegionOutputArgs().front().use_empty() &&
         llvm::all_of(*op.getBody(), isRepeatable);
}

static bool isPlainMatmul(const Layer &layer) {
  const Contraction &contraction = *layer.contraction;
  return layer.kind == LayerKind::Matmul && contraction.op &&
         contraction.groups.empty() && contraction.columns.size() == 1 &&
         contraction.reductions.size() == 1;
}

static auto getTiedLayers(ArrayRef<Layer> layers, const Layer &lead) {
  return llvm::make_filter_range(layers, [&lead](const Layer &layer) {
    return layer.constant == lead.constant;
  });
}

/// Returns an op that reads the values of the weight of `lead` for no layer.
static Operation *findOtherReader(ArrayRef<Layer> layers, const Layer &lead) {
  DenseSet<OpOperand *> known;
  SetVector<Value> forms;
  for (const Layer &layer : getTiedLayers(layers, lead)) {
    known.insert(layer.weight);
    for (Operation *op : layer.view.chain) {
      known.insert(&op->getOpOperand(0));
      forms.insert(op->getResult(0));
    }
  }
  lead.op->getParentOfType<ModuleOp>().walk([&](Operation *op) {
    if (op->getNumResults() == 1 &&
        Attribute(getConstantAttr(op->getResult(0))) == lead.constant)
      forms.insert(op->getResult(0));
  });
  for (Value form : forms)
    for (OpOperand &use : form.getUses())
      if (!known.contains(&use) && !isa<tensor::DimOp>(use.getOwner()))
        return use.getOwner();
  return nullptr;
}

/// Fails with the reason unless all that read the weight of `lead` can be
/// split. One that stayed whole would keep a second copy of it.
static llvm::Error checkSplittable(ArrayRef<Layer> layers, const Layer &lead) {
  for (const Layer &layer : getTiedLayers(layers, lead)) {
    std::string subject = &layer == &lead ? "it" : "'" + layer.name + "'";
    auto sharesOp = [&](const Layer &other) { return other.op == layer.op; };
    if (isQuantized(layer))
      return makeError("{0} is already quantized", subject);
    if (layer.elementType != layer.constant.getElementType())
      return makeError("{0} converts its weight to another type", subject);
    if (llvm::count_if(layers, sharesOp) > 1)
      return makeError("{0} is one of several lookups in one op", subject);
    if (layer.rowFactors.size() != 1 || layer.columnFactors.size() != 1 ||
        !(layer.contraction ? isPlainMatmul(layer) : isPlainLookup(layer)))
      return makeError("{0} is not a plain matmul or lookup of rows", subject);
    if (layer.rowFactors != lead.rowFactors)
      return makeError("{0} reads the weight along another axis", subject);
  }
  if (Operation *reader = findOtherReader(layers, lead))
    return makeError("'{0}' also reads its weight",
                     reader->getName().getStringRef());
  return llvm::Error::success();
}

/// The cuts that leave at least as many rows after them as before.
static ArrayRef<int64_t> getCutsFor(const Layer &layer,
                                    ArrayRef<int64_t> cuts) {
  if (layer.constant.isSplat() || getUnsplitName(layer.name) != layer.name)
    return {};
  return cuts.take_while([&](int64_t cut) { return cut <= layer.rows / 2; });
}

/// The rows of the longest table that is looked up, which is taken to be the
/// vocabulary. A head with a weight of its own has as many.
static int64_t countTokens(ArrayRef<Layer> layers) {
  int64_t most = 0;
  for (const Layer &layer : layers)
    if (layer.kind == LayerKind::Embedding)
      most = std::max(most, layer.rows);
  return most;
}

bool qopt::canSplitTable(ArrayRef<Layer> layers, size_t index) {
  const Layer &layer = layers[index];
  return layer.rows == countTokens(layers) &&
         !getCutsFor(layer, kDefaultCuts).empty() &&
         !llvm::errorToBool(checkSplittable(layers, layer));
}

//===----------------------------------------------------------------------===//
// Rewriting
//===----------------------------------------------------------------------===//

static SmallVector<TablePiece> cutTable(const Layer &layer,
                                        ArrayRef<int64_t> cuts) {
  SmallVector<TablePiece> pieces;
  for (size_t i = 0; i <= cuts.size(); ++i) {
    bool isLast = i == cuts.size();
    int64_t first = i == 0 ? 0 : cuts[i - 1];
    int64_t rows = (isLast ? layer.rows : cuts[i]) - first;
    TablePiece &piece =
        pieces.emplace_back(TablePiece{first, rows, isLast, {}});
    std::vector<float> values(rows * layer.columns);
    layer.getMatrix().read(first, rows, 0, layer.columns, values.data());
    FloatTensor matrix(values.data(), FloatFormat::F32, {rows, layer.columns});
    piece.values = makeFilledAttr(
        RankedTensorType::get(matrix.getShape(), layer.elementType),
        piece.getName(layer), [&](MutableArrayRef<char> out) {
          storeTensor(matrix, *getFloatFormat(layer.elementType), out);
        });
  }
  return pieces;
}

static void setLayerName(Operation *op, StringRef name) {
  op->setAttr(QOptDialect::kNameAttrName,
              StringAttr::get(op->getContext(), name));
}

/// Returns what the matmul `layer` gives for the output channels of `piece`,
/// which lie along `dim` of its result.
static Value buildPieceProduct(ExprBuilder &b, const Layer &layer,
                               const TablePiece &piece, Value table,
                               unsigned dim) {
  const Contraction &contraction = *layer.contraction;
  linalg::LinalgOp op = contraction.op;
  Value init = op.getDpsInits()[0];
  SmallVector<OpFoldResult> sizes = getSizes(b, init);
  sizes[dim] = b.getIndexAttr(piece.rows);
  if (auto fill = init.getDefiningOp<linalg::FillOp>()) {
    Value empty = buildEmpty(b, sizes, getElementTypeOrSelf(init));
    init = b.make<linalg::FillOp>(fill.value(), empty).getResult(0);
  } else {
    SmallVector<OpFoldResult> offsets(sizes.size(), b.getIndexAttr(0));
    SmallVector<OpFoldResult> strides(sizes.size(), b.getIndexAttr(1));
    offsets[dim] = b.getIndexAttr(piece.first);
    init = b.make<tensor::ExtractSliceOp>(init, offsets, sizes, strides);
  }

  SmallVector<Value> inputs = op.getDpsInputs();
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  unsigned weight = layer.weight->getOperandNumber();
  inputs[weight] = table;
  maps[weight] = AffineMap::getMultiDimMapWithTargets(
      op.getNumLoops(), {contraction.columns[0], contraction.reductions[0]},
      b.getContext());
  auto product = b.make<linalg::GenericOp>(init.getType(), inputs, init, maps,
                                           op.getIteratorTypesArray());
  IRMapping mapping;
  op->getRegion(0).cloneInto(&product.getRegion(), mapping);
  setLayerName(product, piece.getName(layer));
  return product.getResult(0);
}

/// Repeats the generic `layer` on `piece`. Where an entry comes before the
/// piece, the result is `earlier`, which is null for the first.
static Value buildPieceExtract(ExprBuilder &b, const Layer &layer,
                               const TablePiece &piece, Value table,
                               Value earlier) {
  auto op = cast<linalg::GenericOp>(layer.op);
  auto extract = cast<tensor::ExtractOp>(layer.weight->getOwner());
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  SmallVector<MappedTensor> inputs;
  for (auto [input, map] : llvm::zip(op.getInputs(), maps))
    inputs.push_back({input, map});
  inputs.push_back({earlier, maps.back()});

  auto buildBody = [&](ExprBuilder &b, ValueRange args) {
    IRMapping mapping;
    mapping.map(op.getRegionInputArgs(), args);
    Value entry;
    for (Operation &inner : op.getBody()->without_terminator()) {
      if (&inner != extract) {
        b.clone(inner, mapping);
        continue;
      }
      unsigned dim = getEntryDim(layer);
      entry = mapping.lookupOrDefault(extract.getIndices()[dim]);
      Value column = mapping.lookupOrDefault(extract.getIndices()[1 - dim]);
      Value element = b.make<tensor::ExtractOp>(
          table, ValueRange{piece.getRow(b, entry), column});
      mapping.map(extract.getResult(), element);
    }
    Value result =
        mapping.lookupOrDefault(op.getBody()->getTerminator()->getOperand(0));
    if (earlier)
      result = b.make<arith::SelectOp>(piece.isReached(b, entry), result,
                                       args[inputs.size() - 1]);
    return SmallVector<Value>{result};
  };
  linalg::GenericOp lookup =
      buildGeneric(b, inputs, {{op.getOutputs()[0], maps.back()}}, buildBody);
  setLayerName(lookup, piece.getName(layer));
  return lookup.getResult(0);
}

/// The same for a `tensor.gather`.
static Value buildPieceGather(ExprBuilder &b, const Layer &layer,
                              const TablePiece &piece, Value table,
                              Value earlier) {
  auto op = cast<tensor::GatherOp>(layer.op);
  Value rows = buildMap(
      b, op.getIndices(), b.getI64Type(), [&](ExprBuilder &b, Value entry) {
        return b.resize(piece.getRow(b, b.resize(entry, b.getIndexType())),
                        b.getI64Type());
      });
  rows = buildCast(b, rows, op.getIndicesType().clone(b.getI64Type()));
  auto lookup =
      b.make<tensor::GatherOp>(op.getType(), table, rows, op.getGatherDims());
  setLayerName(lookup, piece.getName(layer));
  if (!earlier)
    return lookup;

  int64_t batch = op.getIndicesType().getRank() - 1;
  AffineMap entryMap = b.getMultiDimIdentityMap(op.getType().getRank())
                           .getSliceMap(0, batch)
                           .insertResult(b.getAffineConstantExpr(0), batch);
  return buildElementwise(
      b, getSizes(b, lookup), layer.elementType,
      {{op.getIndices(), entryMap}, identity(lookup), identity(earlier)},
      [&](ExprBuilder &b, ValueRange args) {
        Value entry = b.resize(args[0], b.getIndexType());
        return b.select(piece.isReached(b, entry), args[1], args[2]);
      });
}

static void splitLayer(const Layer &layer, ArrayRef<TablePiece> pieces) {
  ExprBuilder b(OpBuilder(layer.op), layer.op->getLoc());
  auto tables = llvm::map_to_vector(pieces, [&](const TablePiece &piece) {
    return Value(b.make<arith::ConstantOp>(piece.values));
  });
  Value result;
  if (layer.contraction) {
    linalg::LinalgOp op = layer.contraction->op;
    unsigned dim = *op.getIndexingMapsArray().back().getResultPosition(
        b.getAffineDimExpr(layer.contraction->columns[0]));
    SmallVector<Value> products;
    for (auto [piece, table] : llvm::zip_equal(pieces, tables))
      products.push_back(buildPieceProduct(b, layer, piece, table, dim));
    result = b.make<tensor::ConcatOp>(dim, products);
  } else {
    auto build =
        isa<tensor::GatherOp>(layer.op) ? buildPieceGather : buildPieceExtract;
    for (auto [piece, table] : llvm::zip_equal(pieces, tables))
      result = build(b, layer, piece, table, result);
  }

  Value old = layer.op->getResult(0);
  old.replaceAllUsesWith(buildCast(b, result, old.getType()));
  SmallVector<Value> operands = layer.op->getOperands();
  operands.push_back(layer.weight->get());
  layer.op->erase();
  eraseUnused(operands);
}

namespace {
struct SplitTablesPass : qopt::impl::SplitTablesPassBase<SplitTablesPass> {
  using SplitTablesPassBase::SplitTablesPassBase;

  void runOnOperation() override;
};
} // namespace

void SplitTablesPass::runOnOperation() {
  ModuleOp module = getOperation();
  ArrayRef<int64_t> cuts =
      at.empty() ? ArrayRef<int64_t>(kDefaultCuts) : ArrayRef<int64_t>(*at);
  for (auto [i, cut] : llvm::enumerate(cuts)) {
    if (int64_t last = i == 0 ? 0 : cuts[i - 1]; cut <= last) {
      emitError(module.getLoc())
          << "the rows in at= must be positive and ascending: expected more "
             "than "
          << last << ", got " << cut;
      return signalPassFailure();
    }
  }

  std::vector<Layer> layers = exposeLayers(module).layers;
  auto isIncluded = matchNames(module, layers, "include", included);
  if (failed(isIncluded))
    return signalPassFailure();
  int64_t tokens = countTokens(layers);
  DenseMap<Attribute, SmallVector<TablePiece>> piecesOfTable;
  DenseSet<Attribute> seen;
  for (auto [index, layer] : llvm::enumerate(layers)) {
    bool isWanted =
        included.empty() ? layer.rows == tokens : (*isIncluded)[index];
    ArrayRef<int64_t> own = getCutsFor(layer, cuts);
    if (!isWanted || own.empty() || !seen.insert(layer.constant).second)
      continue;
    if (llvm::Error error = checkSplittable(layers, layer))
      emitWarning(layer.op->getLoc())
          << "layer '" << layer.name
          << "' is not split: " << toString(std::move(error));
    else
      piecesOfTable[layer.constant] = cutTable(layer, own);
  }
  if (seen.empty())
    emitWarning(module.getLoc())
        << "nothing to split: no "
        << (included.empty() ? "vocabulary" : "included layer")
        << " has a whole table of at least twice " << cuts.front() << " rows";
  if (piecesOfTable.empty())
    return;

  // A layer that is named by its position would get another name.
  DenseMap<Operation *, int> layersOfOp;
  for (const Layer &layer : layers)
    ++layersOfOp[layer.op];
  for (const Layer &layer : layers) {
    auto found = piecesOfTable.find(layer.constant);
    if (found != piecesOfTable.end())
      splitLayer(layer, found->second);
    else if (layersOfOp[layer.op] == 1)
      setLayerName(layer.op, layer.name);
  }
  dropAnnotations(module);
}

//===- InputPattern.cpp - Where a layer's input rows are ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/InputPattern.h"

#include "Model/LayerForms.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::qopt;

//===----------------------------------------------------------------------===//
// Matmuls and convolutions
//===----------------------------------------------------------------------===//

static bool isNonZero(int64_t step) { return step != 0; }

/// The position of the first dimension that `steps` move along.
static int64_t getLeadingDim(ArrayRef<int64_t> steps) {
  return llvm::find_if(steps, isNonZero) - steps.begin();
}

std::optional<InputPattern> InputPattern::get(const Layer &layer) {
  const Contraction &contraction = *layer.contraction;
  AffineMap map = contraction.getInputMap();
  auto getSteps = [&](unsigned loop, int64_t distance) {
    SmallVector<int64_t> point(map.getNumDims());
    point[loop] = distance;
    return map.compose(point);
  };

  InputPattern pattern;
  SmallVector<Axis> &axes = pattern.axes;
  if (std::optional<LayerForm> form = getLayerForm(layer.op)) {
    pattern.padBefore = form->padBefore;
    pattern.padAfter = form->padAfter;
  }
  SmallVector<int64_t> extents = getStaticLoopExtents(contraction);
  // The steps of the factors of the weight, each of which has its own stride.
  DenseMap<int64_t, SmallVector<int64_t, 4>> stepsByStride;
  for (unsigned loop = 0; loop < map.getNumDims(); ++loop) {
    if (!map.isFunctionOfDim(loop))
      continue;
    if (llvm::is_contained(contraction.rows, loop)) {
      axes.push_back({Role::Row, extents[loop], getSteps(loop, 1)});
      continue;
    }
    Role ofBroadcast = llvm::is_contained(contraction.reductions, loop)
                           ? Role::Summed
                           : Role::Row;
    int64_t inner = 1;
    for (WeightView::Factor factor :
         llvm::reverse(layer.view.dims[contraction.getWeightDims(loop)[0]])) {
      if (ShapedType::isDynamic(inner))
        return std::nullopt;
      if (factor.stride == 0)
        axes.push_back({ofBroadcast, factor.size, getSteps(loop, inner)});
      else
        stepsByStride[factor.stride] = getSteps(loop, inner);
      inner = ShapedType::isDynamic(factor.size) ? factor.size
                                                 : inner * factor.size;
    }
  }
  // In the order of the input, in which samples and masks are laid out.
  llvm::sort(axes, [](const Axis &a, const Axis &b) {
    int64_t dim = getLeadingDim(a.steps), other = getLeadingDim(b.steps);
    return std::tie(dim, b.steps, a.role, a.size) <
           std::tie(other, a.steps, b.role, b.size);
  });

  // Output channels inside the last group factor make up a run. Any outside it
  // repeat the groups.
  ArrayRef<WeightView::Factor> groups = layer.rowFactors;
  while (!groups.empty() && !stepsByStride.contains(groups.back().stride))
    groups = groups.drop_back();
  SmallVector<int64_t, 4> still(map.getNumResults());
  for (auto [size, stride] : groups)
    axes.push_back({Role::Group, size, stepsByStride.lookup_or(stride, still)});
  for (auto [size, stride] : layer.columnFactors)
    axes.push_back({Role::Column, size, stepsByStride.at(stride)});
  return pattern;
}

int64_t InputPattern::getNumGroups() const {
  int64_t groups = 1;
  for (const Axis &axis : axes)
    groups *= axis.role == Role::Group ? axis.size : 1;
  return groups;
}

/// The size of each axis. A dynamic one takes the room that the others leave.
FailureOr<SmallVector<int64_t>>
InputPattern::getSizes(ArrayRef<int64_t> shape) const {
  auto sizes = llvm::map_to_vector(axes, [](auto &axis) { return axis.size; });
  auto room = llvm::map_to_vector(shape, [](int64_t size) { return size - 1; });
  for (bool isDynamic : {false, true}) {
    for (auto [axis, size] : llvm::zip_equal(axes, sizes)) {
      if (ShapedType::isDynamic(axis.size) != isDynamic)
        continue;
      if (isDynamic) {
        size = std::numeric_limits<int64_t>::max();
        for (auto [step, left] : llvm::zip_equal(axis.steps, room))
          if (step != 0)
            size = std::min(size, left < 0 ? 0 : left / step + 1);
      }
      for (auto [step, left] : llvm::zip_equal(axis.steps, room))
        left -= (size - 1) * step;
    }
  }
  if (!llvm::is_contained(sizes, 0) &&
      llvm::any_of(room, [](int64_t left) { return left < 0; }))
    return failure();
  return sizes;
}

/// Replaces each of `offsets` by `size` of them, `stride` apart.
static void spread(std::vector<int64_t> &offsets, int64_t size,
                   int64_t stride) {
  std::vector<int64_t> next;
  for (int64_t offset : offsets)
    for (int64_t i = 0; i < size; ++i)
      next.push_back(offset + i * stride);
  offsets = std::move(next);
}

/// Surrounds the f32 `input` by zeros. Either list may be empty.
static Tensor pad(const Tensor &input, ArrayRef<int64_t> before,
                  ArrayRef<int64_t> after) {
  SmallVector<int64_t> shape(input.getShape());
  for (ArrayRef<int64_t> side : {before, after})
    for (auto [extent, zeros] : llvm::zip(shape, side))
      extent += zeros;
  Tensor padded = Tensor::allocate(DType::Float32, shape);
  llvm::fill(padded.getValues<float>(), 0.0F);
  SmallVector<int64_t> strides = computeStrides(shape);
  std::vector<int64_t> rows = {before.empty() ? 0 : linearize(before, strides)};
  for (auto [size, stride] : llvm::zip(input.getShape().drop_back(), strides))
    spread(rows, size, stride);
  int64_t length = input.getShape().back();
  for (auto [index, row] : llvm::enumerate(rows))
    llvm::copy(input.getValues<float>().slice(index * length, length),
               padded.getValues<float>().begin() + row);
  return padded;
}

LogicalResult InputPattern::gather(Tensor input, const Batch &batch,
                                   function_ref<float *()> getRow) const {
  if (input.getNumElements() == 0)
    return success();
  if (llvm::any_of(padBefore, isNonZero) || llvm::any_of(padAfter, isNonZero))
    input = pad(input, padBefore, padAfter);
  FailureOr<SmallVector<int64_t>> sizes = getSizes(input.getShape());
  if (failed(sizes))
    return failure();
  if (llvm::is_contained(*sizes, 0))
    return success();

  SmallVector<int64_t> dimStrides = computeStrides(input.getShape());
  SmallVector<int64_t> rowShape;
  std::vector<int64_t> rows = {0}, columns = {0}, terms = {0};
  for (auto [axis, size] : llvm::zip_equal(axes, *sizes)) {
    int64_t stride = 0;
    for (auto [step, dimStride] : llvm::zip_equal(axis.steps, dimStrides))
      stride += step * dimStride;
    if (axis.role == Role::Row) {
      rowShape.push_back(size);
      spread(rows, size, stride);
    } else {
      spread(axis.role == Role::Summed ? terms : columns, size, stride);
    }
  }

  for (auto [begin, end] : batch.getCountedRanges(rowShape)) {
    for (int64_t row = begin; row < end; ++row) {
      const float *from = input.getValues<float>().data() + rows[row];
      float *to = getRow();
      for (size_t i = 0; i < columns.size(); ++i)
        to[i] = from[columns[i]];
      for (int64_t term : llvm::drop_begin(terms))
        for (size_t i = 0; i < columns.size(); ++i)
          to[i] += from[term + columns[i]];
    }
  }
  return success();
}

//===----------------------------------------------------------------------===//
// Lookups
//===----------------------------------------------------------------------===//

std::optional<LookupPattern> LookupPattern::get(const Layer &layer) {
  LookupPattern pattern;
  if (getLayerForm(layer.op)) {
    pattern.dims = {0};
  } else if (auto gather = dyn_cast<tensor::GatherOp>(layer.op)) {
    pattern.hasCoordinates = true;
    pattern.dims = llvm::to_vector_of<unsigned>(gather.getGatherDims());
  } else {
    auto op = cast<linalg::LinalgOp>(layer.op);
    if (!op.hasPureTensorSemantics() || !op.isAllParallelLoops() ||
        llvm::any_of(op.getRegionOutputArgs(),
                     [](Value init) { return !init.use_empty(); }))
      return std::nullopt;
    for (auto [dim, factors] : llvm::enumerate(layer.view.dims))
      if (llvm::any_of(factors, [&](WeightView::Factor factor) {
            return llvm::is_contained(layer.rowFactors, factor);
          }))
        pattern.dims.push_back(dim);
  }
  for (unsigned dim : pattern.dims) {
    int64_t &extent = pattern.extents.emplace_back(1);
    for (WeightView::Factor factor : layer.view.dims[dim]) {
      if (ShapedType::isDynamic(factor.size))
        return std::nullopt;
      extent *= factor.size;
    }
  }
  pattern.rowOfEntry = layer.view.getOffsets(pattern.dims);
  for (int64_t &entry : pattern.rowOfEntry) {
    int64_t offset = std::exchange(entry, 0);
    for (auto [size, stride] : layer.rowFactors)
      entry = entry * size + offset / stride % size;
  }
  return pattern;
}

Value LookupPattern::buildIndices(const Layer &layer) const {
  if (std::optional<LayerForm> form = getLayerForm(layer.op))
    return form->input->get();
  if (auto gather = dyn_cast<tensor::GatherOp>(layer.op))
    return gather.getIndices();

  // The same loops, with the entry in place of each element that is read.
  auto op = cast<linalg::LinalgOp>(layer.op);
  auto extract = cast<tensor::ExtractOp>(layer.weight->getOwner());
  OpBuilder builder(op);
  Value empty = tensor::EmptyOp::create(
      builder, op.getLoc(),
      tensor::getMixedSizes(builder, op.getLoc(), op.getDpsInits()[0]),
      builder.getI32Type());
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  maps.truncate(op.getNumDpsInputs() + 1);
  auto buildBody = [&](OpBuilder &body, Location loc, ValueRange args) {
    IRMapping mapping;
    mapping.map(op.getRegionInputArgs(), args.drop_back());
    for (Operation &scalar :
         llvm::make_range(op.getBlock()->begin(), extract->getIterator()))
      body.clone(scalar, mapping);
    Value entry = arith::ConstantIndexOp::create(body, loc, 0);
    for (auto [dim, extent] : llvm::zip_equal(dims, extents)) {
      entry = arith::MulIOp::create(
          body, loc, entry, arith::ConstantIndexOp::create(body, loc, extent));
      entry = arith::AddIOp::create(
          body, loc, entry, mapping.lookupOrDefault(extract.getIndices()[dim]));
    }
    entry = arith::IndexCastOp::create(body, loc, body.getI32Type(), entry);
    linalg::YieldOp::create(body, loc, entry);
  };
  return linalg::GenericOp::create(builder, op.getLoc(), empty.getType(),
                                   op.getDpsInputs(), empty, maps,
                                   op.getIteratorTypesArray(), buildBody)
      .getResult(0);
}

void LookupPattern::count(const Tensor &indices, const Batch &batch,
                          MutableArrayRef<int64_t> counts) const {
  auto numEntries = static_cast<int64_t>(rowOfEntry.size());
  ArrayRef<int64_t> limits = hasCoordinates ? ArrayRef(extents) : numEntries;
  auto width = static_cast<int64_t>(limits.size());
  for (auto [begin, end] :
       batch.getCountedRanges(indices.getShape().drop_back(hasCoordinates))) {
    for (int64_t read = begin; read < end; ++read) {
      int64_t entry = 0;
      for (int64_t i = 0; i < width && entry >= 0; ++i) {
        int64_t index = indices.getInteger(read * width + i);
        entry =
            index >= 0 && index < limits[i] ? entry * limits[i] + index : -1;
      }
      if (entry >= 0)
        ++counts[rowOfEntry[entry]];
    }
  }
}

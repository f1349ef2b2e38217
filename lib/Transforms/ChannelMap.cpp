//===- ChannelMap.cpp - Channels of a tensor's elements -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/ChannelMap.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <numeric>

using namespace mlir;
using namespace mlir::qopt;

/// A larger table would be one of elements, not of channels.
static constexpr int64_t kMaxTableSize = 1 << 22;

ChannelMap ChannelMap::enumerate(ArrayRef<int64_t> periods) {
  ChannelMap map{llvm::to_vector(periods),
                 std::vector<int32_t>(llvm::product_of(periods))};
  std::iota(map.channels.begin(), map.channels.end(), 0);
  return map;
}

/// Makes the period of `dim` a static `extent`. The `size` positions from
/// `offset` take the channels that `dim` had, and the others take none.
static LogicalResult widenPeriod(ChannelMap &map, size_t dim, int64_t extent,
                                 int64_t offset, int64_t size) {
  int64_t period = map.periods[dim];
  auto total = static_cast<int64_t>(map.channels.size());
  if (extent <= 0 || extent > kMaxTableSize / (total / period))
    return failure();
  int64_t inner = llvm::product_of(ArrayRef(map.periods).drop_front(dim + 1));
  std::vector<int32_t> channels;
  for (int64_t start = 0; start < total; start += period * inner) {
    for (int64_t i = -offset; i < extent - offset; ++i) {
      if (i < 0 || i >= size)
        channels.insert(channels.end(), inner, ChannelMap::kNone);
      else
        llvm::append_range(
            channels,
            ArrayRef(map.channels).slice(start + i % period * inner, inner));
    }
  }
  map.periods[dim] = extent;
  map.channels = std::move(channels);
  return success();
}

/// Replaces the dimensions from `first` on, of the extents `from`, by
/// dimensions of the extents `to` that hold the same elements.
static LogicalResult regroupDims(ChannelMap &map, size_t first,
                                 ArrayRef<int64_t> from, ArrayRef<int64_t> to) {
  int64_t period = 1;
  for (auto [i, extent] : llvm::enumerate(from)) {
    if (period != 1 && failed(widenPeriod(map, first + i, extent, 0, extent)))
      return failure();
    period *= map.periods[first + i];
  }
  SmallVector<int64_t> periods(to.size(), 1);
  for (size_t i = to.size(); i-- > 0 && period != 1;) {
    if (i == 0 || (to[i] > 0 && to[i] % period == 0))
      periods[i] = period;
    else if (to[i] > 0 && period % to[i] == 0)
      periods[i] = to[i];
    else
      return failure();
    period /= periods[i];
  }
  auto *begin = map.periods.begin() + first;
  map.periods.insert(map.periods.erase(begin, begin + from.size()),
                     periods.begin(), periods.end());
  return success();
}

bool ChannelMap::isReshape(Operation *op) {
  return isa_and_nonnull<tensor::CastOp, tensor::CollapseShapeOp,
                         tensor::ExpandShapeOp, tensor::ReshapeOp>(op) &&
         isa<RankedTensorType>(op->getOperand(0).getType()) &&
         isa<RankedTensorType>(op->getResult(0).getType());
}

std::optional<ChannelMap> ChannelMap::beforeReshape(Operation *op) const {
  ChannelMap map = *this;
  if (isa<tensor::CastOp>(op))
    return map;
  ArrayRef<int64_t> from =
      cast<ShapedType>(op->getResult(0).getType()).getShape();
  ArrayRef<int64_t> to =
      cast<ShapedType>(op->getOperand(0).getType()).getShape();
  // How many dimensions of the result and of the operand each group has.
  SmallVector<std::pair<size_t, size_t>> groups;
  if (auto collapse = dyn_cast<tensor::CollapseShapeOp>(op))
    for (const auto &group : collapse.getReassociationIndices())
      groups.emplace_back(1, group.size());
  if (auto expand = dyn_cast<tensor::ExpandShapeOp>(op))
    for (const auto &group : expand.getReassociationIndices())
      groups.emplace_back(group.size(), 1);
  if (groups.empty())
    groups.emplace_back(from.size(), to.size());
  size_t first = 0;
  for (auto [taken, given] : groups) {
    if (failed(regroupDims(map, first, from.take_front(taken),
                           to.take_front(given))))
      return std::nullopt;
    from = from.drop_front(taken);
    to = to.drop_front(given);
    first += given;
  }
  return map;
}

std::optional<ChannelMap> ChannelMap::beforeLinalg(linalg::LinalgOp op,
                                                   OpOperand &operand) const {
  AffineMap resultMap = op.getIndexingMapsArray().back();
  AffineMap operandMap = op.getMatchingIndexingMap(&operand);
  SmallVector<int64_t> strides = computeStrides(periods);
  // The operand's table as a view of this one.
  WeightView table;
  table.dims.resize(operandMap.getNumResults());
  ChannelMap map;
  map.periods.assign(operandMap.getNumResults(), 1);
  for (auto [dim, period] : llvm::enumerate(periods)) {
    if (period == 1)
      continue;
    auto loop = dyn_cast<AffineDimExpr>(resultMap.getResult(dim));
    std::optional<unsigned> position =
        loop ? operandMap.getResultPosition(loop) : std::nullopt;
    if (!position || !table.dims[*position].empty())
      return std::nullopt;
    map.periods[*position] = period;
    table.dims[*position].push_back({period, strides[dim]});
  }
  auto dims = llvm::to_vector(llvm::seq(operandMap.getNumResults()));
  for (int64_t offset : table.getOffsets(dims))
    map.channels.push_back(channels[offset]);
  return map;
}

std::optional<ChannelMap>
ChannelMap::beforeSlice(tensor::ExtractSliceOp op) const {
  ArrayRef<int64_t> shape = op.getSourceType().getShape();
  if (shape.size() != periods.size() || !op.hasUnitStride())
    return std::nullopt;
  ChannelMap map = *this;
  for (auto [dim, offset, size] :
       llvm::enumerate(op.getStaticOffsets(), op.getStaticSizes()))
    if (periods[dim] != 1 &&
        (ShapedType::isDynamic(offset) || ShapedType::isDynamic(size) ||
         failed(widenPeriod(map, dim, shape[dim], offset, size))))
      return std::nullopt;
  return map;
}

std::optional<DenseMap<int64_t, int32_t>>
ChannelMap::getChannelsByOffset(const WeightView &view,
                                ArrayRef<unsigned> dims) const {
  ChannelMap map = *this;
  WeightView reached = view;
  for (unsigned dim : llvm::seq<unsigned>(periods.size())) {
    WeightView::Dim &factors = reached.dims[dim];
    if (!llvm::is_contained(dims, dim))
      factors.clear();
    size_t count = factors.size();
    llvm::erase_if(factors, [](auto factor) { return factor.stride == 0; });
    if (periods[dim] != 1 && (factors.empty() || factors.size() != count))
      return std::nullopt;
    int64_t extent = 1;
    for (WeightView::Factor factor : factors)
      extent *= factor.size;
    if (failed(widenPeriod(map, dim, extent, 0, extent)))
      return std::nullopt;
  }
  DenseMap<int64_t, int32_t> result;
  auto all = llvm::to_vector(llvm::seq<unsigned>(periods.size()));
  for (auto [offset, channel] :
       llvm::zip_equal(reached.getOffsets(all), map.channels))
    result[offset] = channel;
  return result;
}

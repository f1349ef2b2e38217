//===- LayerForms.cpp - Reads the forms of foreign layers -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Model/LayerForms.h"

#include "Support/Errors.h"

using namespace mlir;
using namespace mlir::qopt;

std::optional<LayerForm> qopt::getLayerForm(Operation *op) {
  auto layer = dyn_cast<LayerOpInterface>(op);
  return layer ? layer.getLayerForm() : std::nullopt;
}

static ArrayRef<int64_t> getShape(Value value) {
  return cast<ShapedType>(value.getType()).getShape();
}

static int64_t getPadding(ArrayRef<int64_t> padding, size_t dim) {
  return padding.empty() ? 0 : padding[dim];
}

static llvm::Error verifyMap(StringRef role, AffineMap map, Value value,
                             const LayerForm &form) {
  if (!map || map.getNumSymbols() != 0 ||
      map.getNumDims() != form.inputMap.getNumDims())
    return makeError("its three maps must have the same loops and no symbols");
  if (map.getNumResults() != getShape(value).size())
    return makeError("its {0} map has {1} results, and its {0} rank {2}", role,
                     map.getNumResults(), getShape(value).size());
  return llvm::Error::success();
}

static llvm::Error verifyPadding(ArrayRef<int64_t> padding, AffineMap map) {
  if (padding.empty())
    return llvm::Error::success();
  if (padding.size() != map.getNumResults())
    return makeError("its padding has {0} sizes, and its input rank {1}",
                     padding.size(), map.getNumResults());
  for (auto [size, expr] : llvm::zip_equal(padding, map.getResults()))
    if (size < 0 || (size > 0 && !isa<AffineBinaryOpExpr>(expr)))
      return makeError("its padding must be 0, or positive along a window");
  return llvm::Error::success();
}

static llvm::Error verifyContraction(const LayerForm &form, Value result) {
  const std::tuple<StringRef, AffineMap, Value> parts[] = {
      {"input", form.inputMap, form.input->get()},
      {"weight", form.weightMap, form.weight->get()},
      {"result", form.resultMap, result}};
  for (auto [role, map, value] : parts)
    if (llvm::Error error = verifyMap(role, map, value, form))
      return error;
  for (ArrayRef<int64_t> padding :
       {ArrayRef(form.padBefore), ArrayRef(form.padAfter)})
    if (llvm::Error error = verifyPadding(padding, form.inputMap))
      return error;
  if (!matchForm(form))
    return makeError("its maps are not those of a matmul or a convolution");

  SmallVector<int64_t> extents =
      inferLoopExtents(form, getShape(form.input->get()),
                       getShape(form.weight->get()), getShape(result));
  for (auto [role, map, value] : parts)
    for (auto [expr, size] : llvm::zip_equal(map.getResults(), getShape(value)))
      if (auto loop = dyn_cast<AffineDimExpr>(expr);
          loop && ShapedType::isStatic(size) &&
          size != extents[loop.getPosition()])
        return makeError("its maps give loop d{0} the extents {1} and {2}",
                         loop.getPosition(), extents[loop.getPosition()], size);
  return llvm::Error::success();
}

llvm::Error qopt::verifyForm(Operation *op, const LayerForm &form) {
  if (!form.input || !form.weight || form.input == form.weight ||
      form.input->getOwner() != op || form.weight->getOwner() != op ||
      op->getNumResults() == 0)
    return makeError("its form must name two of its operands, and it must have "
                     "a result");
  Value result = op->getResult(0);
  for (Value value : {form.input->get(), form.weight->get(), result})
    if (!isa<RankedTensorType>(value.getType()) ||
        !getElementTypeOrSelf(value).isIntOrIndexOrFloat())
      return makeError("it works on {0}, and must work on ranked tensors of "
                       "numbers",
                       value.getType());
  if (!isa<FloatType>(getElementTypeOrSelf(result)))
    return makeError("its result is {0}, and must be float",
                     getElementTypeOrSelf(result));
  if (!form.isLookup)
    return verifyContraction(form, result);

  if (!getElementTypeOrSelf(form.input->get()).isIntOrIndex())
    return makeError("its indices are {0}, and must be integers",
                     getElementTypeOrSelf(form.input->get()));
  size_t tableRank = getShape(form.weight->get()).size();
  if (tableRank < 2 || getShape(result).size() !=
                           getShape(form.input->get()).size() + tableRank - 1)
    return makeError("its result must have the dimensions of its indices, and "
                     "then one or more of its table");
  return llvm::Error::success();
}

SmallVector<int64_t> qopt::inferLoopExtents(const LayerForm &form,
                                            ArrayRef<int64_t> input,
                                            ArrayRef<int64_t> weight,
                                            ArrayRef<int64_t> result) {
  unsigned numLoops = form.inputMap.getNumDims();
  SmallVector<int64_t> extents(numLoops, ShapedType::kDynamic);
  for (auto [map, shape] :
       {std::pair(form.weightMap, weight), std::pair(form.resultMap, result),
        std::pair(form.inputMap, input)})
    for (auto [expr, size] : llvm::zip(map.getResults(), shape))
      if (auto loop = dyn_cast<AffineDimExpr>(expr);
          loop && ShapedType::isDynamic(extents[loop.getPosition()]))
        extents[loop.getPosition()] = size;

  // A window takes as many steps as fit in the padded input.
  for (auto [dim, size] : llvm::enumerate(input)) {
    AffineMap window = form.inputMap.getSubMap(dim);
    SmallVector<int64_t> last(numLoops), step(numLoops);
    SmallVector<unsigned> open;
    for (auto [loop, extent] : llvm::enumerate(extents)) {
      if (ShapedType::isStatic(extent))
        last[loop] = extent - 1;
      else if (window.isFunctionOfDim(loop))
        open.push_back(loop);
    }
    if (open.size() != 1 || ShapedType::isDynamic(size))
      continue;
    step[open.front()] = 1;
    int64_t room = getPadding(form.padBefore, dim) + size +
                   getPadding(form.padAfter, dim) - 1 -
                   window.compose(last).front();
    extents[open.front()] =
        room < 0 ? 0 : room / window.compose(step).front() + 1;
  }
  return extents;
}

SmallVector<int64_t> qopt::inferResultShape(const LayerForm &form,
                                            ArrayRef<int64_t> input,
                                            ArrayRef<int64_t> weight) {
  if (form.isLookup)
    return llvm::to_vector_of<int64_t>(
        llvm::concat<const int64_t>(input, weight.drop_front()));
  SmallVector<int64_t> extents = inferLoopExtents(
      form, input, weight, getShape(form.input->getOwner()->getResult(0)));
  return applyPermutationMap<int64_t>(form.resultMap, extents);
}

AffineMap qopt::getResultMap(const Contraction &contraction) {
  if (linalg::LinalgOp op = contraction.op)
    return op.getIndexingMapsArray().back();
  return getLayerForm(contraction.input->getOwner())->resultMap;
}

SmallVector<int64_t>
qopt::getStaticLoopExtents(const Contraction &contraction) {
  if (linalg::LinalgOp op = contraction.op)
    return op.getStaticLoopRanges();
  Operation *op = contraction.input->getOwner();
  return inferLoopExtents(*getLayerForm(op), getShape(contraction.input->get()),
                          getShape(contraction.weight->get()),
                          getShape(op->getResult(0)));
}

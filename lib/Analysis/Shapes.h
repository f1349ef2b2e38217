//===- Shapes.h - Concrete shapes of dynamic tensors ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_ANALYSIS_SHAPES_H
#define QOPT_LIB_ANALYSIS_SHAPES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/DenseMap.h"

#include <string>

namespace mlir::qopt {

struct DataOptions;

using Shape = SmallVector<int64_t, 4>;

/// What is known of the values of a function during one call of it.
class KnownShapes {
public:
  /// Returns the extents of `value` (none for a scalar), or nothing if some are
  /// unknown.
  std::optional<Shape> lookup(Value value) const;

  /// Returns the extents of `value`, or reports at `user` how to supply them.
  FailureOr<Shape> require(Value value, Operation *user) const;

  /// Returns the value of an integer or index scalar, or null if it is unknown.
  Attribute lookupScalar(Value value) const;

  /// Returns the extents of `value`, with ShapedType::kDynamic for the unknown.
  std::optional<Shape> lookupPartial(Value value) const;

  void setShape(Value value, Shape shape) { shapes[value] = std::move(shape); }
  void setScalar(Value value, Attribute scalar) { scalars[value] = scalar; }
  /// Forgets `value`, which is about to be erased.
  void forget(Value value) { scalars.erase(value); }

private:
  DenseMap<Value, Shape> shapes;
  DenseMap<Value, Attribute> scalars;
};

/// How many times an op runs in one call of a root function.
struct Repetition {
  /// The product of the known trip counts around the op.
  double count = 1;
  /// A loop or branch around the op that depends on the data, and that `count`
  /// takes to run once; null if `count` is exact.
  Operation *guessedAt = nullptr;
};

/// An op that a call of a function reaches.
struct ExecutedOp {
  Operation *op;
  const KnownShapes &shapes;
  Repetition repetition;
  /// The functions that are running, outermost first.
  ArrayRef<func::FuncOp> callStack;
};

/// Returns the functions with a body that no other function calls.
SmallVector<func::FuncOp> getRootFunctions(ModuleOp module);

/// Returns the shapes of the largest batch that `data` gives the function
/// `entry`, as `walkExecution` takes them.
FailureOr<SmallVector<std::string>>
getDataShapes(ModuleOp module, const DataOptions &data, StringRef entry);

/// Visits the ops on tensors that each root function runs, in order and through
/// calls, loops and branches, leaving the IR as it was.
///
/// `argumentShapes` gives the extents of the root functions' dynamic arguments,
/// as `8x128` in argument order or as `[FUNCTION.]NAME=8x128`. Other extents
/// are computed from these; one that depends on the data stays unknown.
LogicalResult
walkExecution(ModuleOp module, ArrayRef<std::string> argumentShapes,
              function_ref<LogicalResult(const ExecutedOp &)> visit);

} // namespace mlir::qopt

#endif // QOPT_LIB_ANALYSIS_SHAPES_H

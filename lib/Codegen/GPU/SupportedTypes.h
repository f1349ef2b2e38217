//===- SupportedTypes.h - The types that a GPU can hold ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_CODEGEN_GPU_SUPPORTEDTYPES_H
#define QOPT_LIB_CODEGEN_GPU_SUPPORTEDTYPES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinTypes.h"

namespace mlir::qopt {

/// Reports at `op` if no buffer can hold a value of `type`.
inline LogicalResult verifyBufferType(Operation *op, Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  Type element =
      tensor && !tensor.getEncoding() ? tensor.getElementType() : type;
  unsigned bits =
      element.isSignlessIntOrFloat() ? element.getIntOrFloatBitWidth() : 0;
  if (element.isIndex() || (bits >= 1 && bits <= 64))
    return success();
  return op->emitOpError("needs ranked tensors of signless integers or floats "
                         "to run on a GPU, but has ")
         << type;
}

/// Reports if `function` has branches, or passes what no buffer can hold.
inline LogicalResult verifyHostFunction(func::FuncOp function) {
  if (!function.getBody().hasOneBlock())
    return function.emitOpError("must have one block to run on a GPU");
  for (TypeRange types :
       {function.getArgumentTypes(), function.getResultTypes()})
    for (Type type : types)
      if (failed(verifyBufferType(function, type)))
        return failure();
  return success();
}

} // namespace mlir::qopt

#endif // QOPT_LIB_CODEGEN_GPU_SUPPORTEDTYPES_H

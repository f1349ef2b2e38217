//===- QOptDialect.cpp - The qopt dialect ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Dialect/QOpt.h"

#include "Dialect/Bytecode.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/InliningUtils.h"

using namespace mlir;
using namespace mlir::qopt;

#include "qopt/Dialect/QOptDialect.cpp.inc"

namespace {
struct QOptInlinerInterface : DialectInlinerInterface {
  using DialectInlinerInterface::DialectInlinerInterface;
  bool isLegalToInline(Operation *, Region *, bool, IRMapping &) const final {
    return true;
  }
};
} // namespace

void QOptDialect::initialize() {
  registerAttributes();
  addOperations<
#define GET_OP_LIST
#include "qopt/Dialect/QOptOps.cpp.inc"
      >();
  addInterfaces<QOptInlinerInterface>();
  addBytecodeInterface(*this);
}

Operation *QOptDialect::materializeConstant(OpBuilder &builder, Attribute value,
                                            Type type, Location loc) {
  return arith::ConstantOp::materialize(builder, value, type, loc);
}

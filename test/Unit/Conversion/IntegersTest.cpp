//===- IntegersTest.cpp - The public conversions --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Conversion/Integers.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "qopt/Dialect/QOpt.h"
#include "gtest/gtest.h"

using namespace mlir;
using namespace mlir::qopt;

TEST(Integers, PatternsConvertOnlyContractionsOfCodes) {
  MLIRContext context;
  context.loadDialect<func::FuncDialect, linalg::LinalgDialect, QOptDialect>();
  OwningOpRef<ModuleOp> module = parseSourceString<ModuleOp>(R"(
    !t = tensor<4x4xf32>
    func.func @main(%q: tensor<4x4xi8>, %s: tensor<f32>, %init: !t) -> !t {
      %x = qopt.dequantize %q, %s as <i8, symmetric>
          : (tensor<4x4xi8>, tensor<f32>) -> !t
      %y = linalg.matmul ins(%x, %x : !t, !t) outs(%init : !t) -> !t
      %z = linalg.matmul ins(%y, %x : !t, !t) outs(%init : !t) -> !t
      return %z : !t
    })",
                                                             &context);
  ASSERT_TRUE(module);
  RewritePatternSet patterns(&context);
  populateIntegerContractionPatterns(patterns);
  ASSERT_TRUE(succeeded(applyPatternsGreedily(*module, std::move(patterns))));
  EXPECT_TRUE(succeeded(verify(*module)));

  SmallVector<linalg::MatmulOp> ops;
  module->walk([&](linalg::MatmulOp op) { ops.push_back(op); });
  ASSERT_EQ(ops.size(), 2U);
  EXPECT_TRUE(isa<BlockArgument>(ops[0].getInputs()[0]));
  EXPECT_TRUE(getElementTypeOrSelf(ops[0].getResult(0)).isInteger(32));
  EXPECT_TRUE(ops[1].getInputs()[1].getDefiningOp<DequantizeOp>());
}

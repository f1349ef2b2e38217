//===- RaiseQDQTest.cpp - The patterns of --qopt-raise-qdq ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "qopt/Model/Layers.h"
#include "qopt/Pipelines/Registration.h"
#include "qopt/Transforms/Patterns.h"

#include "gtest/gtest.h"

using namespace mlir;
using namespace mlir::qopt;

TEST(RaiseQDQTest, PatternsConvergeOnAQuantizedLayer) {
  DialectRegistry registry;
  qopt::registerAllDialects(registry);
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  context.loadDialect<QOptDialect>();
  auto module = parseSourceString<ModuleOp>(R"mlir(
    #id = affine_map<(i, j) -> (i, j)>
    #each = {indexing_maps = [#id, #id],
             iterator_types = ["parallel", "parallel"]}
    !codes = tensor<2x2xi8>
    !sums = tensor<2x2xi32>
    !floats = tensor<2x2xf32>
    func.func @main(%x: !codes, %out: !floats) -> !floats {
      %w = arith.constant dense<[[1, 2], [3, 4]]> : !codes
      %bias = arith.constant dense<5> : !sums
      %zx = arith.constant 9 : i32
      %zw = arith.constant 0 : i32
      %scale = arith.constant 0.5 : f32
      %t = linalg.transpose ins(%x : !codes) outs(%x : !codes)
          permutation = [1, 0]
      %sums = linalg.quantized_matmul
          ins(%t, %w, %zx, %zw : !codes, !codes, i32, i32)
          outs(%bias : !sums) -> !sums
      %y = linalg.generic #each ins(%sums : !sums) outs(%out : !floats) {
      ^bb0(%sum: i32, %old: f32):
        %0 = arith.sitofp %sum : i32 to f32
        %1 = arith.mulf %0, %scale : f32
        linalg.yield %1 : f32
      } -> !floats
      return %y : !floats
    })mlir",
                                            &context);
  ASSERT_TRUE(module);
  RewritePatternSet patterns(&context);
  populateRaiseQDQPatterns(patterns);
  ASSERT_TRUE(succeeded(applyPatternsGreedily(*module, std::move(patterns))));
  ASSERT_TRUE(succeeded(verify(*module)));

  std::vector<Layer> layers = findLayers(*module).layers;
  ASSERT_EQ(layers.size(), 1U);
  EXPECT_EQ(stringify(layers[0].weightWord), "i8-symmetric-tensor");
  EXPECT_EQ(stringify(layers[0].activationWord.value_or(SchemeWord())),
            "i8-affine-tensor");
}

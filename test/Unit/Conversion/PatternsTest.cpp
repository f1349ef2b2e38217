//===- PatternsTest.cpp - Tests of the populate functions -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Conversion/Patterns.h"

#include "mlir/Parser/Parser.h"
#include "mlir/Transforms/DialectConversion.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "qopt/Conversion/Passes.h"
#include "qopt/Dialect/QOpt.h"
#include "qopt/Execution/JIT.h"
#include "qopt/Pipelines/Registration.h"
#include "qopt/Transforms/Patterns.h"
#include "llvm/Support/FormatVariadic.h"

#include <gtest/gtest.h>

using namespace mlir;
using namespace mlir::qopt;

/// Rounds values to multiples of the scale that their range gives: 254 / 127.
static std::string getRoundingModel(StringRef method) {
  return llvm::formatv(R"(
    !x = tensor<4xf32>
    !s = tensor<f32>
    #s = #qopt.scheme<i8, symmetric>
    func.func @main() -> !x {{
      %x = arith.constant dense<[-254.0, 5.0, 7.0, 0.0]> : !x
      %min, %max = qopt.range %x as #s {0} : !x -> !s
      %scale = qopt.qparams %min, %max as #s : (!s, !s) -> !s
      %y = qopt.fake_quantize %x, %scale as #s : (!x, !s) -> !x
      return %y : !x
    })",
                       method);
}

namespace {
class PatternsTest : public testing::Test {
protected:
  void parse(StringRef method = "") {
    DialectRegistry registry, needed;
    qopt::registerAllDialects(registry);
    context.appendDialectRegistry(registry);
    createConvertQOptToLinalg()->getDependentDialects(needed);
    for (StringRef name : needed.getDialectNames())
      context.getOrLoadDialect(name);
    module = parseSourceString<ModuleOp>(getRoundingModel(method), &context);
    ASSERT_TRUE(module);
  }

  std::string listQOptOps() {
    std::string names;
    module->walk([&](Operation *op) {
      if (isa<QOptDialect>(op->getDialect()))
        names += op->getName().stripDialect();
    });
    return names;
  }

  void expectRoundedValues() {
    EvaluatorOptions options;
    options.target = "reference";
    auto executable = compileJIT(*findEntry(*module, ""), options);
    ASSERT_TRUE(succeeded(executable));
    auto results = (*executable)->run({});
    ASSERT_TRUE(succeeded(results));
    EXPECT_TRUE(results->front().getValues<float>().equals({-254, 4, 8, 0}));
  }

  MLIRContext context{MLIRContext::Threading::DISABLED};
  RewritePatternSet patterns{&context};
  OwningOpRef<ModuleOp> module;
};
} // namespace

TEST_F(PatternsTest, FoldAllButTheDequantization) {
  ASSERT_NO_FATAL_FAILURE(parse());
  populateFoldPatterns(patterns);
  ASSERT_TRUE(succeeded(applyPatternsGreedily(*module, std::move(patterns))));
  EXPECT_EQ(listQOptOps(), "dequantize");
  expectRoundedValues();
}

TEST_F(PatternsTest, LowerInADialectConversion) {
  ASSERT_NO_FATAL_FAILURE(parse());
  populateQOptToLinalgPatterns(patterns);
  ConversionTarget target(context);
  target.addIllegalDialect<QOptDialect>();
  target.markUnknownOpDynamicallyLegal([](Operation *) { return true; });
  ASSERT_TRUE(
      succeeded(applyFullConversion(*module, target, std::move(patterns))));
  EXPECT_EQ(listQOptOps(), "");
  expectRoundedValues();
}

TEST_F(PatternsTest, LeaveARangeThatCannotRun) {
  ASSERT_NO_FATAL_FAILURE(parse("method <mse>"));
  populateQOptToLinalgPatterns(patterns);
  ASSERT_TRUE(succeeded(applyPatternsGreedily(*module, std::move(patterns))));
  EXPECT_EQ(listQOptOps(), "range");
}

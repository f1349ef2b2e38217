//===- CustomEvaluatorTest.cpp - Tests of an evaluator from outside -------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Model/Evaluator.h"

#include "mlir/IR/BuiltinDialect.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "qopt/Model/Layers.h"
#include "qopt/Support/OutputFile.h"
#include "qopt/Support/TensorFile.h"
#include "qopt/Transforms/Passes.h"
#include "llvm/Support/FileSystem.h"

#include <gtest/gtest.h>

using namespace mlir;
using namespace mlir::qopt;

namespace {
/// Hardware whose one instruction, `npu.double`, the JIT does not know.
struct Simulator : Executable {
  Simulator(func::FuncOp function, Signature signature)
      : function(function.clone()), signature(std::move(signature)) {}

  const Signature &getSignature() const override { return signature; }

  FailureOr<SmallVector<Tensor>> run(ArrayRef<Tensor> inputs) override {
    SmallVector<Tensor> results;
    for (Value value : function->front().getTerminator()->getOperands()) {
      const Tensor &x = inputs.front();
      results.push_back(Tensor::copy(x.getDType(), x.getShape(), x.getData()));
      while (Operation *op = value.getDefiningOp()) {
        if (op->getName().getStringRef() != "npu.double")
          return op->emitError("not an instruction");
        for (float &element : results.back().getValues<float>())
          element *= 2;
        value = op->getOperand(0);
      }
    }
    return results;
  }

  OwningOpRef<func::FuncOp> function;
  Signature signature;
};

struct SimulatorEvaluator : EvaluatorInterface {
  using EvaluatorInterface::EvaluatorInterface;

  FailureOr<Executables> compile(ArrayRef<func::FuncOp> entries,
                                 const EvaluatorOptions &) const override {
    Executables executables;
    for (func::FuncOp entry : entries) {
      FailureOr<Signature> signature = qopt::getSignature(entry);
      if (failed(signature))
        return failure();
      executables.push_back(std::make_unique<Simulator>(entry, *signature));
    }
    return executables;
  }
};
} // namespace

TEST(CustomEvaluatorTest, CalibratesWithoutTheJIT) {
  DialectRegistry registry;
  registry.insert<arith::ArithDialect, func::FuncDialect, linalg::LinalgDialect,
                  QOptDialect>();
  registry.addExtension(+[](MLIRContext *, BuiltinDialect *dialect) {
    dialect->addInterfaces<SimulatorEvaluator>();
  });
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  context.allowUnregisteredDialects();
  auto module = parseSourceString<ModuleOp>(R"(
  func.func @main(%x: tensor<1x2xf32>) -> tensor<1x2xf32> {
    %w = arith.constant dense<1.0> : tensor<2x2xf32>
    %z = arith.constant dense<0.0> : tensor<1x2xf32>
    %d = "npu.double"(%x) : (tensor<1x2xf32>) -> tensor<1x2xf32>
    %y = linalg.matmul ins(%d, %w : tensor<1x2xf32>, tensor<2x2xf32>)
        outs(%z : tensor<1x2xf32>) -> tensor<1x2xf32>
    return %y : tensor<1x2xf32>
  })",
                                            &context);

  ASSERT_TRUE(module);

  SmallString<128> path;
  ASSERT_FALSE(llvm::sys::fs::createTemporaryFile("qopt", "npy", path));
  std::array<float, 4> samples = {1, -3, 5, 2};
  llvm::cantFail(writeFile(path, [&](raw_ostream &os) {
    writeNpy(Tensor::borrow(DType::Float32, {2, 2}, samples.data()), os);
  }));
  CalibratePassOptions options;
  options.data = path.str();
  PassManager manager(&context);
  manager.addPass(createCalibratePass(options));
  LogicalResult result = manager.run(*module);
  EXPECT_FALSE(llvm::sys::fs::remove(path));
  ASSERT_TRUE(succeeded(result));

  ObserveOp observer = findLayers(*module).layers.at(0).getObserver();
  EXPECT_EQ(observer.getStatisticsAttr().getValue().min, -6);
  EXPECT_EQ(observer.getStatisticsAttr().getValue().max, 10);
}

//===- ShardsTest.cpp - Counts the work of shards -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Model/ShardFile.h"
#include "mlir/IR/BuiltinDialect.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "qopt/Analysis/Passes.h"
#include "qopt/Execution/JIT.h"
#include "qopt/Model/Evaluator.h"
#include "qopt/Pipelines/Registration.h"
#include "qopt/Support/OutputFile.h"
#include "qopt/Support/TensorFile.h"
#include "qopt/Transforms/Passes.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MemoryBuffer.h"

#include <gtest/gtest.h>

using namespace mlir;
using namespace mlir::qopt;

namespace {
struct Work {
  int64_t compilations = 0;
  int64_t calls = 0;
};

/// What the evaluator has done since this was reset.
Work work;

class CountedExecutable : public Executable {
public:
  explicit CountedExecutable(std::unique_ptr<Executable> compiled)
      : compiled(std::move(compiled)) {}

  const Signature &getSignature() const override {
    return compiled->getSignature();
  }
  FailureOr<SmallVector<Tensor>> run(ArrayRef<Tensor> inputs) override {
    ++work.calls;
    return compiled->run(inputs);
  }

private:
  std::unique_ptr<Executable> compiled;
};

/// The JIT, with its work counted.
class CountingEvaluator : public EvaluatorInterface {
public:
  using EvaluatorInterface::EvaluatorInterface;

  FailureOr<Executables>
  compile(ArrayRef<func::FuncOp> entries,
          const EvaluatorOptions &options) const override {
    DialectRegistry registry;
    registerJITEvaluator(registry);
    MLIRContext owner(registry, MLIRContext::Threading::DISABLED);
    FailureOr<Executables> compiled =
        owner.getLoadedDialect<BuiltinDialect>()
            ->getRegisteredInterface<EvaluatorInterface>()
            ->compile(entries, options);
    ++work.compilations;
    if (succeeded(compiled))
      for (std::unique_ptr<Executable> &each : *compiled)
        each = std::make_unique<CountedExecutable>(std::move(each));
    return compiled;
  }
};

class ShardsTest : public testing::Test {
protected:
  static constexpr int64_t kLayers = 23, kBatches = 10;

  void SetUp() override {
    DialectRegistry registry;
    qopt::registerAllDialects(registry);
    registry.addExtension(+[](MLIRContext *, BuiltinDialect *dialect) {
      dialect->addInterfaces<CountingEvaluator>();
    });
    context.appendDialectRegistry(registry);
    ASSERT_FALSE(llvm::sys::fs::createUniqueDirectory("qopt-shards", folder));
    Tensor samples = Tensor::allocate(DType::Float32, {kBatches, 2});
    for (auto [index, value] : llvm::enumerate(samples.getValues<float>()))
      value = static_cast<float>(index) - 7;
    llvm::cantFail(writeFile((folder + "/x.npy").str(),
                             [&](raw_ostream &os) { writeNpy(samples, os); }));
  }
  void TearDown() override {
    EXPECT_FALSE(llvm::sys::fs::remove_directories(folder));
  }

  /// Runs `pass` on a chain of layers that takes one sample in each call.
  Work run(std::unique_ptr<Pass> pass, const Twine &options) {
    std::string source = R"(
      !x = tensor<1x2xf32>
      !w = tensor<2x2xf32>
      func.func @main(%x0: !x) -> !x {
        %zero = arith.constant dense<0.0> : !x)";
    for (int64_t i = 0; i < kLayers; ++i)
      source += llvm::formatv(R"(
        %w{0} = arith.constant dense<[[0.9, 0.3], [-0.3, 0.8{0}1]]> : !w
        %x{1} = linalg.matmul ins(%x{0}, %w{0} : !x, !w) outs(%zero : !x) -> !x)",
                              i, i + 1);
    source += "\nreturn %x" + std::to_string(kLayers) + " : !x }";
    OwningOpRef<ModuleOp> module =
        parseSourceString<ModuleOp>(source, &context);
    EXPECT_TRUE(succeeded(pass->initializeOptions(
        ("cache=none data='" + folder + "/x.npy' " + options).str(),
        [](const Twine &) { return failure(); })));
    PassManager manager(&context);
    manager.addPass(std::move(pass));
    work = {};
    EXPECT_TRUE(module && succeeded(manager.run(*module)));
    return work;
  }

  std::string shard(int64_t k, int64_t n) const {
    return llvm::formatv("shard={0}/{1} save-shard='{2}/{0}.shard'", k, n,
                         folder);
  }
  std::string merge() const { return ("merge='" + folder + "'").str(); }

  MLIRContext context{MLIRContext::Threading::DISABLED};
  SmallString<128> folder;
};
} // namespace

TEST_F(ShardsTest, CalibrationRunsEachBatchInOneShard) {
  EXPECT_EQ(run(createCalibratePass(), "").calls, kBatches);
  SmallVector<int64_t> calls;
  for (int64_t k = 1; k <= 3; ++k)
    calls.push_back(run(createCalibratePass(), shard(k, 3)).calls);
  EXPECT_EQ(calls, SmallVector<int64_t>({3, 3, 4}));
  EXPECT_EQ(run(createCalibratePass(), merge()).compilations, 0);
  EXPECT_EQ(run(createCalibratePass(), shard(1, 11)).compilations, 0);
}

TEST_F(ShardsTest, AnotherReleaseIsMergedWithAWarning) {
  std::vector<std::string> warnings;
  ScopedDiagnosticHandler handler(&context, [&](Diagnostic &diagnostic) {
    warnings.push_back(diagnostic.str());
  });
  run(createCalibratePass(), shard(1, 1));
  run(createCalibratePass(), merge());
  EXPECT_TRUE(warnings.empty());

  std::string path = (folder + "/1.shard").str();
  ShardFile file = llvm::cantFail(
      parseShard((*llvm::MemoryBuffer::getFile(path))->getBuffer()));
  file.header["qopt"] = "0.0.1";
  llvm::cantFail(
      writeFile(path, [&](raw_ostream &os) { printShard(file, os); }));
  EXPECT_EQ(run(createCalibratePass(), merge()).compilations, 0);
  ASSERT_EQ(warnings.size(), 1u);
  EXPECT_NE(warnings[0].find("different releases of qopt (0.0.1, "),
            std::string::npos);
}

TEST_F(ShardsTest, SensitivityRepeatsOnlyTheFloatModel) {
  constexpr int64_t kShards = 4, kFloatRun = kLayers * kBatches;
  int64_t whole = run(createAnalyzeSensitivityPass(), "").calls;
  // Each layer's trial runs the layers from it on.
  EXPECT_GT(whole, kFloatRun * kLayers / 2);
  for (int64_t k = 1; k <= kShards; ++k) {
    Work share = run(createAnalyzeSensitivityPass(), shard(k, kShards));
    EXPECT_EQ(share.compilations, 1);
    // One run for the float output, and one for the inputs of the trials.
    EXPECT_LE(share.calls, whole / kShards + 2 * kFloatRun) << k;
  }
  EXPECT_EQ(run(createAnalyzeSensitivityPass(), merge()).compilations, 0);
}

//===- MomentStoreTest.cpp - Tests of measured moments --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Transforms/MomentStore.h"

#include "Support/Cache.h"
#include "mlir/Parser/Parser.h"
#include "qopt/Execution/JIT.h"
#include "qopt/Pipelines/Registration.h"
#include "qopt/Support/OutputFile.h"
#include "qopt/Support/TensorFile.h"
#include "qopt/Transforms/QuantizeModel.h"
#include "llvm/Support/FileSystem.h"

#include <gtest/gtest.h>
#include <utime.h>

using namespace mlir;
using namespace mlir::qopt;
namespace fs = llvm::sys::fs;

/// Two lookups of one table, and two matmuls of the rows that the first reads.
static constexpr llvm::StringLiteral kStoreModel = R"(
!rows = tensor<3x2xf32>
func.func @main(%ids: tensor<3x1xi32>) -> (!rows, !rows) {
  %table = arith.constant dense<[[1., 2.], [3., -5.], [7., 11.], [9., 9.]]>
      : tensor<4x2xf32>
  %x = tensor.gather %table[%ids] gather_dims([0])
      : (tensor<4x2xf32>, tensor<3x1xi32>) -> !rows loc("gather")
  %empty = tensor.empty() : !rows
  %next = linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (i, 0)>, affine_map<(i, j) -> (i, j)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%ids : tensor<3x1xi32>) outs(%empty : !rows) {
  ^bb0(%id: i32, %unused: f32):
    %one = arith.constant 1 : i32
    %later = arith.addi %id, %one : i32
    %entry = arith.index_cast %later : i32 to index
    %j = linalg.index 1 : index
    %value = tensor.extract %table[%entry, %j] : tensor<4x2xf32>
    linalg.yield %value : f32
  } -> !rows loc("extract")
  %v = arith.constant dense<[[0.3, 0.1], [0.9, -0.7]]> : tensor<2x2xf32>
  %w = arith.constant dense<[[0.2, 0.6], [0.5, -0.8]]> : tensor<2x2xf32>
  %q = linalg.matmul ins(%x, %v : !rows, tensor<2x2xf32>)
      outs(%next : !rows) -> !rows loc("query")
  %k = linalg.matmul ins(%x, %w : !rows, tensor<2x2xf32>)
      outs(%next : !rows) -> !rows loc("key")
  return %q, %k : !rows, !rows
})";

namespace {
class MomentStoreTest : public testing::Test {
protected:
  void SetUp() override {
    DialectRegistry registry;
    qopt::registerAllDialects(registry);
    registerJITEvaluator(registry);
    context.appendDialectRegistry(registry);
    context.loadDialect<QOptDialect>();
    module = parseSourceString<ModuleOp>(kStoreModel, &context);
    ASSERT_TRUE(module);

    ASSERT_FALSE(fs::createUniqueDirectory("qopt-moments", folder));
    options.data.data = (folder + "/ids.npy").str();
    options.cache = (folder + "/cache").str();
    const int32_t ids[] = {0, 2, 0, 1};
    llvm::cantFail(writeFile(options.data.data, [&](raw_ostream &os) {
      writeNpy(Tensor::borrow(DType::Int32, {4, 1}, ids), os);
    }));
  }
  void TearDown() override { ASSERT_FALSE(fs::remove_directories(folder)); }

  MLIRContext context{MLIRContext::Threading::DISABLED};
  OwningOpRef<ModuleOp> module;
  SmallString<128> folder;
  ModelRunnerOptions options;
};
} // namespace

TEST_F(MomentStoreTest, SumsWhatLayersReadWithoutThePadding) {
  FailureOr<MomentStore> store = MomentStore::open(*module, options);
  ASSERT_TRUE(succeeded(store));
  EXPECT_EQ(store->getLookupShares("gather"),
            std::vector({0.5F, 0.25F, 0.25F, 0.0F}));
  EXPECT_EQ(store->getLookupShares("extract"),
            std::vector({0.0F, 0.5F, 0.25F, 0.25F}));
  EXPECT_TRUE(store->shareInput("query", "key"));
  EXPECT_FALSE(store->shareInput("query", "gather"));

  FailureOr<Moments> full = store->get("key", MomentKind::Full);
  ASSERT_TRUE(succeeded(full));
  EXPECT_EQ(full->getCount(), 4);
  EXPECT_EQ(full->getMeans(), std::vector({3.0F, 2.5F}));
  EXPECT_EQ(full->getSecondMoment(1, 0), (2 + 77 + 2 - 15) / 4.0);
  EXPECT_EQ(store->get("key", MomentKind::Diagonal)->getKind(),
            MomentKind::Diagonal);
}

TEST_F(MomentStoreTest, MeasuresAgainIfTheCacheIsDeleted) {
  FailureOr<MomentStore> store = MomentStore::open(*module, options);
  ASSERT_TRUE(succeeded(store));
  std::string before = store->get("query", MomentKind::Full)->serialize();
  ASSERT_FALSE(fs::remove_directories(options.cache));
  std::string messages;
  ScopedDiagnosticHandler handler(
      &context, [&](Diagnostic &diagnostic) { messages += diagnostic.str(); });
  FailureOr<Moments> after = store->get("query", MomentKind::Full);
  ASSERT_TRUE(succeeded(after)) << messages;
  EXPECT_EQ(after->serialize(), before);
  EXPECT_TRUE(StringRef(messages).contains("going on without the cache"));
}

TEST_F(MomentStoreTest, ServesClonesAsIfEachWereMeasured) {
  options.cache = "none";
  FailureOr<MomentStore> store = MomentStore::open(*module, options);
  ASSERT_TRUE(succeeded(store));
  auto quantize = [&](StringRef algorithm, MomentStore *moments) {
    LayerConfig config;
    config.weights = expand(QScheme::Int4PerTensor);
    config.algorithm = llvm::cantFail(parseAlgorithm(algorithm));
    Plan plan;
    plan.entries = {PlanEntry::get("query", config)};
    OwningOpRef<ModuleOp> clone = module->clone();
    EXPECT_TRUE(succeeded(quantizeModel(*clone, plan, options, moments)));
    std::string text;
    llvm::raw_string_ostream(text) << *clone;
    return text;
  };
  std::string solved = quantize("gptq", nullptr);
  EXPECT_NE(quantize("gptq+bias_correction", &*store), solved);
  EXPECT_EQ(quantize("gptq", &*store), solved);
  EXPECT_EQ(quantize("gptq", &*store), solved);
}

TEST_F(MomentStoreTest, PruningDeletesTheEntriesUsedLongestAgo) {
  Cache cache = llvm::cantFail(Cache::open(options.cache, "kind"));
  std::string value(1000, 'x'), other = options.cache + "/kind/notes.txt";
  llvm::cantFail(writeFile(other, [&](raw_ostream &os) { os << value; }));
  for (StringRef key : {"a", "b", "c"})
    llvm::cantFail(cache.store(key, value));
  const utimbuf longAgo = {1, 1};
  std::error_code code;
  for (fs::directory_iterator it(options.cache + "/kind", code), end; it != end;
       it.increment(code))
    ASSERT_EQ(utime(it->path().c_str(), &longAgo), 0);
  ASSERT_TRUE(cache.load("b"));
  cache.prune(1500);
  EXPECT_FALSE(cache.load("a"));
  EXPECT_TRUE(cache.load("b"));
  EXPECT_FALSE(cache.load("c"));
  EXPECT_TRUE(fs::exists(other));
}

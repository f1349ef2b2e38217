//===- CostTableTest.cpp - Prices against real models ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Planner/CostTable.h"

#include "Analysis/Sensitivity/Measurement.h"
#include "Planner/Candidates.h"
#include "mlir/Parser/Parser.h"
#include "qopt/Analysis/Size.h"
#include "qopt/Analysis/Speed.h"
#include "qopt/Execution/JIT.h"
#include "qopt/Pipelines/Registration.h"
#include "qopt/Support/OutputFile.h"
#include "qopt/Support/TensorFile.h"
#include "qopt/Transforms/QuantizeModel.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"

#include "gtest/gtest.h"

#include <cmath>
#include <random>

using namespace mlir;
using namespace mlir::qopt;
using Freedom = LayerGroup::Freedom;

/// A language model of one block, with a tied embedding. Its last hidden state
/// has an outlier column, which the head gives little weight.
static constexpr StringLiteral kLanguageModel = R"(
!hidden = tensor<64x64xf32>
!wide = tensor<64x128xf32>
#all = affine_map<(i, j) -> (i, j)>
#nt = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (j, k)>,
       affine_map<(i, j, k) -> (i, j)>]
func.func @main(%ids: tensor<64xi32>) -> tensor<64x256xf32> {
  %table = arith.constant $table : tensor<256x64xf32>
  %up = arith.constant $up : tensor<128x64xf32>
  %down = arith.constant $down : tensor<64x128xf32>
  %bias = arith.constant $bias : tensor<64xf32>
  %zero = arith.constant dense<0.0> : !hidden
  %zeros = arith.constant dense<0.0> : !wide
  %none = arith.constant dense<0.0> : tensor<64x256xf32>
  %x = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i)>, #all],
                       iterator_types = ["parallel", "parallel"]}
      ins(%ids : tensor<64xi32>) outs(%zero : !hidden)
      attrs = {qopt.name = "embed"} {
  ^bb0(%id: i32, %out: f32):
    %row = arith.index_cast %id : i32 to index
    %column = linalg.index 1 : index
    %value = tensor.extract %table[%row, %column] : tensor<256x64xf32>
    linalg.yield %value : f32
  } -> !hidden
  %h = linalg.matmul indexing_maps = #nt {qopt.name = "up"}
      ins(%x, %up : !hidden, tensor<128x64xf32>) outs(%zeros : !wide) -> !wide
  %r = arith.maximumf %h, %zeros : !wide
  %b = linalg.broadcast ins(%bias : tensor<64xf32>) outs(%zero : !hidden)
      dimensions = [0]
  %y = linalg.matmul indexing_maps = #nt {qopt.name = "down"}
      ins(%r, %down : !wide, tensor<64x128xf32>) outs(%b : !hidden) -> !hidden
  %logits = linalg.matmul indexing_maps = #nt {qopt.name = "head"}
      ins(%y, %table : !hidden, tensor<256x64xf32>)
      outs(%none : tensor<64x256xf32>) -> tensor<64x256xf32>
  return %logits : tensor<64x256xf32>
})";

/// A regression with a batch norm, a weight that is also a result, and room for
/// a region around the second layer.
static constexpr StringLiteral kRegression = R"(
!x = tensor<64x32xf32>
#all = affine_map<(i, j) -> (i, j)>
#column = affine_map<(i, j) -> (j)>
func.func @main(%x: !x) -> (tensor<2048xf32>, tensor<32x32xf32>) {
  %first = arith.constant $first : tensor<32x32xf32>
  %second = arith.constant $second : tensor<32x32xf32>
  %gain = arith.constant $gain : tensor<32xf32>
  %shift = arith.constant $shift : tensor<32xf32>
  %c0 = arith.constant 0.0 : f32
  %empty = tensor.empty() : !x
  %zero = linalg.fill ins(%c0 : f32) outs(%empty : !x) -> !x
  %h = linalg.matmul {qopt.name = "first"}
      ins(%x, %first : !x, tensor<32x32xf32>) outs(%zero : !x) -> !x
  %n = linalg.generic {indexing_maps = [#all, #column, #column, #all],
                       iterator_types = ["parallel", "parallel"]}
      ins(%h, %gain, %shift : !x, tensor<32xf32>, tensor<32xf32>)
      outs(%empty : !x) {
  ^bb0(%in: f32, %a: f32, %b: f32, %out: f32):
    %scaled = arith.mulf %in, %a : f32
    %shifted = arith.addf %scaled, %b : f32
    linalg.yield %shifted : f32
  } -> !x
  $open
    %y = linalg.matmul {qopt.name = "second"}
        ins(%n, %second : !x, tensor<32x32xf32>) outs(%zero : !x) -> !x
  $close
  %flat = tensor.collapse_shape %y [[0, 1]] : !x into tensor<2048xf32>
  return %flat, %second : tensor<2048xf32>, tensor<32x32xf32>
})";

namespace {
class CostTableTest : public testing::Test {
protected:
  CostTableTest() : context(MLIRContext::Threading::DISABLED) {
    DialectRegistry registry;
    qopt::registerAllDialects(registry);
    registerJITEvaluator(registry);
    context.appendDialectRegistry(registry);
    context.loadDialect<QOptDialect, linalg::LinalgDialect>();
    context.getDiagEngine().registerHandler([&](Diagnostic &diagnostic) {
      if (diagnostic.getSeverity() == DiagnosticSeverity::Error)
        errors += diagnostic.str();
    });
    EXPECT_FALSE(llvm::sys::fs::createUniqueDirectory("qopt", folder));
    options.runner.data.data = (folder + "/data.npy").str();
    options.runner.evaluator.threads = 1;
  }
  ~CostTableTest() override {
    EXPECT_FALSE(llvm::sys::fs::remove_directories(folder));
  }

  std::vector<float> draw(size_t count, float deviation) {
    std::vector<float> values(count);
    std::normal_distribution<float> normal(0, deviation);
    llvm::for_each(values, [&](float &value) { value = normal(random); });
    return values;
  }

  static std::string spell(ArrayRef<float> values) {
    StringRef bytes(reinterpret_cast<const char *>(values.data()),
                    values.size() * sizeof(float));
    return "dense<\"0x" + llvm::toHex(bytes) + "\">";
  }

  void load(std::string text, const std::map<std::string, std::string> &holes,
            const Tensor &data) {
    for (const auto &[name, filling] : holes)
      text.replace(text.find(name), name.size(), filling);
    module = parseSourceString<ModuleOp>(text, &context);
    ASSERT_TRUE(module) << errors;
    llvm::cantFail(writeFile(options.runner.data.data,
                             [&](raw_ostream &os) { writeNpy(data, os); }));
  }

  void loadLanguageModel(float outlier = 0) {
    std::vector<float> table = draw(256UL * 64, 0.3F), bias = draw(64, 0.1F);
    for (size_t row = 0; row < 256; ++row)
      table[row * 64] *= 1 / (1 + outlier);
    bias[0] += outlier;
    // As in text, a few entries take most of the lookups.
    std::vector<int32_t> ids(1024);
    for (int32_t &id : ids)
      id = static_cast<int32_t>(random() % 256 * (random() % 256) / 256);
    load(kLanguageModel.str(),
         {{"$table", spell(table)},
          {"$up", spell(draw(128UL * 64, 0.3F))},
          {"$down", spell(draw(64UL * 128, 0.1F))},
          {"$bias", spell(bias)}},
         Tensor::copy(DType::Int32, {1024}, ids.data()));
  }

  void loadRegression(ArrayRef<float> second, bool hasRegion = false) {
    load(kRegression.str(),
         {{"$first", spell(draw(1024, 0.2F))},
          {"$second", spell(second)},
          {"$gain", spell(draw(32, 2))},
          {"$shift", spell(draw(32, 0.1F))},
          {"$open", hasRegion ? "%y0 = scf.execute_region -> !x {" : ""},
          {"$close", hasRegion ? "scf.yield %y : !x }\n"
                                 "%y = arith.addf %y0, %y0 : !x"
                               : ""}},
         Tensor::copy(DType::Float32, {512, 32}, draw(512UL * 32, 1).data()));
  }

  static LayerConfig parse(StringRef text) {
    return llvm::cantFail(parseCandidate(text, kDefaultPlanAlgorithm));
  }

  FailureOr<CostTable> build(ArrayRef<StringRef> candidates) {
    options.candidates.clear();
    llvm::append_range(options.candidates, llvm::map_range(candidates, parse));
    errors.clear();
    return buildCostTable(ModelParts(*module), roofline, options);
  }

  OwningOpRef<ModuleOp> quantize(const CostTable &table,
                                 ArrayRef<size_t> choice) {
    OwningOpRef<ModuleOp> copy = module->clone();
    std::vector<Layer> layers = findLayers(*copy).layers;
    std::vector<std::optional<LayerConfig>> configs(layers.size());
    for (auto [group, option] : llvm::zip_equal(table.groups, choice))
      for (auto [index, config] :
           llvm::zip_equal(group.layers, group.options[option].configs))
        configs[index] = config;
    EXPECT_TRUE(
        succeeded(quantizeModel(*copy, layers, configs, options.runner)))
        << errors;
    return copy;
  }

  /// Returns the bytes and seconds that the analyses find in a real module.
  Price analyze(ModuleOp quantized) const {
    ModelParts parts(quantized);
    std::vector<LayerSchemes> schemes =
        Assumption().apply(parts.getLayers(), /*remark=*/false);
    return {
        analyzeSize(parts, schemes, {})->total.bytes,
        analyzeSpeed(parts, schemes, {}, roofline)->total.cost.getSeconds()};
  }

  /// Compiles and runs the quantized model, and checks the table's error.
  void expectError(const CostTable &table, ArrayRef<size_t> choice,
                   double tolerance) {
    ModelRunner runner = *ModelRunner::create(*module, options.runner);
    Baseline baseline = *Baseline::record(runner, **runner.compile(), {});
    OwningOpRef<ModuleOp> quantized = quantize(table, choice);
    OutputMetrics metrics =
        baseline
            .compare(**compileModel(*quantized, options.runner.evaluator), "")
            ->getMetrics();
    double measured =
        table.hasScores ? metrics.kl->value : metrics.relativeError->value;
    double predicted = table.getError(table.getPrice(choice).loss);
    EXPECT_LT(std::abs(std::log(predicted / measured)), std::log(tolerance))
        << "predicted " << predicted << ", measured " << measured << " for "
        << testing::PrintToString(choice.vec());
  }

  MLIRContext context;
  std::mt19937 random{7}; // NOLINT: the tests must repeat.
  SmallString<128> folder;
  std::string errors;
  OwningOpRef<ModuleOp> module;
  Roofline roofline{llvm::cantFail(getShippedProfile(kDefaultProfile)), 1};
  CostOptions options;
};
} // namespace

TEST_F(CostTableTest, BytesAndSecondsAreThoseOfTheQuantizedModel) {
  loadLanguageModel();
  options.predictsLosses = false;
  FailureOr<CostTable> table =
      build({"u3-affine-block48-f16:rtn", "i8-symmetric-channel:dynamic:rtn",
             "binary:rtn", "bf16", "f32"});
  ASSERT_TRUE(succeeded(table)) << errors;
  ASSERT_EQ(table->groups.size(), 3U);
  EXPECT_EQ(table->groups[0].layers, (SmallVector<size_t, 1>{0, 3}));
  // Codes of 3 bits, two f16 scales and one byte of zero points in each row.
  EXPECT_EQ(table->groups[0].options[0].price.bytes, 256 * (24 + 4 + 1));
  EXPECT_EQ(table->getOriginal().bytes, analyze(*module).bytes);
  for (size_t shift = 0; shift < 5; ++shift) {
    size_t choice[] = {shift, (shift + 1) % 5, (shift + 3) % 5};
    Price real = analyze(*quantize(*table, choice));
    EXPECT_EQ(table->getPrice(choice).bytes, real.bytes);
    EXPECT_NEAR(table->getPrice(choice).seconds / real.seconds, 1, 0.05);
  }
}

TEST_F(CostTableTest, BytesCoverBatchNormsBiasesAndWeightsThatStay) {
  loadRegression(draw(1024, 0.2F));
  options.predictsLosses = false;
  FailureOr<CostTable> table = build({"u4-affine-channel:rtn", "f16",
                                      "i4-symmetric-channel:bias_correction",
                                      "i8-symmetric-tensor:awq"});
  ASSERT_TRUE(succeeded(table)) << errors;
  // The first layer's gain and shift become one bias. The second's floats stay.
  int64_t stored = 32 * 16 + 32 * 4 + 16;
  EXPECT_EQ(table->groups[0].options[0].price.bytes, stored - 32L * 4);
  EXPECT_EQ(table->groups[1].options[0].price.bytes, stored + 1024L * 4);
  for (size_t option = 0; option < 3; ++option)
    EXPECT_EQ(table->getPrice({option, option}).bytes,
              analyze(*quantize(*table, {option, option})).bytes)
        << option;
  int64_t excess =
      table->getPrice({3, 3}).bytes - analyze(*quantize(*table, {3, 3})).bytes;
  EXPECT_GE(excess, 0);
  EXPECT_LE(excess, 2 * 32 * 4);
}

TEST_F(CostTableTest, PredictsTheDivergenceOfMixedPlans) {
  loadLanguageModel();
  FailureOr<CostTable> table =
      build({"u3-affine-block32-f16", "u4-affine-channel:rtn",
             "i6-symmetric-tensor", "i8-symmetric-channel:dynamic", "f32"});
  ASSERT_TRUE(succeeded(table)) << errors;
  EXPECT_TRUE(table->hasScores);
  EXPECT_EQ(table->getPrice({4, 4, 4}).loss, 0);
  for (std::array<size_t, 3> choice : {std::array<size_t, 3>{0, 4, 4},
                                       {4, 1, 4},
                                       {2, 2, 2},
                                       {3, 3, 3},
                                       {2, 1, 0}})
    expectError(*table, choice, 1.5);
}

TEST_F(CostTableTest, SeesWhatAnOutlierColumnDoesToActivations) {
  loadLanguageModel(/*outlier=*/200);
  FailureOr<CostTable> table =
      build({"f32:dynamic", "f32:dynamic-i8-symmetric-block8", "f32"});
  ASSERT_TRUE(succeeded(table)) << errors;
  EXPECT_GT(table->getPrice({0, 2, 2}).loss,
            100 * table->getPrice({2, 0, 0}).loss);
  expectError(*table, {0, 2, 2}, 2);
  expectError(*table, {1, 2, 2}, 2);
}

TEST_F(CostTableTest, PredictsRelativeErrorsWithOrWithoutSteps) {
  for (bool hasRegion : {false, true}) {
    loadRegression(draw(1024, 0.2F), hasRegion);
    FailureOr<CostTable> table =
        build({"u5-affine-channel:scale_search", "i4-symmetric-tensor:rtn"});
    ASSERT_TRUE(succeeded(table)) << errors;
    EXPECT_FALSE(table->hasScores);
    expectError(*table, {1, 0}, 1.2);
  }
}

TEST_F(CostTableTest, ProbesAWeightThatFourBitsHoldExactly) {
  std::vector<float> levels(1024);
  for (auto [i, level] : llvm::enumerate(levels))
    level = static_cast<float>(i < 32 ? 15 : i < 64 ? 0 : random() % 16) - 8;
  loadRegression(levels);
  FailureOr<CostTable> table = build({"u3-affine-channel:rtn", "f32"});
  ASSERT_TRUE(succeeded(table)) << errors;
  expectError(*table, {1, 0}, 1.3);
}

TEST_F(CostTableTest, ASecondTableComesFromTheCache) {
  loadLanguageModel();
  options.runner.cache = (folder + "/cache").str();
  FailureOr<CostTable> first = build({"u4-affine-channel"});
  ASSERT_TRUE(succeeded(first)) << errors;

  // This context cannot run a model.
  DialectRegistry registry;
  qopt::registerAllDialects(registry);
  MLIRContext other(registry, MLIRContext::Threading::DISABLED);
  std::string text;
  llvm::raw_string_ostream(text) << *module;
  OwningOpRef<ModuleOp> same = parseSourceString<ModuleOp>(text, &other);
  options.candidates.push_back(parse("u6-affine-channel"));
  options.excluded = {1};
  FailureOr<CostTable> second =
      buildCostTable(ModelParts(*same), roofline, options);
  ASSERT_TRUE(succeeded(second));
  ArrayRef<GroupOption> tied = second->groups[0].options;
  EXPECT_EQ(tied[0].price.loss, first->groups[0].options[0].price.loss);
  EXPECT_NEAR(tied[0].price.loss / tied[1].price.loss, 17, 4);
}

TEST_F(CostTableTest, PinsAndExclusionsBindTiedLayers) {
  loadLanguageModel();
  options.predictsLosses = false;
  options.pins[3] = parse("i8-symmetric-channel:dynamic");
  options.excluded = {1};
  FailureOr<CostTable> table = build({"u4-affine-channel", "f16"});
  ASSERT_TRUE(succeeded(table)) << errors;
  const LayerGroup &tied = table->groups[0], &up = table->groups[1];
  EXPECT_EQ(tied.freedom, Freedom::Pinned);
  ASSERT_EQ(tied.options.size(), 1U);
  EXPECT_EQ(stringifyCandidate(tied.options[0].configs[0], Algorithm()),
            "i8-symmetric-channel:gptq");
  EXPECT_EQ(tied.options[0].configs[1].activations, ActivationMode::Dynamic);
  EXPECT_EQ(up.freedom, Freedom::Excluded);
  ASSERT_EQ(up.options.size(), 1U);
  EXPECT_EQ(up.options[0].price.bytes, 128 * 64 * 4);
  EXPECT_EQ(table->groups[2].options.size(), 2U);

  options.excluded = {0};
  EXPECT_TRUE(failed(build({"f16"})));
  EXPECT_EQ(errors, "layer 'head' is pinned, but shares its weight with the "
                    "excluded layer 'embed'");
  options.excluded = {};
  options.pins[0] = parse("f16");
  EXPECT_TRUE(failed(build({"f16"})));
  EXPECT_EQ(errors, "layer 'head' is pinned to i8-symmetric-channel:gptq, but "
                    "shares its weight with layer 'embed', which is pinned to "
                    "f16");
}

TEST_F(CostTableTest, SaysWhyALayerCannotTakeACandidate) {
  std::vector<float> huge = draw(1024, 1);
  huge[5] = 1e6;
  loadRegression(huge);
  options.predictsLosses = false;
  FailureOr<CostTable> table = build({"f16", "i8-symmetric-channel:static"});
  ASSERT_TRUE(succeeded(table)) << errors;
  EXPECT_EQ(table->groups[0].refusals.at(1),
            "its input has no statistics for static activations");
  EXPECT_EQ(table->groups[1].freedom, Freedom::Unfit);
  EXPECT_TRUE(
      StringRef(table->groups[1].refusals.at(0)).contains("f16 holds at most"));

  options.pins[1] = parse("f16");
  EXPECT_TRUE(failed(build({"f16"})));
  EXPECT_TRUE(StringRef(errors).starts_with("layer 'second' cannot take its"));
  module = quantize(*table, {0, 0});
  EXPECT_TRUE(failed(build({"f16"})));
  EXPECT_EQ(errors, "layer 'first' is already quantized; planning needs the "
                    "float model");
}

//===- LayerOpInterfaceTest.cpp - Tests of foreign layers -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Model/LayerOpInterface.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "qopt/Dialect/AnnotationAttrs.h"
#include "qopt/Execution/JIT.h"
#include "qopt/Model/Evaluator.h"
#include "qopt/Model/Layers.h"
#include "qopt/Pipelines/Registration.h"
#include "qopt/Support/OutputFile.h"
#include "qopt/Support/TensorFile.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"

#include <gtest/gtest.h>
#include <random>

using namespace mlir;
using namespace mlir::qopt;

//===----------------------------------------------------------------------===//
// A dialect of three layers
//===----------------------------------------------------------------------===//

namespace {
/// Takes an input and a weight.
template <typename Derived, template <typename> class... Traits>
struct NetOp : Op<Derived, OpTrait::OneResult, OpTrait::NOperands<2>::Impl,
                  MemoryEffectOpInterface::Trait, Traits...> {
  using NetOp::Op::Op;
  static ArrayRef<StringRef> getAttributeNames() { return {}; }
  void getEffects(SmallVectorImpl<MemoryEffects::EffectInstance> &) {}
};

struct DenseOp : NetOp<DenseOp, LayerOpInterface::Trait> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(DenseOp)
  using NetOp::NetOp;
  static StringRef getOperationName() { return "net.dense"; }

  std::optional<LayerForm> getLayerForm() {
    Operation *op = getOperation();
    if (op->hasAttr("opaque"))
      return std::nullopt;
    LayerForm form = LayerForm::linear(
        op->getOpOperand(0), op->getOpOperand(1),
        op->hasAttr("inputs_first") ? LayerForm::WeightLayout::InputsFirst
                                    : LayerForm::WeightLayout::OutputsFirst);
    form.onlyAddsBias = !op->hasAttr("relu");
    return form;
  }
};

struct EmbedOp : NetOp<EmbedOp, LayerOpInterface::Trait> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(EmbedOp)
  using NetOp::NetOp;
  static StringRef getOperationName() { return "net.embed"; }

  std::optional<LayerForm> getLayerForm() {
    return LayerForm::lookup((*this)->getOpOperand(0),
                             (*this)->getOpOperand(1));
  }
};

/// NCHW by FCHW, with a stride of 2 and uneven padding. It knows nothing of
/// qopt, and gets an external model.
struct ConvOp : NetOp<ConvOp> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ConvOp)
  using NetOp::NetOp;
  static StringRef getOperationName() { return "net.conv"; }
};

constexpr std::array<int64_t, 4> kPadBefore = {0, 0, 1, 0};
constexpr std::array<int64_t, 4> kPadAfter = {0, 0, 0, 1};

struct ConvModel : LayerOpInterface::ExternalModel<ConvModel, ConvOp> {
  static std::optional<LayerForm> getLayerForm(Operation *op) {
    AffineExpr n, f, h, w, c, i, j;
    bindDims(op->getContext(), n, f, h, w, c, i, j);
    auto map = [&](ArrayRef<AffineExpr> dims) {
      return AffineMap::get(7, 0, dims, op->getContext());
    };
    LayerForm form =
        LayerForm::contraction(op->getOpOperand(0), op->getOpOperand(1),
                               map({n, c, h * 2 + i, w * 2 + j}),
                               map({f, c, i, j}), map({n, f, h, w}));
    form.padBefore.assign(ArrayRef(kPadBefore));
    form.padAfter.assign(ArrayRef(kPadAfter));
    form.onlyAddsBias = true;
    return form;
  }
};

struct NetDialect : Dialect {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(NetDialect)
  explicit NetDialect(MLIRContext *context)
      : Dialect(getDialectNamespace(), context, TypeID::get<NetDialect>()) {
    addOperations<DenseOp, EmbedOp, ConvOp>();
  }
  static StringRef getDialectNamespace() { return "net"; }
};

/// Builds upstream's named ops, and reads no `LayerForm`.
struct LowerNetPass : PassWrapper<LowerNetPass, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(LowerNetPass)
  StringRef getArgument() const override { return "lower-net"; }
  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<linalg::LinalgDialect>();
  }

  static Operation *lower(ImplicitLocOpBuilder &b, Operation *op) {
    Value input = op->getOperand(0), weight = op->getOperand(1);
    auto type = cast<RankedTensorType>(op->getResult(0).getType());
    if (isa<EmbedOp>(op)) {
      Value indices = tensor::ExpandShapeOp::create(
          b, cast<ShapedType>(input.getType()).clone({type.getDimSize(0), 1}),
          input, ArrayRef<ReassociationIndices>{{0, 1}});
      return tensor::GatherOp::create(b, type, weight, indices,
                                      ArrayRef<int64_t>{0});
    }
    Value zero = arith::ConstantOp::create(b, b.getF32FloatAttr(0));
    Value empty = tensor::EmptyOp::create(b, type, ValueRange());
    Value init = linalg::FillOp::create(b, zero, empty).getResult(0);
    if (isa<DenseOp>(op))
      return linalg::MatmulTransposeBOp::create(b, b.getLoc(), type,
                                                {input, weight}, init);
    Value padded = tensor::PadOp::create(
        b, Type(), input, getAsIndexOpFoldResult(b.getContext(), kPadBefore),
        getAsIndexOpFoldResult(b.getContext(), kPadAfter), zero);
    return linalg::Conv2DNchwFchwOp::create(b, type, {padded, weight}, init,
                                            b.getI64TensorAttr({2, 2}),
                                            b.getI64TensorAttr({1, 1}));
  }

  void runOnOperation() override {
    getOperation().walk([](Operation *op) {
      if (!isa<DenseOp, EmbedOp, ConvOp>(op))
        return;
      ImplicitLocOpBuilder builder(op->getLoc(), op);
      op->replaceAllUsesWith(lower(builder, op));
      op->erase();
    });
  }
};
} // namespace

//===----------------------------------------------------------------------===//
// Tests
//===----------------------------------------------------------------------===//

static std::string makeWeight(std::mt19937 &random, int64_t count) {
  std::vector<float> values(count);
  for (float &value : values)
    value = static_cast<float>(random() % 2001) / 1000 - 0.7F;
  return "dense<\"0x" +
         llvm::toHex(StringRef(reinterpret_cast<const char *>(values.data()),
                               count * sizeof(float))) +
         "\">";
}

static std::string makeModel(StringRef denseAttrs = "") {
  std::mt19937 random(1);
  std::string table = makeWeight(random, 64L * 32);
  std::string filter = makeWeight(random, 8L * 2 * 3 * 3);
  std::string matrix = makeWeight(random, 5L * 32);
  return llvm::formatv(R"(
func.func @main(%ids: tensor<8xi64>) -> tensor<8x5xf32> {{
  %t = arith.constant {0} : tensor<64x32xf32>
  %k = arith.constant {1} : tensor<8x2x3x3xf32>
  %w = arith.constant {2} : tensor<5x32xf32>
  %0 = "net.embed"(%ids, %t)
      : (tensor<8xi64>, tensor<64x32xf32>) -> tensor<8x32xf32> loc("words")
  %1 = tensor.expand_shape %0 [[0], [1, 2, 3]] output_shape [8, 2, 4, 4]
      : tensor<8x32xf32> into tensor<8x2x4x4xf32>
  %2 = "net.conv"(%1, %k)
      : (tensor<8x2x4x4xf32>, tensor<8x2x3x3xf32>) -> tensor<8x8x2x2xf32>
  %3 = tensor.collapse_shape %2 [[0], [1, 2, 3]]
      : tensor<8x8x2x2xf32> into tensor<8x32xf32>
  %4 = "net.dense"(%3, %w) {3}
      : (tensor<8x32xf32>, tensor<5x32xf32>) -> tensor<8x5xf32> loc("head")
  return %4 : tensor<8x5xf32>
})",
                       table, filter, matrix, denseAttrs);
}

static float getDistance(ArrayRef<float> a, ArrayRef<float> b) {
  float distance = 0;
  for (auto [x, y] : llvm::zip_equal(a, b))
    distance = std::max(distance, std::fabs(x - y));
  return distance;
}

namespace {
class LayerOpInterfaceTest : public testing::Test {
protected:
  static void SetUpTestSuite() {
    registerPasses();
    PassRegistration<LowerNetPass>();
  }

  void SetUp() override {
    DialectRegistry registry;
    qopt::registerAllDialects(registry);
    registerJITEvaluator(registry);
    registry.insert<NetDialect>();
    context.appendDialectRegistry(registry);
    context.getDiagEngine().registerHandler([this](Diagnostic &diagnostic) {
      messages += diagnostic.str() + "\n";
    });

    ASSERT_FALSE(llvm::sys::fs::createTemporaryFile("qopt", "npy", data));
    for (int64_t i = 0; i < 96; ++i)
      ids.push_back(i * i % 61);
    llvm::cantFail(writeFile(data, [&](raw_ostream &os) {
      writeNpy(Tensor::borrow(DType::Int64, {96}, ids.data()), os);
    }));
  }
  void TearDown() override { EXPECT_FALSE(llvm::sys::fs::remove(data)); }

  OwningOpRef<ModuleOp> parse(StringRef source) {
    DialectRegistry registry;
    registry.addExtension(+[](MLIRContext *context, NetDialect *) {
      ConvOp::attachInterface<ConvModel>(*context);
    });
    context.appendDialectRegistry(registry);
    return parseSourceString<ModuleOp>(source, &context);
  }

  /// In `pipeline`, `{0}` stands for the options that run the model.
  LogicalResult tryPasses(ModuleOp module, const char *pipeline) {
    std::string options =
        ("data=" + data + " lower=lower-net cache=none").str();
    PassManager manager(&context);
    if (failed(parsePassPipeline(
            llvm::formatv(/*Validate=*/false, pipeline, options).str(),
            manager)))
      return failure();
    return manager.run(module);
  }

  /// Runs `pipeline` on the model, or on its twin in linalg.
  OwningOpRef<ModuleOp> transform(const char *pipeline, bool isTwin = false) {
    OwningOpRef<ModuleOp> module = parse(makeModel());
    if (isTwin)
      EXPECT_TRUE(succeeded(tryPasses(*module, "lower-net"))) << messages;
    EXPECT_TRUE(succeeded(tryPasses(*module, pipeline))) << messages;
    return module;
  }

  std::vector<float> evaluate(ModuleOp module) {
    EvaluatorOptions options;
    options.lower = "lower-net";
    auto model = compileModel(module, options);
    EXPECT_TRUE(succeeded(model)) << messages;
    auto results = (*model)->run(Tensor::borrow(DType::Int64, {8}, ids.data()));
    return results->front().getValues<float>().vec();
  }

  /// Returns the outputs, which must be those of the twin.
  std::vector<float> quantizeLikeTwin(const char *pipeline) {
    std::vector<float> own = evaluate(*transform(pipeline));
    EXPECT_LT(getDistance(own, evaluate(*transform(pipeline, true))), 1e-3)
        << pipeline;
    return own;
  }

  /// Why the one op of a function with these types is no layer.
  std::string getReason(StringRef op, StringRef input, StringRef weight,
                        StringRef result) {
    auto module = parse(llvm::formatv(R"(func.func @f(%x: {1}) -> {3} {{
      %w = arith.constant dense<1.0> : {2}
      %y = "{0}"(%x, %w) : ({1}, {2}) -> {3}
      return %y : {3}
    })",
                                      op, input, weight, result)
                            .str());
    ModelLayers found = findLayers(*module);
    return found.skipped.empty() ? "" : found.skipped.front().reason;
  }

  MLIRContext context{MLIRContext::Threading::DISABLED};
  SmallString<128> data;
  std::vector<int64_t> ids;
  std::string messages;
};
} // namespace

TEST_F(LayerOpInterfaceTest, NamesAndMatrices) {
  auto module = parse(makeModel());
  std::vector<std::string> found;
  for (const Layer &layer : findLayers(*module).layers)
    found.push_back(llvm::formatv("{0} {1} {2}x{3}", layer.name,
                                  stringify(layer.kind), layer.rows,
                                  layer.columns));
  EXPECT_EQ(found,
            (std::vector<std::string>{"words embedding 64x32",
                                      "conv_0 conv 8x18", "head matmul 5x32"}));
  EXPECT_EQ(findLayers(*parse(makeModel("{opaque}"))).layers.size(), 2U);
}

TEST_F(LayerOpInterfaceTest, InputsFirst) {
  auto module = parse(R"(func.func @f(%x: tensor<?x7x2xf32>) {
    %w = arith.constant dense<[[1., 2., 3.], [4., 5., 6.]]> : tensor<2x3xf32>
    %y = "net.dense"(%x, %w) {inputs_first}
        : (tensor<?x7x2xf32>, tensor<2x3xf32>) -> tensor<?x7x3xf32>
    return
  })");
  std::array<float, 2> row{};
  findLayers(*module).layers.at(0).getMatrix().read(2, 1, 0, 2, row.data());
  EXPECT_EQ(row, (std::array<float, 2>{3, 6}));
}

TEST_F(LayerOpInterfaceTest, WrongFormsGetReasons) {
  EXPECT_EQ(getReason("net.dense", "tensor<1x4xf32>", "tensor<4x3xf32>",
                      "tensor<1x3xf32>"),
            "its maps give loop d2 the extents 3 and 4");
  EXPECT_EQ(getReason("net.dense", "tensor<1x4xf32>", "tensor<4xf32>",
                      "tensor<1x3xf32>"),
            "its weight map has 2 results, and its weight rank 1");
  EXPECT_EQ(getReason("net.dense", "tensor<*xf32>", "tensor<3x4xf32>",
                      "tensor<*xf32>"),
            "it works on tensor<*xf32>, and must work on ranked tensors of "
            "numbers");
  EXPECT_EQ(getReason("net.embed", "tensor<2xf32>", "tensor<3x4xf32>",
                      "tensor<2x4xf32>"),
            "its indices are f32, and must be integers");
}

TEST_F(LayerOpInterfaceTest, QuantizesLikeLinalg) {
  std::vector<float> exact = evaluate(*parse(makeModel()));
  std::vector<std::vector<float>> seen = {exact};
  for (const char *pipeline : {
           "qopt-quantize{{weights=i4-symmetric-channel}",
           "qopt-quantize{{weights=i4-symmetric-channel activations=dynamic}",
           "qopt-calibrate{{{0}},qopt-quantize{{activations=static}",
           "qopt-quantize{{{0} weights=i4-symmetric-channel algorithm=gptq}",
           ("qopt-quantize{{{0} weights=i4-symmetric-channel "
            "algorithm=bias_correction}"),
       }) {
    std::vector<float> own = quantizeLikeTwin(pipeline);
    for (const std::vector<float> &other : seen)
      EXPECT_GT(getDistance(own, other), 1e-2) << pipeline;
    seen.push_back(own);
  }
}

TEST_F(LayerOpInterfaceTest, RescalingKeepsTheFunction) {
  std::vector<float> own = evaluate(*transform(
      "qopt-quantize{{{0} weights=i16-symmetric-channel algorithm=awq}"));
  EXPECT_LT(getDistance(own, evaluate(*parse(makeModel()))), 1e-2);
}

TEST_F(LayerOpInterfaceTest, NoBiasCorrectionAfterAnActivation) {
  auto module = parse(makeModel("{relu}"));
  ASSERT_TRUE(succeeded(
      tryPasses(*module, "qopt-quantize{{{0} algorithm=bias_correction}")));
  EXPECT_EQ(messages, "layer 'head' keeps its bias: 'net.dense' may do more to "
                      "its sums than add a bias\n");
}

TEST_F(LayerOpInterfaceTest, AnalysedLikeLinalg) {
  const char *pipeline = "qopt-analyze-size,qopt-analyze-speed,"
                         "qopt-analyze-sensitivity{{{0}}";
  auto own = transform(pipeline), twin = transform(pipeline, true);
  for (auto [a, b] :
       llvm::zip_equal(findLayers(*own).layers, findLayers(*twin).layers)) {
    auto both = [&, a = a.op, b = b.op](auto kind, StringRef name) {
      return std::pair(a->getAttrOfType<decltype(kind)>(name),
                       b->getAttrOfType<decltype(kind)>(name));
    };
    auto size = both(SizeAttr(), "qopt.size");
    EXPECT_EQ(size.first.getBytes(), a.rows * (a.columns + 4));
    EXPECT_EQ(size.first.getBytes(), size.second.getBytes());
    auto speed = both(SpeedAttr(), "qopt.speed");
    EXPECT_EQ(speed.first.getOps(), speed.second.getOps());
    auto sensitivity = both(SensitivityAttr(), "qopt.sensitivity");
    EXPECT_EQ(sensitivity.first, sensitivity.second) << a.name;
  }
}

TEST_F(LayerOpInterfaceTest, ShapesFollowFromForms) {
  auto module = parse(R"(
  func.func @main(%x: tensor<?x2x?x?xf32>) -> tensor<?x8x?x?xf32> {
    %k = arith.constant dense<1.0> : tensor<8x2x3x3xf32>
    %y = "net.conv"(%x, %k)
        : (tensor<?x2x?x?xf32>, tensor<8x2x3x3xf32>) -> tensor<?x8x?x?xf32>
    return %y : tensor<?x8x?x?xf32>
  })");
  ASSERT_TRUE(
      succeeded(tryPasses(*module, "qopt-analyze-speed{{shapes=3x2x10x7}")))
      << messages;
  // 11 and 8 padded positions hold 5 and 3 windows.
  Operation *op = findLayers(*module).layers.at(0).op;
  EXPECT_EQ(op->getAttrOfType<SpeedAttr>("qopt.speed").getOps(),
            2 * (3 * 8 * 5 * 3) * 18);
}

TEST_F(LayerOpInterfaceTest, PlannedLikeLinalg) {
  const char *pipeline = "qopt-auto{{{0} max-bytes=25%}";
  auto own = transform(pipeline), twin = transform(pipeline, true);
  for (auto [a, b] :
       llvm::zip_equal(findLayers(*own).layers, findLayers(*twin).layers)) {
    EXPECT_TRUE(isa<LayerOpInterface>(a.op));
    EXPECT_EQ(stringify(a.weightWord), stringify(b.weightWord));
  }
  EXPECT_TRUE(findLayers(*own).layers.at(0).weightWord.isQuantized());
}

TEST_F(LayerOpInterfaceTest, ModelOnTheContextAloneIsRefused) {
  auto module = parseSourceString<ModuleOp>(makeModel(), &context);
  ConvOp::attachInterface<ConvModel>(context);
  EXPECT_TRUE(failed(tryPasses(*module, "qopt-calibrate{{{0}}")));
  EXPECT_TRUE(StringRef(messages).contains("extension of the DialectRegistry"))
      << messages;
}

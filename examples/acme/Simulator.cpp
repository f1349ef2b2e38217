//===- Simulator.cpp - An evaluator that needs no JIT ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// This stands for a vendor's simulator or device. It computes `acme.dense`
// itself, has qopt's ops lowered to linalg, and interprets those with MLIR's
// folders. That is slow, and it takes only static shapes and f32 signatures.

#include "Acme.h"

#include "mlir/Dialect/Linalg/IR/LinalgInterfaces.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/BuiltinDialect.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "qopt/Conversion/Passes.h"
#include "qopt/Conversion/Patterns.h"
#include "qopt/Dialect/Constants.h"
#include "qopt/Model/Evaluator.h"
#include "qopt/Transforms/Patterns.h"

using namespace mlir;
using qopt::Tensor;

using Attributes = SmallVector<Attribute>;

static Attribute computeDense(acme::DenseOp op, ArrayRef<Attribute> operands) {
  auto input = cast<DenseElementsAttr>(operands[0]).getValues<float>();
  auto weight = cast<DenseElementsAttr>(operands[1]).getValues<float>();
  int64_t depth = op.getInput().getType().getDimSize(1);
  SmallVector<float> result;
  for (int64_t m : llvm::seq(op.getType().getDimSize(0))) {
    for (int64_t n : llvm::seq(op.getType().getDimSize(1))) {
      float sum = 0;
      for (int64_t k : llvm::seq(depth))
        sum += input[m * depth + k] * weight[n * depth + k];
      result.push_back(op.getRelu() ? std::max(sum, 0.0f) : sum);
    }
  }
  return DenseElementsAttr::get(op.getType(), ArrayRef(result));
}

namespace {
/// Runs IR, with each value held as an attribute.
class Interpreter {
public:
  FailureOr<Attributes> run(Block &block, ArrayRef<Attribute> arguments) {
    bind(block.getArguments(), arguments);
    for (Operation &op : block.without_terminator()) {
      FailureOr<Attributes> results = run(&op);
      if (failed(results))
        return failure();
      bind(op.getResults(), *results);
    }
    return lookUp(block.getTerminator()->getOperands());
  }

private:
  void bind(ValueRange names, ArrayRef<Attribute> contents) {
    for (auto [name, content] : llvm::zip_equal(names, contents))
      values[name] = content;
  }

  Attributes lookUp(ValueRange names) const {
    return llvm::map_to_vector(names,
                               [&](Value name) { return values.at(name); });
  }

  FailureOr<Attributes> run(Operation *op) {
    Attributes operands = lookUp(op->getOperands());
    if (auto dense = dyn_cast<acme::DenseOp>(op))
      return Attributes{computeDense(dense, operands)};
    if (auto nest = dyn_cast<linalg::LinalgOp>(op))
      if (!nest.hasDynamicShape())
        return runLoops(nest, operands);
    if (auto call = dyn_cast<func::CallOp>(op))
      if (auto callee =
              cast<func::FuncOp>(call_interface_impl::resolveCallable(call));
          !callee.isExternal())
        return run(callee.front(), operands);
    StringRef name = op->getName().getStringRef();
    if (name == "linalg.index")
      return Attributes{Builder(op).getIndexAttr(
          point[cast<IntegerAttr>(op->getAttr("dim")).getInt()])};
    if (name == "tensor.empty" && operands.empty())
      return Attributes{Builder(op).getZeroAttr(op->getResult(0).getType())};
    if (name == "arith.constant")
      if (auto data = qopt::ConstantData::get(op->getResult(0));
          data && isa<DenseResourceElementsAttr>(op->getAttr("value")))
        return Attributes{DenseElementsAttr::getFromRawBuffer(
            data->getType(), data->getBytes())};

    SmallVector<OpFoldResult> folded;
    if (failed(op->fold(operands, folded)))
      return op->emitOpError("is not supported by the simulator");
    if (folded.empty()) // The folder has only simplified the op.
      return run(op);
    return llvm::map_to_vector(folded, [&](OpFoldResult result) {
      auto value = dyn_cast<Value>(result);
      return value ? values.at(value) : cast<Attribute>(result);
    });
  }

  FailureOr<Attributes> runLoops(linalg::LinalgOp op,
                                 ArrayRef<Attribute> operands) {
    SmallVector<Attributes> elements;
    for (Attribute operand : operands) {
      auto tensor = dyn_cast<DenseElementsAttr>(operand);
      elements.push_back(tensor ? Attributes(tensor.getValues<Attribute>())
                                : Attributes{operand});
    }
    auto getElement = [&](OpOperand *operand) -> Attribute & {
      return elements[operand->getOperandNumber()][linearize(
          op.getMatchingIndexingMap(operand).compose(point),
          computeStrides(op.getShape(operand)))];
    };
    SmallVector<int64_t> extents = op.getStaticLoopRanges();
    for (int64_t step : llvm::seq(llvm::product_of(extents))) {
      point = delinearize(step, computeStrides(extents));
      FailureOr<Attributes> yielded = run(
          *op.getBlock(),
          llvm::map_to_vector(op.getOpOperandsMatchingBBargs(), getElement));
      if (failed(yielded))
        return failure();
      for (auto [index, element] : llvm::enumerate(*yielded))
        getElement(op.getDpsInitOperand(index)) = element;
    }
    Attributes results;
    for (OpOperand &init : op.getDpsInitsMutable())
      results.push_back(
          DenseElementsAttr::get(cast<ShapedType>(init.get().getType()),
                                 elements[init.getOperandNumber()]));
    return results;
  }

  DenseMap<Value, Attribute> values;
  /// The loop indices of the linalg op that is running.
  SmallVector<int64_t> point;
};

class Simulation : public qopt::Executable {
public:
  Simulation(std::shared_ptr<OwningOpRef<ModuleOp>> module, StringRef name,
             qopt::Signature signature)
      : module(std::move(module)),
        entry(this->module->get().lookupSymbol<func::FuncOp>(name)),
        signature(std::move(signature)) {}

  const qopt::Signature &getSignature() const override { return signature; }

  FailureOr<SmallVector<Tensor>> run(ArrayRef<Tensor> inputs) override {
    if (inputs.size() != signature.arguments.size())
      return entry.emitError("got the wrong number of inputs");
    Attributes arguments;
    for (auto [input, spec, type] : llvm::zip_equal(inputs, signature.arguments,
                                                    entry.getArgumentTypes())) {
      llvm::Expected<Tensor> tensor = qopt::convertTensor(input, spec);
      if (!tensor)
        return entry.emitError(toString(tensor.takeError()));
      arguments.push_back(DenseElementsAttr::get(
          cast<ShapedType>(type), ArrayRef<float>(tensor->getValues<float>())));
    }
    FailureOr<Attributes> results = Interpreter().run(entry.front(), arguments);
    if (failed(results))
      return failure();
    SmallVector<Tensor> outputs;
    for (auto [result, spec] : llvm::zip_equal(*results, signature.results)) {
      outputs.push_back(Tensor::allocate(spec.dtype, spec.shape));
      llvm::copy(cast<DenseElementsAttr>(result).getValues<float>(),
                 outputs.back().getValues<float>().begin());
    }
    return outputs;
  }

private:
  std::shared_ptr<OwningOpRef<ModuleOp>> module;
  func::FuncOp entry;
  qopt::Signature signature;
};
} // namespace

static LogicalResult lowerQOptOps(ModuleOp module) {
  MLIRContext *context = module.getContext();
  DialectRegistry needed;
  qopt::createConvertQOptToLinalg()->getDependentDialects(needed);
  context->appendDialectRegistry(needed);
  for (StringRef name : needed.getDialectNames())
    context->getOrLoadDialect(name);

  // Weights are folded first, so that no call quantizes them again.
  for (auto populate :
       {qopt::populateFoldPatterns, qopt::populateQOptToLinalgPatterns}) {
    RewritePatternSet patterns(context);
    populate(patterns);
    if (failed(applyPatternsGreedily(module, std::move(patterns))))
      return module.emitError("the lowering did not converge");
  }
  return success();
}

static bool isStaticF32(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && tensor.hasStaticShape() && tensor.getElementType().isF32();
}

namespace {
struct Simulator : qopt::EvaluatorInterface {
  using EvaluatorInterface::EvaluatorInterface;

  FailureOr<qopt::Executables>
  compile(ArrayRef<func::FuncOp> entries,
          const qopt::EvaluatorOptions &) const override {
    // The entries are destroyed after this call, and only their context stays.
    auto module = std::make_shared<OwningOpRef<ModuleOp>>(
        entries.front()->getParentOfType<ModuleOp>().clone());
    if (failed(lowerQOptOps(module->get())))
      return failure();
    qopt::Executables executables;
    for (func::FuncOp entry : entries) {
      if (!llvm::all_of(entry.getArgumentTypes(), isStaticF32) ||
          !llvm::all_of(entry.getResultTypes(), isStaticF32))
        return entry.emitError("the simulator takes only static f32 tensors");
      FailureOr<qopt::Signature> signature = qopt::getSignature(entry);
      if (failed(signature))
        return failure();
      executables.push_back(
          std::make_unique<Simulation>(module, entry.getName(), *signature));
    }
    return executables;
  }
};
} // namespace

void acme::registerSimulator(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *, BuiltinDialect *dialect) {
    dialect->addInterfaces<Simulator>();
  });
}

//===- CacheKeys.cpp - What a measurement depends on ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Model/CacheKeys.h"

#include "Model/Fingerprint.h"
#include "Support/BuildIdentity.h"
#include "qopt/Model/LayerOpInterface.h"
#include "qopt/Model/Layers.h"
#include "llvm/ADT/StableHashing.h"
#include "llvm/Support/xxhash.h"
#include "llvm/TargetParser/Host.h"

using namespace mlir;
using namespace mlir::qopt;

static uint64_t hashTensor(const Tensor &tensor) {
  if (!tensor)
    return 0;
  auto parts = llvm::to_vector_of<uint64_t>(tensor.getShape());
  parts.push_back(llvm::to_underlying(tensor.getDType()));
  parts.push_back(
      llvm::xxh3_64bits(StringRef(tensor.getData(), tensor.getNumBytes())));
  return llvm::stable_hash_combine(parts);
}

FailureOr<uint64_t> qopt::hashData(const ModelRunner &runner) {
  uint64_t hash = 0;
  if (failed(runner.forEachBatch("", [&](const Batch &batch) {
        SmallVector<uint64_t> parts = {
            hash, static_cast<uint64_t>(batch.numValid),
            hashTensor(batch.labels), hashTensor(batch.mask)};
        llvm::append_range(parts, llvm::map_range(batch.inputs, hashTensor));
        hash = llvm::stable_hash_combine(parts);
        return success();
      })))
    return failure();
  return hash;
}

/// The fingerprint leaves out observers, whose statistics a `qopt.range` folds
/// to, and names, by which layers find their reference.
void qopt::describeModel(ModuleOp module, raw_ostream &os) {
  os << computeFingerprint(module) << '\n';
  module.walk([&](RangeOp range) {
    if (auto observer = range->getOperand(0).getDefiningOp<ObserveOp>())
      if (Attribute statistics = observer.getStatisticsAttr())
        os << statistics;
    os << ';';
  });
  for (const Layer &layer : findLayers(module).layers)
    os << layer.name.size() << ':' << layer.name;
  os << '\n';
}

void qopt::describeForLowering(const ModelRunner &runner, raw_ostream &os) {
  if (runner.getOptions().evaluator.lower.empty())
    return;
  runner.getEntry()->getParentOp()->walk([&](Operation *op) {
    if (isa<LayerOpInterface>(op))
      os << op->getPropertiesAsAttribute();
    for (NamedAttribute attr : op->getDiscardableAttrs())
      if (!attr.getName().strref().starts_with("qopt."))
        os << attr.getName() << attr.getValue();
  });
}

FailureOr<std::string> qopt::describeRun(const ModelRunner &runner) {
  FailureOr<uint64_t> data = hashData(runner);
  if (failed(data))
    return failure();
  std::string text;
  llvm::raw_string_ostream os(text);
  os << getBuildIdentity() << '\n';
  describeModel(runner.getEntry()->getParentOfType<ModuleOp>(), os);
  const EvaluatorOptions &evaluator = runner.getOptions().evaluator;
  os << *data << '\n'
     << evaluator.entry << '\n'
     << evaluator.target << ' ' << llvm::sys::getHostCPUName() << ' '
     << (evaluator.simulate ? "simulate" : "") << '\n'
     << evaluator.lower << '\n';
  describeForLowering(runner, os);
  return text;
}

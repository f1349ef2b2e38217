//===- Record.cpp - Which IR an analysis saw, and how ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Analysis/Record.h"

#include "Model/Fingerprint.h"

#include "qopt/Dialect/Annotations.h"
#include "qopt/Dialect/QOpt.h"
#include "llvm/ADT/StableHashing.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;
using namespace mlir::qopt;

static constexpr StringLiteral kFingerprintKey = "fingerprint";

StringRef mlir::qopt::getAnnotationName(AnalysisKind kind) {
  switch (kind) {
  case AnalysisKind::Size:
    return kSizeAttrName;
  case AnalysisKind::Speed:
    return kSpeedAttrName;
  case AnalysisKind::Sensitivity:
    return kSensitivityAttrName;
  }
  llvm_unreachable("unknown analysis");
}

StringRef mlir::qopt::stringifyAnalysisKind(AnalysisKind kind) {
  return getAnnotationName(kind).split('.').second;
}

StringRef AnalysisRecord::getText(StringRef key) const {
  auto text = details.getAs<StringAttr>(key);
  return text ? text.getValue() : StringRef();
}

std::optional<int64_t> AnalysisRecord::getInteger(StringRef key) const {
  auto integer = details.getAs<IntegerAttr>(key);
  return integer ? integer.getValue().trySExtValue() : std::nullopt;
}

std::optional<double> AnalysisRecord::getNumber(StringRef key) const {
  auto number = details.getAs<FloatAttr>(key);
  if (!number || !number.getValue().isFinite())
    return std::nullopt;
  return number.getValueAsDouble();
}

/// Whether the results depend on calibration, as scores do that assume static
/// activations for the model or for a layer of a plan.
static bool readsStatistics(AnalysisKind kind, DictionaryAttr details) {
  auto findStatic = [](DictionaryAttr entry) {
    auto mode = entry.getAs<StringAttr>("activations");
    return mode && mode == "static" ? WalkResult::interrupt()
                                    : WalkResult::advance();
  };
  return kind == AnalysisKind::Sensitivity &&
         details.walk(findStatic).wasInterrupted();
}

/// Returns what a record with `details` stores of `module`, whose ops and
/// constants have the fingerprint `hash`.
static StringAttr getFingerprint(ModuleOp module, uint64_t hash,
                                 AnalysisKind kind, DictionaryAttr details) {
  if (readsStatistics(kind, details))
    module.walk([&](ObserveOp observer) {
      std::string text;
      llvm::raw_string_ostream(text) << observer.getStatisticsAttr();
      hash = llvm::stable_hash_combine(hash, llvm::xxh3_64bits(text));
    });
  return StringAttr::get(
      module.getContext(),
      llvm::utohexstr(hash, /*LowerCase=*/true, /*Width=*/16));
}

void mlir::qopt::recordAnalysis(
    ModuleOp module, AnalysisKind kind,
    ArrayRef<std::pair<Operation *, Attribute>> annotations,
    ArrayRef<NamedAttribute> details) {
  MLIRContext *context = module.getContext();
  auto name = StringAttr::get(context, getAnnotationName(kind));
  module.walk([&](Operation *op) { op->removeDiscardableAttr(name); });
  for (auto [op, annotation] : annotations)
    op->setDiscardableAttr(name, annotation);

  NamedAttrList record(details);
  record.set(kFingerprintKey,
             getFingerprint(module, computeFingerprint(module), kind,
                            record.getDictionary(context)));
  NamedAttrList records;
  if (auto earlier = module->getAttrOfType<DictionaryAttr>(kAnalysesAttrName))
    records.append(earlier.getValue());
  records.set(stringifyAnalysisKind(kind), record.getDictionary(context));
  module->setAttr(kAnalysesAttrName, records.getDictionary(context));
}

SmallVector<AnalysisRecord> mlir::qopt::readAnalysisRecords(ModuleOp module) {
  SmallVector<AnalysisRecord> result;
  auto records = module->getAttrOfType<DictionaryAttr>(kAnalysesAttrName);
  if (!records)
    return result;
  uint64_t hash = computeFingerprint(module);
  for (AnalysisKind kind : kAnalysisKinds) {
    auto record = records.getAs<DictionaryAttr>(stringifyAnalysisKind(kind));
    if (!record)
      continue;
    NamedAttrList details(record);
    bool current = details.erase(kFingerprintKey) ==
                   getFingerprint(module, hash, kind, record);
    result.push_back(
        {kind, details.getDictionary(module.getContext()), current});
  }
  return result;
}

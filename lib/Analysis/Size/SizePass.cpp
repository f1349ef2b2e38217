//===- SizePass.cpp - The size analysis as a pass -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/Annotator.h"
#include "Analysis/Shapes.h"
#include "Support/Errors.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "qopt/Analysis/Passes.h"
#include "qopt/Analysis/Size.h"
#include "qopt/Support/DataSet.h"
#include "llvm/ADT/StringExtras.h"

#include <cmath>

namespace mlir::qopt {
#define GEN_PASS_DEF_ANALYZESIZEPASS
#include "qopt/Analysis/Passes.h.inc"
} // namespace mlir::qopt

using namespace mlir;
using namespace mlir::qopt;

/// Parses `1000`, `7e9` or `1.5G`.
static llvm::Expected<int64_t> parseCount(StringRef option, StringRef text) {
  int64_t count = 0;
  if (!text.getAsInteger(10, count) && count >= 0)
    return count;
  size_t unit =
      text.empty() ? StringRef::npos : StringRef("kMG").find(text.back());
  bool hasUnit = unit != StringRef::npos;
  double value = 0;
  if (!text.drop_back(hasUnit ? 1 : 0).getAsDouble(value)) {
    value *= hasUnit ? std::pow(1000.0, static_cast<double>(unit + 1)) : 1;
    // A decimal fraction such as 1.1 is not exact.
    if (value >= 0 && value < 0x1p63 &&
        std::abs(value - std::round(value)) <= value * 1e-15)
      return std::llround(value);
  }
  return makeError("{0}= must be a whole number such as 1000, 124M or 1.5G, "
                   "got '{1}'",
                   option, text);
}

/// Parses the word of `option`, if there is one, for weights or activations.
static llvm::Error parseWord(StringRef option, StringRef text, bool forWeights,
                             std::optional<SchemeWord> &result) {
  if (text.empty())
    return llvm::Error::success();
  SchemeWord word;
  if (llvm::Error error = parseSchemeWord(text).moveInto(word))
    return withContext("in " + option + "=", std::move(error));
  if (word.kind == SchemeWord::Kind::MixedPrecision)
    word.kind = SchemeWord::Kind::F16;
  if (word.isQuantized() &&
      word.grain ==
          (forWeights ? SchemeWord::Grain::Row : SchemeWord::Grain::Channel))
    return makeError("{0}= takes the granularity tensor, {1} or blockN, got "
                     "'{2}'",
                     option, forWeights ? "channel" : "row", stringify(word));
  result = word;
  return llvm::Error::success();
}

namespace {
class AnalyzeSizePass
    : public qopt::impl::AnalyzeSizePassBase<AnalyzeSizePass> {
public:
  using Base::Base;

  void runOnOperation() override {
    if (failed(run(getOperation())))
      signalPassFailure();
  }

private:
  LogicalResult run(ModuleOp module);
  llvm::Error parseOptions(SizeOptions &options) const;
  llvm::Error countBareModel(ModuleOp module, const SizeOptions &options,
                             Annotator &annotator, Size &total) const;
  LogicalResult countModel(ModuleOp module, const SizeOptions &options,
                           Annotator &annotator, Size &total) const;
};
} // namespace

llvm::Error AnalyzeSizePass::parseOptions(SizeOptions &options) const {
  int level = 3;
  if (!zstdLevel.empty() &&
      (!llvm::to_integer(zstdLevel, level, 10) || level < 1 || level > 19))
    return makeError("zstd-level= must be from 1 to 19, got {0}",
                     zstdLevel.getValue());
  if (parameters.empty() && (rowLength != 0 || !activationCount.empty()))
    return makeError("row-length= and activation-count= need parameters=");
  if (!data.empty() && !shapes.empty())
    return makeError("give either shapes= or data=, not both");
  if (data.empty() && (batch != 0 || !entry.empty() || !inputs.empty()))
    return makeError("batch=, entry= and inputs= need data=");
  options.activations = true;
  options.target = target;
  if (zstd || !zstdLevel.empty())
    options.zstdLevel = level;
  if (llvm::Error error = parseWord("baseline", baseline, /*forWeights=*/true,
                                    options.baseline))
    return error;
  return parseWord("activation-storage", activationStorage,
                   /*forWeights=*/false, options.activationStorage);
}

llvm::Error AnalyzeSizePass::countBareModel(ModuleOp module,
                                            const SizeOptions &options,
                                            Annotator &annotator,
                                            Size &total) const {
  if (!module.getBody()->empty())
    return makeError("parameters= stands for a model, so the input must be "
                     "empty");
  if (!shapes.empty() || !data.empty() || !activationScheme.empty() ||
      !StringRef(activations).equals_insensitive("none"))
    return makeError("a parameter count has no ops; describe its activations "
                     "with activation-count= and activation-storage=");
  if (!plan.empty())
    return makeError("a parameter count has no layers for plan= to name");
  BareModel model;
  model.rowLength = rowLength;
  if (llvm::Error error =
          parseCount("parameters", parameters).moveInto(model.parameters))
    return error;
  if (!activationCount.empty())
    if (llvm::Error error = parseCount("activation-count", activationCount)
                                .moveInto(model.activations))
      return error;
  std::optional<SchemeWord> given;
  if (llvm::Error error =
          parseWord("weights", weights, /*forWeights=*/true, given))
    return error;
  SchemeWord word = given.value_or(LayerConfig().weights);
  annotator.addText("weights", stringify(word));
  annotator.addInteger("parameters", model.parameters);
  if (model.rowLength != 0)
    annotator.addInteger("row_length", model.rowLength);
  return analyzeSize(model, word, options).moveInto(total);
}

LogicalResult AnalyzeSizePass::countModel(ModuleOp module,
                                          const SizeOptions &options,
                                          Annotator &annotator,
                                          Size &total) const {
  if (failed(annotator.assume({weights, activations, activationScheme}, plan)))
    return failure();
  SmallVector<std::string> given(shapes.begin(), shapes.end());
  if (!data.empty()) {
    DataOptions samples;
    samples.data = data;
    samples.inputs.assign(inputs.begin(), inputs.end());
    samples.batch = batch;
    FailureOr<SmallVector<std::string>> found =
        getDataShapes(module, samples, entry);
    if (failed(found))
      return failure();
    given = std::move(*found);
  }
  FailureOr<SizeResults> results =
      analyzeSize(annotator.getParts(), annotator.getSchemes(), given, options);
  if (failed(results))
    return failure();

  if (StringRef why = results->whyNoActivations; !why.empty()) {
    if (options.activationStorage)
      return annotator.emitError()
             << "activation-storage= cannot be counted: " << why;
    if (!given.empty())
      emitWarning(module.getLoc())
          << "the memory of activations is left out: " << why;
    annotator.addText("no_activations", why);
  }
  annotator.annotateAll(*results);
  for (const auto &[op, size] : results->products)
    annotator.annotate(op, size.toAttribute(module.getContext()));
  annotator.addText("shapes", llvm::join(given, ","));
  total = results->total;
  return success();
}

LogicalResult AnalyzeSizePass::run(ModuleOp module) {
  double least = 0;
  if (!minReduction.empty() && (!llvm::to_float(minReduction, least) ||
                                !std::isfinite(least) || least < 0))
    return emitError(module.getLoc())
           << "min-reduction= must be a ratio of 0 or more, got "
           << minReduction.getValue();
  SizeOptions options;
  if (failed(report(parseOptions(options), module.getLoc())))
    return failure();
  Annotator annotator(module);
  Size total;
  if (failed(parameters.empty()
                 ? countModel(module, options, annotator, total)
                 : report(countBareModel(module, options, annotator, total),
                          module.getLoc())))
    return failure();

  std::string reference =
      options.baseline ? stringify(*options.baseline) : "float";
  if (total.getReduction() < least)
    // Rounded down, so that it never reads as the ratio that was asked for.
    return annotator.emitError() << llvm::formatv(
               "the reduction is {0:f3}, below min-reduction={1}: the model "
               "takes {2} bytes, against {3} in {4}",
               std::floor(total.getReduction() * 1000) / 1000,
               minReduction.getValue(), total.bytes, total.getReferenceBytes(),
               reference);

  if (options.baseline)
    annotator.addText("baseline", reference);
  if (options.activationStorage)
    annotator.addText("activation_storage",
                      stringify(*options.activationStorage));
  if (options.zstdLevel)
    annotator.addInteger("zstd_level", *options.zstdLevel);
  annotator.addText("target", target);
  annotator.addInteger("bytes", total.bytes);
  annotator.addInteger("float_bytes", total.floatBytes);
  annotator.addDetail("total", total.toAttribute(module.getContext()));
  annotator.commit(AnalysisKind::Size);
  return success();
}

//===- Algorithm.cpp - How weights are chosen -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Algorithms/Algorithm.h"

#include "Support/Errors.h"
#include "Support/Words.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir::qopt;
using llvm::StringRef;

// Each table is in the order of its enumeration.
static constexpr StringRef kRescalings[] = {"", "awq", "smoothquant"};
static constexpr StringRef kWeightRoundings[] = {"rtn", "scale_search", "gptq"};
static constexpr StringRef kBiasCorrection = "bias_correction";

MomentKind Algorithm::getNeededMoments() const {
  if (rounding == WeightRounding::GPTQ)
    return MomentKind::Full;
  return *this == Algorithm() ? MomentKind::None : MomentKind::Diagonal;
}

static llvm::Error reportUnknownStep(StringRef step) {
  std::vector<std::string> names(std::begin(kWeightRoundings),
                                 std::end(kWeightRoundings));
  llvm::append_range(names, llvm::drop_begin(kRescalings));
  names.emplace_back(kBiasCorrection);
  return makeError("unknown algorithm '{0}'{1}", step, suggest(step, names));
}

llvm::Expected<Algorithm> mlir::qopt::parseAlgorithm(StringRef text) {
  Algorithm algorithm;
  StringRef rescaling, rounding, correction;
  for (StringRef step : llvm::split(text, '+')) {
    step = step.trim();
    std::string key = normalizeWord(step);
    if (key.empty())
      return reportUnknownStep(step);

    StringRef *earlier = &correction;
    if (auto *it = llvm::find(kRescalings, key); it != std::end(kRescalings)) {
      algorithm.rescaling = static_cast<Rescaling>(it - kRescalings);
      earlier = &rescaling;
    } else if (it = llvm::find(kWeightRoundings, key);
               it != std::end(kWeightRoundings)) {
      algorithm.rounding = static_cast<WeightRounding>(it - kWeightRoundings);
      earlier = &rounding;
    } else if (key == kBiasCorrection) {
      algorithm.biasCorrection = true;
    } else {
      return reportUnknownStep(step);
    }
    if (!earlier->empty())
      return makeError("an algorithm takes only one of '{0}' and '{1}'",
                       *earlier, step);
    *earlier = step;
  }
  return algorithm;
}

std::string mlir::qopt::stringify(const Algorithm &algorithm) {
  llvm::SmallVector<StringRef, 3> steps;
  if (algorithm.rescaling != Rescaling::None)
    steps.push_back(kRescalings[static_cast<size_t>(algorithm.rescaling)]);
  if (algorithm.rounding != WeightRounding::Nearest || algorithm == Algorithm())
    steps.push_back(kWeightRoundings[static_cast<size_t>(algorithm.rounding)]);
  if (algorithm.biasCorrection)
    steps.push_back(kBiasCorrection);
  return llvm::join(steps, "+");
}

//===- ProfileTarget.cpp - Hardware profiles ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Targets.h"

#include "qopt/Analysis/Roofline.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::fuzz;

/// Predicts a kernel that takes some of every kind of step.
static double predictSeconds(const HardwareProfile &profile) {
  Work work;
  static_cast<Steps &>(work) = {1e6, 2e6, 3e6, 4e5, 5e5, 6e5, 7e4, 8e4, 9e4};
  work.bytes = work.weightBytes = work.footprint = 1e6;
  work.kernels = 1;
  work.parallelWork = 1e9;
  return Roofline(profile, /*threads=*/0).estimate(work).getSeconds();
}

bool fuzz::fuzzProfile(StringRef input) {
  std::optional<HardwareProfile> profile = accept(parseHardwareProfile(input));
  if (!profile)
    return false;
  double seconds = predictSeconds(*profile);
  require(std::isfinite(seconds) && seconds >= 0, "a prediction is a time");

  std::string text = printHardwareProfile(*profile);
  HardwareProfile again = readBack(parseHardwareProfile(text));
  require(printHardwareProfile(again) == text && again.name == profile->name &&
              again.allowedSchemes == profile->allowedSchemes &&
              predictSeconds(again) == seconds,
          "the profile reads back from " + text);
  return true;
}

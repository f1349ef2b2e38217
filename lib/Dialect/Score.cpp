//===- Score.cpp - Numbers with four significant digits -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Dialect/Score.h"

#include "Dialect/ScoreLimit.h"
#include "llvm/ADT/bit.h"
#include "llvm/Support/FormatVariadic.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;

static std::string formatScore(double value) {
  return llvm::formatv("{0:e3}", value);
}

Score::Score(double exact) {
  assert(std::isfinite(exact) && "a score is finite");
  // Zero keeps the default, which has no sign.
  if (exact != 0)
    StringRef(formatScore(exact)).getAsDouble(value);
}

llvm::hash_code mlir::qopt::hash_value(Score score) {
  return llvm::hash_value(llvm::bit_cast<uint64_t>(static_cast<double>(score)));
}

void mlir::qopt::printScore(AsmPrinter &printer, Score score) {
  printer.getStream() << formatScore(score);
}

FailureOr<Score> mlir::qopt::parseScore(AsmParser &parser) {
  SMLoc location = parser.getCurrentLocation();
  double value = 0;
  if (parser.parseFloat(value))
    return failure();
  if (!isValidScore(value))
    return parser.emitError(location, "a score must be finite");
  return Score(value);
}

FailureOr<std::optional<Score>>
mlir::qopt::parseOptionalScore(AsmParser &parser) {
  FailureOr<Score> score = parseScore(parser);
  if (failed(score))
    return failure();
  return std::optional<Score>(*score);
}

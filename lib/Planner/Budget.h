//===- Budget.h - What the user asks of a plan ------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_PLANNER_BUDGET_H
#define QOPT_LIB_PLANNER_BUDGET_H

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <array>
#include <cstdint>
#include <optional>
#include <string>

namespace mlir::qopt {

/// What a plan trades, in the order of `BudgetOutcome::Kind`. The loss of a
/// plan is what is predicted of its drop.
enum PlanAxis : uint8_t { ByteAxis, TimeAxis, LossAxis };

inline constexpr std::array<PlanAxis, 3> kPlanAxes = {ByteAxis, TimeAxis,
                                                      LossAxis};
template <typename T>
using PerAxis = std::array<T, kPlanAxes.size()>;

/// `size`, `speed` or `accuracy`.
llvm::StringRef getCriteriaName(PlanAxis axis);

struct Budget {
  /// The option's value as it was written.
  std::string given;
  /// Bytes, seconds or hundreds of points; or a fraction, if it is relative.
  double amount = 0;
  /// Whether it is a share of the float model's figure.
  bool isRelative = false;
};

struct Budgets {
  /// Reads the options, each of which may be empty.
  static llvm::Expected<Budgets> parse(llvm::StringRef maxBytes,
                                       llvm::StringRef maxLatency,
                                       llvm::StringRef maxDrop,
                                       llvm::StringRef criteria);

  PerAxis<std::optional<Budget>> limits;
  /// What is made least within the limits.
  PlanAxis objective = LossAxis;
  /// The axis whose limit is a default, since nothing else would stop the
  /// objective short of the float model or of noise. It may be given up. For
  /// bytes, the limit is left to be set once the candidates are priced.
  std::optional<PlanAxis> implied;
};

} // namespace mlir::qopt

#endif // QOPT_LIB_PLANNER_BUDGET_H

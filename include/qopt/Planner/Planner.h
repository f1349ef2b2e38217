//===- Planner.h - The best model within budgets ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_PLANNER_PLANNER_H
#define QOPT_PLANNER_PLANNER_H

#include "qopt/Analysis/PlanOutcome.h"
#include "qopt/Model/ModelRunner.h"
#include "qopt/Transforms/Plan.h"

#include <string>
#include <vector>

namespace mlir::qopt {

/// The options of `--qopt-plan`, spelt as docs/planning.md says. An empty text
/// or list takes the default.
struct PlannerOptions {
  /// The samples, the evaluator and the cache. The labels are those of the
  /// samples that are held out.
  ModelRunnerOptions runner;
  /// The samples to hold out, in place of the last eighth of the data.
  std::string evalData;
  /// Their labels, in place of the runner's.
  std::string evalLabels;

  std::string maxBytes;
  std::string maxLatency;
  std::string maxDrop;
  std::string metric;
  std::string criteria;

  std::vector<std::string> candidates;
  std::string algorithm;
  /// Each is `GLOB=CANDIDATE`. Of those that match a layer, the last counts.
  std::vector<std::string> pins;
  std::vector<std::string> included;
  std::vector<std::string> excluded;

  /// The machine that times are for.
  std::string target;
  std::string profile;
  int64_t threads = 1;

  /// `target`, or `host` if a latency is limited and no machine is named.
  std::string getTarget() const;
};

struct PlannerResult {
  Plan plan;
  PlanOutcome outcome;
  /// The shapes of the call that the times are for.
  std::vector<std::string> argumentShapes;
};

/// Chooses a scheme for each layer of the float model `module`, and leaves it
/// alone. The plan has been run, and keeps every budget. It needs an evaluator,
/// and every failure has been reported as a diagnostic, as is a budget that
/// cannot be met.
FailureOr<PlannerResult> planModel(ModuleOp module,
                                   const PlannerOptions &options);

/// Plans, and then quantizes `module` as `--qopt-quantize` would by that plan.
/// The qopt and linalg dialects must be loaded. If planning fails, `module` has
/// not changed.
FailureOr<PlannerResult> planAndQuantizeModel(ModuleOp module,
                                              const PlannerOptions &options);

} // namespace mlir::qopt

#endif // QOPT_PLANNER_PLANNER_H

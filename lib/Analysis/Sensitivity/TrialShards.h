//===- TrialShards.h - Deals trials out to shards ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_ANALYSIS_SENSITIVITY_TRIALSHARDS_H
#define QOPT_LIB_ANALYSIS_SENSITIVITY_TRIALSHARDS_H

#include "Analysis/Sensitivity/Advisor.h"
#include "Model/Shards.h"

#include <optional>

namespace mlir::qopt {

/// As `analyzeSensitivity`, but takes the measurements from the shards that
/// `sharding` merges, including those that `drawConclusions` will ask for. If
/// this run is a shard, it saves its share of them and returns no results.
FailureOr<std::optional<SensitivityResults>>
analyzeInShards(const ModelParts &parts, ArrayRef<LayerSchemes> schemes,
                const SensitivityOptions &options, const AdviceOptions &advice,
                const ShardOptions &sharding);

} // namespace mlir::qopt

#endif // QOPT_LIB_ANALYSIS_SENSITIVITY_TRIALSHARDS_H

//===- TrialShards.cpp - Deals trials out to shards -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Each job runs whole in one shard, so its sums are those of an unsharded run.
// Round 1 has all the jobs that the options alone determine. Round 2 verifies
// the recommendations, which depend on the merged scores.
//
//===----------------------------------------------------------------------===//

#include "Analysis/Sensitivity/TrialShards.h"

#include "Analysis/Sensitivity/ChunkedSweep.h"
#include "Analysis/Sensitivity/Stages.h"
#include "Model/CacheKeys.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/ADT/bit.h"

#include <array>
#include <cstring>

using namespace mlir;
using namespace mlir::qopt;

/// A shard's words are the tallies of its jobs. Each field of one takes 64
/// bits.
using TallyWords = std::array<int64_t, 55>;
static_assert(sizeof(Tally) == sizeof(TallyWords),
              "another layout needs another version of shard files");

namespace {
/// The jobs of the current round. Shard K of N has every Nth from the Kth on.
/// They are in program order, and a job costs less the later it starts, so the
/// shares cost about the same.
class Rounds {
public:
  Rounds(ChunkedSweep &sweep, Shards shards)
      : sweep(sweep), shards(std::move(shards)) {}

  /// Starts the next round with those of `trials` that no round has had.
  /// `sources` names the options that they depend on.
  LogicalResult start(const TrialLists &trials, StringRef sources);

  bool hasFiles() const { return shards.hasRound(round); }
  size_t countUnfinished() const {
    return llvm::count_if(
        jobs, [&](const TrialJob &job) { return !sweep.isFinished(job); });
  }
  LogicalResult runShare();
  LogicalResult merge();

private:
  std::vector<TrialJob> getShare(size_t index, size_t count) const;

  ChunkedSweep &sweep;
  Shards shards;
  int64_t round = 0;
  std::vector<TrialJob> jobs;
  llvm::StringSet<> seen;
};
} // namespace

LogicalResult Rounds::start(const TrialLists &trials, StringRef sources) {
  ++round;
  jobs.clear();
  std::string keys;
  for (bool isLocal : {false, true}) {
    ArrayRef<Trial> listed = isLocal ? trials.local : trials.output;
    if (listed.empty())
      continue;
    FailureOr<std::vector<TrialJob>> all = sweep.getJobs(listed, isLocal);
    if (failed(all))
      return failure();
    for (TrialJob &job : *all) {
      if (!seen.insert(job.key).second)
        continue;
      keys += job.key + '\0';
      jobs.push_back(std::move(job));
    }
  }
  shards.requireDigest("trials", keys,
                       ("other trials; check " + sources).str());
  return success();
}

std::vector<TrialJob> Rounds::getShare(size_t index, size_t count) const {
  std::vector<TrialJob> share;
  for (size_t at = index; at < jobs.size(); at += count)
    share.push_back(jobs[at]);
  return share;
}

LogicalResult Rounds::runShare() {
  const ShardOptions &shard = shards.getOptions();
  std::vector<TrialJob> share = getShare(shard.index, shard.count);
  if (failed(sweep.finish(share, round == 1 ? "measuring" : "verifying")))
    return failure();
  std::vector<int64_t> words;
  for (const TrialJob &job : share)
    llvm::append_range(words, llvm::bit_cast<TallyWords>(sweep.getTally(job)));
  return shards.save(round, words);
}

LogicalResult Rounds::merge() {
  FailureOr<std::vector<const ShardFile *>> files = shards.getRound(round);
  if (failed(files))
    return failure();
  for (const ShardFile *file : *files) {
    std::vector<TrialJob> share = getShare(file->index, file->count);
    constexpr size_t kWidth = std::tuple_size_v<TallyWords>;
    if (file->words.size() != share.size() * kWidth)
      return shards.refuseWords(*file);
    for (auto [at, job] : llvm::enumerate(share)) {
      Tally tally;
      std::memcpy(static_cast<void *>(&tally), &file->words[at * kWidth],
                  sizeof(Tally));
      if (tally.batches != sweep.getRunner().getData().getNumBatches() ||
          tally.output.getNumSamples() < 0)
        return shards.refuseWords(*file);
      sweep.getTally(job) = tally;
    }
  }
  return success();
}

static FailureOr<Shards> openShards(const Sweep &sweep, Depth depth,
                                    const SensitivityOptions &options,
                                    const ShardOptions &sharding) {
  FailureOr<Shards> shards =
      Shards::open(sharding, "qopt-analyze-sensitivity", sweep.getRunner());
  if (failed(shards))
    return failure();
  std::string reference;
  llvm::raw_string_ostream os(reference);
  if (options.reference)
    describeModel(options.reference, os);
  shards->requireDigest("reference", reference, "another reference model");
  shards->require("depth", stringifyDepth(depth));
  shards->require("result", std::to_string(options.runner.result));
  shards->require("metric", stringifyMetric(sweep.getMetric()));
  return shards;
}

FailureOr<std::optional<SensitivityResults>>
qopt::analyzeInShards(const ModelParts &parts, ArrayRef<LayerSchemes> schemes,
                      const SensitivityOptions &options,
                      const AdviceOptions &advice,
                      const ShardOptions &sharding) {
  using MaybeResults = std::optional<SensitivityResults>;
  Location loc = parts.getModule().getLoc();
  FailureOr<Depth> depth = chooseDepth(parts, options);
  if (failed(depth))
    return failure();
  if (*depth < Depth::Calibration)
    return emitError(loc) << "shard= and merge= need data=, and "
                             "depth=calibration or measured";
  bool verifies = advice.verify && *depth == Depth::Measured;
  if (sharding.isShard() && !sharding.merge.empty() && !verifies)
    return emitError(loc)
           << "shard= with merge= verifies the recommendations, so it needs "
              "depth=measured, and verify or save-plan=";

  auto sweep = ChunkedSweep::create(parts, getSweepOptions(options, *depth));
  if (failed(sweep))
    return failure();
  FailureOr<Shards> shards = openShards(**sweep, *depth, options, sharding);
  if (failed(shards))
    return failure();
  Rounds rounds(**sweep, std::move(*shards));
  auto runShare = [&]() -> FailureOr<MaybeResults> {
    if (failed(rounds.runShare()))
      return failure();
    return MaybeResults();
  };

  TrialLists trials = listTrials(**sweep, schemes, *depth);
  llvm::append_range(*depth == Depth::Measured ? trials.output : trials.local,
                     listSchemeTrials(parts, schemes, **sweep, *depth, advice));
  if (failed(rounds.start(trials, "weights=, activations=, plan=, schemes= and "
                                  "the model's statistics")))
    return failure();
  if (sharding.merge.empty())
    return runShare();
  if (failed(rounds.merge()))
    return failure();
  FailureOr<SensitivityResults> results =
      scoreParts(parts, schemes, options.reference, *depth, std::move(*sweep),
                 /*addsWeightErrors=*/!sharding.isShard());
  if (failed(results))
    return failure();

  trials = {};
  if (verifies)
    trials.output =
        listVerifications(parts, schemes, options, *results, advice);
  if (failed(rounds.start(trials,
                          "verify=, save-plan=, the thresholds and round 1")))
    return failure();
  if (sharding.isShard())
    return runShare();
  if (rounds.hasFiles() && failed(rounds.merge()))
    return failure();
  if (size_t left = rounds.countUnfinished())
    emitRemark(loc) << "this run measures " << left
                    << (left == 1 ? " trial" : " trials")
                    << " to verify the recommendations; to share them out, run "
                       "a second round with both merge= and shard=";
  return MaybeResults(std::move(*results));
}

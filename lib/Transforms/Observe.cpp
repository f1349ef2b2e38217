//===- Observe.cpp - Gathers statistics by running ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Observe.h"

#include "Support/Progress.h"
#include "Transforms/RewriteUtils.h"
#include "mlir/IR/Threading.h"
#include "llvm/ADT/bit.h"

using namespace mlir;
using namespace mlir::qopt;

namespace {
/// A model that returns what its observers see. Layers that read one value,
/// such as query, key and value, share a probe.
class ProbedModel {
public:
  /// Gets the number of a probe, and the pieces of one batch that count.
  using Visitor = function_ref<void(size_t, ArrayRef<ArrayRef<float>>)>;

  LogicalResult compile(const ModelRunner &runner, ArrayRef<StringRef> names);
  /// Visits the probes in parallel.
  LogicalResult run(const Batch &batch, Visitor visit) const;

  size_t getNumProbes() const { return probes.size(); }
  const llvm::StringMap<size_t> &getProbeByName() const { return probeByName; }

private:
  MLIRContext *context = nullptr;
  std::unique_ptr<Executable> executable;
  /// The results that each probe reads.
  std::vector<SmallVector<unsigned>> probes;
  llvm::StringMap<size_t> probeByName;
};
} // namespace

LogicalResult ProbedModel::compile(const ModelRunner &runner,
                                   ArrayRef<StringRef> names) {
  context = runner.getEntry().getContext();
  auto compiled = runner.compile([&](func::FuncOp copy) {
    for (auto &[results, served] : returnObservedValues(copy, names)) {
      for (StringRef name : served)
        probeByName[name] = probes.size();
      probes.push_back(results);
    }
    return success();
  });
  if (failed(compiled))
    return failure();
  executable = std::move(*compiled);
  return success();
}

LogicalResult ProbedModel::run(const Batch &batch, Visitor visit) const {
  FailureOr<SmallVector<Tensor>> results = executable->run(batch.inputs);
  if (failed(results))
    return failure();
  parallelFor(context, 0, probes.size(), [&](size_t probe) {
    SmallVector<Tensor> floats;
    SmallVector<ArrayRef<float>> pieces;
    for (unsigned index : probes[probe]) {
      const Tensor &result = floats.emplace_back((*results)[index].toFloat());
      for (auto [begin, end] : batch.getCountedRanges(result.getShape()))
        pieces.push_back(result.getValues<float>().slice(begin, end - begin));
    }
    visit(probe, pieces);
  });
  return success();
}

FailureOr<Observations> qopt::observe(const ModelRunner &runner,
                                      ArrayRef<StringRef> names) {
  ProbedModel model;
  if (failed(model.compile(runner, names)))
    return failure();
  std::vector<Statistics> stats(model.getNumProbes());
  auto add = [&](size_t probe, ArrayRef<ArrayRef<float>> pieces) {
    stats[probe].addBatch(pieces);
  };
  if (failed(runner.forEachBatch("calibrating", [&](const Batch &batch) {
        return model.run(batch, add);
      })))
    return failure();
  Observations observations;
  for (const auto &[name, probe] : model.getProbeByName())
    observations[name] = stats[probe];
  return observations;
}

//===----------------------------------------------------------------------===//
// Shards
//===----------------------------------------------------------------------===//

// Histograms add up exactly, but the sum of magnitudes and the moving averages
// round after each batch. So a shard keeps a summary of each of its batches,
// and the merge repeats those roundings in order.
//
// For each name, a shard's words are the number of its batches, or 0 if the
// observer was not reached, their summaries, and the length and runs of its
// histogram.

namespace {
/// The words of the summary of a batch.
enum SummaryField : uint8_t { Count, NonFinite, Min, Max, AbsSum, NumFields };

/// What one probe saw in one shard.
struct ProbeLog {
  void addBatch(ArrayRef<ArrayRef<float>> pieces);

  std::vector<int64_t> summaries;
  Histogram histogram;
};
} // namespace

void ProbeLog::addBatch(ArrayRef<ArrayRef<float>> pieces) {
  Statistics batch;
  std::swap(batch.histogram, histogram);
  batch.addBatch(pieces);
  std::swap(batch.histogram, histogram);
  summaries.insert(summaries.end(), {batch.count, batch.nonFinite,
                                     llvm::bit_cast<int32_t>(batch.min),
                                     llvm::bit_cast<int32_t>(batch.max),
                                     llvm::bit_cast<int64_t>(batch.absSum)});
}

/// Returns the first batch of shard `index` of `count`.
static int64_t getFirstBatch(const ModelRunner &runner, int64_t index,
                             int64_t count) {
  return runner.getData().getNumBatches() * index / count;
}

LogicalResult qopt::observeShard(const ModelRunner &runner,
                                 ArrayRef<StringRef> names, Shards &shards) {
  const ShardOptions &shard = shards.getOptions();
  int64_t begin = getFirstBatch(runner, shard.index, shard.count);
  int64_t end = getFirstBatch(runner, shard.index + 1, shard.count);
  ProbedModel model;
  std::vector<ProbeLog> logs;
  if (begin != end && !names.empty()) {
    if (failed(model.compile(runner, names)))
      return failure();
    logs.resize(model.getNumProbes());
    auto add = [&](size_t probe, ArrayRef<ArrayRef<float>> pieces) {
      logs[probe].addBatch(pieces);
    };
    ProgressBar progress("calibrating", end - begin);
    int64_t read = 0;
    if (failed(runner.forEachBatch("", [&](const Batch &batch) {
          if (int64_t index = read++; index < begin || index >= end)
            return success();
          LogicalResult result = model.run(batch, add);
          progress.advance();
          return result;
        })))
      return failure();
    if (read != runner.getData().getNumBatches())
      return emitError(runner.getEntry().getLoc())
             << "the data changed while it was being read";
  }

  std::vector<int64_t> words;
  const ProbeLog unreached;
  for (StringRef name : names) {
    auto probe = model.getProbeByName().find(name);
    const ProbeLog &log =
        probe == model.getProbeByName().end() ? unreached : logs[probe->second];
    words.push_back(static_cast<int64_t>(log.summaries.size() / NumFields));
    llvm::append_range(words, log.summaries);
    std::vector<int64_t> runs = log.histogram.encode();
    words.push_back(static_cast<int64_t>(runs.size()));
    llvm::append_range(words, runs);
  }
  return shards.save(/*round=*/1, words);
}

/// Takes a number from the front of `words`, and then as many groups of `size`.
static std::optional<ArrayRef<int64_t>> takeGroups(ArrayRef<int64_t> &words,
                                                   size_t size) {
  if (words.empty() ||
      static_cast<uint64_t>(words.front()) > (words.size() - 1) / size)
    return std::nullopt;
  ArrayRef<int64_t> groups = words.slice(1, words.front() * size);
  words = words.drop_front(1 + groups.size());
  return groups;
}

/// Appends one batch to all of `stats` but its histogram.
static LogicalResult replayBatch(Statistics &stats, ArrayRef<int64_t> summary) {
  auto canAdd = [](int64_t total, int64_t more) {
    return more >= 0 && more <= (int64_t{1} << 60) - total;
  };
  if (!canAdd(stats.count, summary[Count]) ||
      !canAdd(stats.nonFinite, summary[NonFinite]))
    return failure();
  Statistics batch;
  batch.batches = 1;
  batch.count = summary[Count];
  batch.nonFinite = summary[NonFinite];
  batch.movingMin = batch.firstMin = batch.min =
      llvm::bit_cast<float>(static_cast<int32_t>(summary[Min]));
  batch.movingMax = batch.firstMax = batch.max =
      llvm::bit_cast<float>(static_cast<int32_t>(summary[Max]));
  batch.absSum = llvm::bit_cast<double>(summary[AbsSum]);
  stats.merge(batch);
  return success();
}

/// Appends the `words` of a shard of `numBatches` to `observations`.
static LogicalResult replayShard(Observations &observations,
                                 ArrayRef<StringRef> names,
                                 ArrayRef<int64_t> words, size_t numBatches) {
  for (StringRef name : names) {
    std::optional<ArrayRef<int64_t>> summaries = takeGroups(words, NumFields);
    std::optional<ArrayRef<int64_t>> runs = takeGroups(words, 1);
    if (!summaries || !runs)
      return failure();
    if (summaries->empty())
      continue;
    std::optional<Histogram> histogram =
        llvm::expectedToOptional(Histogram::decode(*runs));
    if (!histogram || summaries->size() != numBatches * NumFields)
      return failure();
    Statistics &stats = observations[name];
    stats.histogram.merge(*histogram);
    for (size_t at = 0; at < summaries->size(); at += NumFields)
      if (failed(replayBatch(stats, summaries->slice(at, NumFields))))
        return failure();
  }
  return success(words.empty());
}

FailureOr<Observations> qopt::mergeObservations(const ModelRunner &runner,
                                                ArrayRef<StringRef> names,
                                                const Shards &shards) {
  FailureOr<std::vector<const ShardFile *>> files = shards.getRound(1);
  // Only another pass has a second round, so this refuses any file of one.
  if (failed(files) || (shards.hasRound(2) && failed(shards.getRound(2))))
    return failure();
  Observations observations;
  for (const ShardFile *file : *files) {
    int64_t numBatches = getFirstBatch(runner, file->index + 1, file->count) -
                         getFirstBatch(runner, file->index, file->count);
    if (failed(replayShard(observations, names, file->words, numBatches)))
      return shards.refuseWords(*file);
  }
  return observations;
}

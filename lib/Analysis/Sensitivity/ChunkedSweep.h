//===- ChunkedSweep.h - Runs trials chunk by chunk --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_ANALYSIS_SENSITIVITY_CHUNKEDSWEEP_H
#define QOPT_LIB_ANALYSIS_SENSITIVITY_CHUNKEDSWEEP_H

#include "Analysis/Sensitivity/Checkpoints.h"
#include "Analysis/Sensitivity/Measurement.h"
#include "Analysis/Sensitivity/TrialRunner.h"

#include "qopt/Analysis/Sweep.h"

namespace mlir::qopt {

/// A trial, as it is run and kept.
struct TrialJob {
  Changes changes;
  /// Whether the changed op's own result is compared, or the model's.
  bool isLocal = false;
  /// The same for jobs that compute the same.
  std::string key;
  size_t start = 0;
};

/// Reads the data in chunks that fit in memory, and runs every job on one chunk
/// before it reads the next.
class ChunkedSweep : public Sweep {
public:
  static FailureOr<std::unique_ptr<ChunkedSweep>>
  create(const ModelParts &parts, const SweepOptions &options);

  ChunkedSweep(Subject subject, OutputScorer scorer, Checkpoints checkpoints,
               const SweepOptions &options)
      : subject(std::move(subject)), scorer(scorer),
        checkpoints(std::move(checkpoints)), reference(options.reference),
        maxMemory(options.maxMemory) {}

  FailureOr<std::vector<OutputComparison>> measure(ArrayRef<Trial> trials,
                                                   StringRef title) override;
  FailureOr<std::vector<double>> measureLocally(ArrayRef<Trial> trials,
                                                StringRef title) override;

  SensitivityAttr score(const OutputComparison &comparison) const override {
    return scorer.score(comparison);
  }
  Metric getMetric() const override { return scorer.getMetric(); }
  const ModelRunner &getRunner() const override { return subject.runner; }
  bool canSplit() const override { return subject.sites.canSplit(); }
  ArrayRef<Operation *> getRoundTrips() const override {
    return subject.sites.roundTrips.getArrayRef();
  }
  ArrayRef<Operation *> getProducts() const override {
    return subject.sites.products.getArrayRef();
  }

  /// Returns a job for each of `trials`, which must outlive it.
  FailureOr<std::vector<TrialJob>> getJobs(ArrayRef<Trial> trials,
                                           bool isLocal) const;
  /// Runs each of `jobs` on the batches that its tally lacks.
  LogicalResult finish(ArrayRef<TrialJob> jobs, StringRef title);
  /// Setting a tally stands in for running the job, and skips the cache.
  Tally &getTally(const TrialJob &job) { return checkpoints.get(job.key); }
  bool isFinished(const TrialJob &job) {
    return getTally(job).batches >= subject.runner.getData().getNumBatches();
  }

private:
  Location getLoc() const { return subject.runner.getEntry().getLoc(); }

  LogicalResult compile();
  LogicalResult checkReference();
  LogicalResult runJobs(MutableArrayRef<TrialJob> jobs, StringRef title);
  LogicalResult runJob(const TrialJob &job, size_t first, Tally &tally);

  Subject subject;
  OutputScorer scorer;
  Checkpoints checkpoints;
  /// Null once it has been checked.
  ModuleOp reference;
  int64_t maxMemory;
  std::unique_ptr<TrialRunner> runner;
  /// The same runner, if the model is split.
  StepRunner *stepRunner = nullptr;
};

} // namespace mlir::qopt

#endif // QOPT_LIB_ANALYSIS_SENSITIVITY_CHUNKEDSWEEP_H

//===- HostProbe.cpp - Measures the host's profile ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// Each rate has a small model whose time it dominates. The probe compiles and
// times those models, and then solves for the rates at which the speed analysis
// predicts those times.

#include "Support/Errors.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Parser/Parser.h"
#include "qopt/Analysis/HardwareProfile.h"
#include "qopt/Analysis/Speed.h"
#include "qopt/Model/Evaluator.h"
#include "qopt/Support/Timing.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Threading.h"

#include <cmath>
#include <cstdlib>
#include <limits>

using namespace mlir;
using namespace mlir::qopt;
using llvm::formatv;

static constexpr int kRounds = 12;
/// Reads of the first size and its doublings look for caches.
static constexpr int64_t kSmallestCache = 128 << 10;
static constexpr int64_t kLargestCache = 64 << 20;
static constexpr int64_t kUncachedBytes = 256 << 20;
/// The least work that the CPU pipeline shares between two threads.
static constexpr int64_t kForkElements = 1 << 17;
static constexpr int kChainedKernels = 256;

//===----------------------------------------------------------------------===//
// The models
//===----------------------------------------------------------------------===//

static std::string makeMatmul(int rows, int depth, int columns) {
  return formatv(R"(
    !x = tensor<{0}x{1}xf32>
    !w = tensor<{1}x{2}xf32>
    !y = tensor<{0}x{2}xf32>
    func.func @main(%x: !x) -> !y {{
      %w = arith.constant dense<0.5> : !w
      %zero = arith.constant dense<0.0> : !y
      %y = linalg.matmul ins(%x, %w : !x, !w) outs(%zero : !y) -> !y
      return %y : !y
    })",
                 rows, depth, columns);
}

/// Applies each of `steps` in turn to a value and the input.
static std::string makeElementwise(ArrayRef<StringRef> steps) {
  std::string body;
  for (auto [index, step] : llvm::enumerate(steps))
    body +=
        formatv("%v{0} = arith.{1} %v{2}, %v0 : f32\n", index + 1, step, index);
  return formatv(R"(
    !t = tensor<16384xf32>
    func.func @main(%x: !t) -> !t {{
      %empty = tensor.empty() : !t
      %y = linalg.map ins(%x : !t) outs(%empty : !t) (%v0: f32, %old: f32) {{
        {0}
        linalg.yield %v{1} : f32
      }
      return %y : !t
    })",
                 body, steps.size());
}

static constexpr StringLiteral kTranspose = R"(
  func.func @main(%x: tensor<120x136xf32>) -> tensor<136x120xf32> {
    %empty = tensor.empty() : tensor<136x120xf32>
    %y = linalg.transpose ins(%x : tensor<120x136xf32>)
        outs(%empty : tensor<136x120xf32>) permutation = [1, 0]
    return %y : tensor<136x120xf32>
  })";

static std::string makeChain() {
  return formatv(R"(
    !t = tensor<8xf32>
    func.func @main(%x: !t) -> !t {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %count = arith.constant {0} : index
      %y = scf.for %i = %c0 to %count step %c1 iter_args(%sum = %x) -> !t {{
        %next = linalg.add ins(%sum, %x : !t, !t) outs(%x : !t) -> !t
        scf.yield %next : !t
      }
      return %y : !t
    })",
                 kChainedKernels);
}

static constexpr StringLiteral kRowSums = R"(
  func.func @main(%x: tensor<?x4096xf32>) -> tensor<?xf32> {
    %c0 = arith.constant 0 : index
    %zero = arith.constant 0.0 : f32
    %rows = tensor.dim %x, %c0 : tensor<?x4096xf32>
    %empty = tensor.empty(%rows) : tensor<?xf32>
    %init = linalg.fill ins(%zero : f32) outs(%empty : tensor<?xf32>)
        -> tensor<?xf32>
    %y = linalg.reduce {arith.addf} ins(%x : tensor<?x4096xf32>)
        outs(%init : tensor<?xf32>) dimensions = [1]
    return %y : tensor<?xf32>
  })";

namespace {
struct Probe {
  double Steps::*rate;
  std::string model;
  /// How its layer is quantized, if at all.
  StringRef weights = {};
  StringRef activations = {};
};
} // namespace

/// A probe's time depends little on the rates of those after it.
static std::vector<Probe> getProbes() {
  // 120 rows fill whole tiles on every target.
  std::string layer = makeMatmul(120, 768, 384);
  SmallVector<StringRef> arithmetic;
  for (int i = 0; i < 8; ++i)
    arithmetic.append({"mulf", "addf"});
  return {
      {&Steps::elementOps, makeElementwise(arithmetic)},
      {&Steps::divisions, makeElementwise({"divf", "divf", "divf", "divf"})},
      {&Steps::gathers, kTranspose.str()},
      {&Steps::floatOps, layer},
      {&Steps::outputs, makeMatmul(240, 16, 128)},
      {&Steps::decodedWeights, layer, "i8-symmetric-channel"},
      {&Steps::integerOps, layer, "i8-symmetric-channel", "i8-symmetric-row"},
      {&Steps::narrowIntegerOps, layer, "i4-symmetric-channel",
       "i8-symmetric-row"},
      {&Steps::scaledSums, layer, "i8-symmetric-channel",
       "i8-symmetric-block32"}};
}

//===----------------------------------------------------------------------===//
// Timing
//===----------------------------------------------------------------------===//

namespace {
/// A compiled model and an input, to be timed.
struct Job {
  Executable *executable;
  Tensor input;
  /// Of the fastest round, since other work on the machine only adds time.
  double seconds = std::numeric_limits<double>::infinity();

  double getBandwidth() const {
    return static_cast<double>(input.getNumBytes()) / seconds;
  }
};

class Prober {
public:
  explicit Prober(Location origin);
  FailureOr<HardwareProfile> run();

private:
  /// Parses, quantizes and compiles a model, and returns null if that fails.
  Executable *compile(const Probe &probe, unsigned threads);
  /// Adds a job on the first `bytes` of the data, or on a static shape.
  size_t addJob(Executable *executable, int64_t bytes = 0);
  LogicalResult timeJobs(size_t first);
  LogicalResult solve(HardwareProfile &profile, size_t index,
                      double Steps::*rate);

  MLIRContext context;
  std::vector<OwningOpRef<ModuleOp>> modules;
  std::vector<std::unique_ptr<Executable>> executables;
  std::vector<Job> jobs;
  Tensor data;
};
} // namespace

Prober::Prober(Location origin)
    : context(origin.getContext()->getDialectRegistry(),
              MLIRContext::Threading::DISABLED) {
  context.loadDialect<affine::AffineDialect, linalg::LinalgDialect, QOptDialect,
                      tensor::TensorDialect>();
  context.getDiagEngine().registerHandler([origin](Diagnostic &diagnostic) {
    origin.getContext()->getDiagEngine().emit(origin, diagnostic.getSeverity())
        << "while probing the host: " << diagnostic.str();
  });
}

Executable *Prober::compile(const Probe &probe, unsigned threads) {
  ModuleOp module =
      *modules.emplace_back(parseSourceString<ModuleOp>(probe.model, &context));
  if (!module)
    return nullptr;
  if (!probe.weights.empty()) {
    LayerConfig config;
    config.weights = llvm::cantFail(parseSchemeWord(probe.weights));
    if (!probe.activations.empty()) {
      config.activations = ActivationMode::Dynamic;
      config.activationWord =
          llvm::cantFail(parseSchemeWord(probe.activations));
    }
    llvm::cantFail(quantizeLayer(findLayers(module).layers.front(), config));
  }
  EvaluatorOptions options;
  options.threads = threads;
  FailureOr<std::unique_ptr<Executable>> compiled =
      compileModel(module, options);
  if (failed(compiled))
    return nullptr;
  return executables.emplace_back(std::move(*compiled)).get();
}

size_t Prober::addJob(Executable *executable, int64_t bytes) {
  SmallVector<int64_t, 4> shape =
      executable->getSignature().arguments.front().shape;
  if (bytes != 0)
    shape.front() = bytes / shape.back() / 4;
  jobs.push_back(
      {executable, Tensor::borrow(DType::Float32, shape, data.getData())});
  return jobs.size() - 1;
}

/// The jobs take turns, so that a busy moment spoils only one round.
LogicalResult Prober::timeJobs(size_t first) {
  for (int round = 0; round < kRounds; ++round) {
    for (Job &job : llvm::drop_begin(jobs, first)) {
      bool isCached =
          static_cast<int64_t>(job.input.getNumBytes()) <= kLargestCache;
      FailureOr<Timing> timing =
          Benchmark({/*warmup=*/isCached ? 3U : 0U,
                     /*iterations=*/isCached ? 3U : 1U})
              .run("probe", [&] { return job.executable->run(job.input); });
      if (failed(timing))
        return failure();
      job.seconds = std::min(job.seconds, timing->median);
    }
  }
  return success();
}

/// More digits than three would be noise.
static double roundOff(double value) {
  return std::strtod(formatv("{0:e2}", value).str().c_str(), nullptr);
}

/// Bisects for the `rate` at which model `index` takes as long as measured.
LogicalResult Prober::solve(HardwareProfile &profile, size_t index,
                            double Steps::*rate) {
  ModelParts parts(*modules[index]);
  std::vector<LayerSchemes> schemes =
      Assumption().apply(parts.getLayers(), /*remark=*/false);
  double low = 1e6;
  double high = 1e13;
  while (high > 1.001 * low) {
    double middle = std::sqrt(low * high);
    profile.rates.*rate = middle;
    FailureOr<SpeedResults> speed =
        analyzeSpeed(parts, schemes, {}, Roofline(profile, 1));
    if (failed(speed))
      return failure();
    bool isTooSlow = speed->total.cost.getSeconds() > jobs[index].seconds;
    (isTooSlow ? low : high) = middle;
  }
  profile.rates.*rate = roundOff(high);
  return success();
}

/// Joins sizes that are read about as fast into one cache, and drops those that
/// are no faster than memory.
static void findCaches(HardwareProfile &profile, ArrayRef<Job> reads) {
  constexpr double kDistinct = 1.15;
  double slower = profile.memoryBytes;
  for (const Job &read : llvm::reverse(reads)) {
    if (read.getBandwidth() < kDistinct * slower)
      continue;
    slower = roundOff(read.getBandwidth());
    profile.caches.insert(
        profile.caches.begin(),
        {static_cast<double>(read.input.getNumBytes()), slower});
  }
}

FailureOr<HardwareProfile> Prober::run() {
  Location location = UnknownLoc::get(&context);
  HardwareProfile profile;
  CPUTarget host;
  if (failed(report(CPUTarget::parse("host").moveInto(host), location)) ||
      failed(report(Tensor::tryAllocate(DType::Float32, kUncachedBytes / 4)
                        .moveInto(data),
                    location)))
    return failure();
  // Values that neither repeat soon nor drift to subnormals.
  for (auto [index, value] : llvm::enumerate(data.getValues<float>()))
    value = 0.5F + static_cast<float>(index * 40503 % 65536) / 65536;
  profile.name = "host";
  profile.origin = HardwareProfile::Origin::Measured;
  profile.source = "qopt's kernels, timed on a " + host.cpu;
  profile.cores = llvm::hardware_concurrency().compute_thread_count();
  profile.vectors = host;

  std::vector<Probe> probes = getProbes();
  for (const Probe &probe : probes) {
    Executable *executable = compile(probe, 1);
    if (!executable)
      return failure();
    addJob(executable);
    profile.rates.*probe.rate = 1e13;
  }
  Executable *chain = compile({nullptr, makeChain()}, 1);
  Executable *sums = chain ? compile({nullptr, kRowSums.str()}, 1) : nullptr;
  if (!sums)
    return failure();
  size_t chained = addJob(chain);
  size_t unforked = addJob(sums, 4 * kForkElements);
  for (int64_t bytes = kSmallestCache; bytes <= kLargestCache; bytes *= 2)
    addJob(sums, bytes);
  size_t uncached = addJob(sums, kUncachedBytes);
  if (failed(timeJobs(0)))
    return failure();
  profile.kernelSeconds = roundOff(jobs[chained].seconds / kChainedKernels);
  profile.memoryBytes = roundOff(jobs[uncached].getBandwidth());
  profile.totalMemoryBytes = profile.memoryBytes;
  findCaches(profile,
             ArrayRef(jobs).take_front(uncached).drop_front(unforked + 1));

  // Threads come last, since their spinning would disturb the other jobs.
  if (profile.cores > 1) {
    Executable *shared = compile({nullptr, kRowSums.str()}, 0);
    if (!shared)
      return failure();
    size_t forked = addJob(shared, 4 * kForkElements);
    addJob(shared, kUncachedBytes);
    if (failed(timeJobs(forked)))
      return failure();
    // Threads that take longer than this were waiting for a busy core.
    constexpr double kSlowestFork = 10e-6;
    profile.forkSeconds = roundOff(std::clamp(
        jobs[forked].seconds - jobs[unforked].seconds / 2, 0.0, kSlowestFork));
    profile.totalMemoryBytes =
        std::max(profile.memoryBytes, roundOff(jobs.back().getBandwidth()));
  }

  for (int sweep = 0; sweep < 5; ++sweep)
    for (auto [index, probe] : llvm::enumerate(probes))
      if (failed(solve(profile, index, probe.rate)))
        return failure();
  return profile;
}

FailureOr<HardwareProfile> mlir::qopt::measureHostProfile(Location location) {
  return Prober(location).run();
}

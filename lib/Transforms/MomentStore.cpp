//===- MomentStore.cpp - What a model's layers read -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Transforms/MomentStore.h"

#include "Model/CacheKeys.h"
#include "Support/Errors.h"
#include "Transforms/DiskStore.h"
#include "Transforms/MomentProbes.h"
#include "Transforms/RewriteUtils.h"

#include <set>

using namespace mlir;
using namespace mlir::qopt;

/// The sums that one run of the model holds, unless one layer needs more.
static constexpr double kBytesPerRun = 1 << 30;
/// The largest `Full` moments. Factorizing them takes several times as much.
static constexpr double kMaxFullBytes = 4 * kBytesPerRun;

/// Cuts `probes` into those of each run, as if all were to be `Full`. What a
/// run returns decides how its ops are fused, and so the last bits of its
/// values; it must therefore follow from the model alone.
static SmallVector<ArrayRef<MomentProbe>>
divideIntoRuns(ArrayRef<MomentProbe> probes) {
  auto getBytes = [](const MomentProbe &probe) {
    return probe.getFullBytes() + static_cast<double>(probe.getBufferBytes());
  };
  SmallVector<ArrayRef<MomentProbe>> runs;
  while (!probes.empty()) {
    size_t count = 1;
    double bytes = getBytes(probes.front());
    for (; count < probes.size(); ++count) {
      bytes += getBytes(probes[count]);
      if (bytes > kBytesPerRun)
        break;
    }
    runs.push_back(probes.take_front(count));
    probes = probes.drop_front(count);
  }
  return runs;
}

/// The share of each row in `reads`, as the bytes of floats.
static std::string encodeShares(ArrayRef<int64_t> reads) {
  auto total = static_cast<double>(llvm::sum_of(reads));
  if (total == 0)
    return "";
  auto shares = llvm::map_to_vector(reads, [&](int64_t count) {
    return static_cast<float>(static_cast<double>(count) / total);
  });
  return {reinterpret_cast<const char *>(shares.data()),
          shares.size_in_bytes()};
}

class MomentStore::Impl {
public:
  /// The position of a probe, and which of its sums. A lookup's are `Diagonal`.
  using Entry = std::pair<size_t, MomentKind>;

  Impl(OwningOpRef<ModuleOp> copy, ArrayRef<Layer> layers, ModelRunner runner,
       Cache cache, std::string prefix)
      : module(std::move(copy)), runner(std::move(runner)),
        disk(std::move(cache), std::move(prefix), module->getLoc()) {
    SmallVector<size_t> probeOfLayer;
    probes = makeProbes(layers, probeOfLayer);
    for (auto [layer, probe] : llvm::zip_equal(layers, probeOfLayer))
      probeByName[layer.name] = probe;
  }

  InFlightDiagnostic fail() { return emitError(module->getLoc()); }

  /// Finds the entry that serves a request, and notes that it is wanted.
  FailureOr<Entry> want(StringRef layer, MomentKind kind);
  /// Measures the wanted entries that are not on disk.
  LogicalResult measureMissing();
  FailureOr<std::string> load(StringRef layer, MomentKind kind, bool isLookup);

  OwningOpRef<ModuleOp> module;
  ModelRunner runner;
  DiskStore disk;
  llvm::StringMap<size_t> probeByName;

private:
  static std::string getKey(Entry entry) {
    return llvm::formatv("moments {0} {1}", entry.first,
                         entry.second == MomentKind::Full ? "full"
                                                          : "diagonal");
  }
  LogicalResult measure(ArrayRef<MomentProbe> run, StringRef title);
  LogicalResult keep(Entry entry, StringRef bytes) {
    present.insert(entry);
    return disk.store(getKey(entry), bytes);
  }
  bool isMissing(Entry entry) const {
    return wanted.count(entry) != 0 && present.count(entry) == 0;
  }

  std::vector<MomentProbe> probes;
  std::set<Entry> wanted;
  /// Those that were on disk when it was last looked at.
  std::set<Entry> present;
  std::set<size_t> tooWide;
};

FailureOr<MomentStore::Impl::Entry> MomentStore::Impl::want(StringRef layer,
                                                            MomentKind kind) {
  auto found = probeByName.find(layer);
  if (found == probeByName.end())
    return fail() << "the measured model has no layer '" << layer << "'";
  const MomentProbe &probe = probes[found->second];
  bool isFull = kind == MomentKind::Full && probe.input;
  if (isFull && probe.getFullBytes() > kMaxFullBytes) {
    isFull = false;
    if (tooWide.insert(found->second).second)
      emitWarning(module->getLoc())
          << "layer '" << layer << "' reads "
          << probe.getNumGroups() * probe.columns
          << " values at once, too many for a Hessian; gptq falls back to "
             "scale_search there";
  }
  return *wanted
              .emplace(found->second,
                       isFull ? MomentKind::Full : MomentKind::Diagonal)
              .first;
}

/// Diagonal sums cost next to nothing, so a run takes those of all its probes.
LogicalResult MomentStore::Impl::measure(ArrayRef<MomentProbe> run,
                                         StringRef title) {
  size_t first = run.data() - probes.data();
  SmallVector<bool> wantsFull;
  for (size_t at = first; at < first + run.size(); ++at)
    wantsFull.push_back(isMissing({at, MomentKind::Full}));
  auto measured = runProbes(runner, run, wantsFull, title);
  if (failed(measured))
    return failure();
  for (auto [i, sums] : llvm::enumerate(*measured)) {
    if (failed(keep({first + i, MomentKind::Diagonal},
                    run[i].isLookup ? encodeShares(sums.reads)
                                    : sums.diagonal.serialize())))
      return failure();
    if (wantsFull[i] && failed(keep({first + i, MomentKind::Full},
                                    std::exchange(sums.full, {}).serialize())))
      return failure();
  }
  return success();
}

LogicalResult MomentStore::Impl::measureMissing() {
  for (Entry entry : wanted)
    if (isMissing(entry) && disk.load(getKey(entry)))
      present.insert(entry);
  auto isNeeded = [&](const MomentProbe &probe) {
    size_t at = &probe - probes.data();
    return isMissing({at, MomentKind::Diagonal}) ||
           isMissing({at, MomentKind::Full});
  };
  auto runs = llvm::filter_to_vector(
      divideIntoRuns(probes),
      [&](ArrayRef<MomentProbe> run) { return llvm::any_of(run, isNeeded); });
  for (auto [number, run] : llvm::enumerate(runs)) {
    std::string title = "measuring inputs";
    if (runs.size() > 1)
      title += llvm::formatv(" ({0} of {1})", number + 1, runs.size());
    if (failed(measure(run, title)))
      return failure();
  }
  return success();
}

FailureOr<std::string> MomentStore::Impl::load(StringRef layer, MomentKind kind,
                                               bool isLookup) {
  FailureOr<Entry> entry = want(layer, kind);
  if (failed(entry))
    return failure();
  if (probes[entry->first].isLookup != isLookup)
    return fail() << "layer '" << layer << "' is " << (isLookup ? "not " : "")
                  << "a lookup";
  if (std::optional<std::string> bytes = disk.load(getKey(*entry)))
    return std::move(*bytes);
  // The cache may be deleted at any time.
  if (present.count(*entry) != 0)
    present.clear();
  if (failed(measureMissing()))
    return failure();
  if (std::optional<std::string> bytes = disk.load(getKey(*entry)))
    return std::move(*bytes);
  return fail() << "cannot read back what was measured of layer '" << layer
                << "'; give another 'cache', or cache=none";
}

FailureOr<MomentStore> MomentStore::open(ModuleOp module,
                                         const ModelRunnerOptions &options) {
  OwningOpRef<ModuleOp> copy = module.clone();
  std::vector<Layer> layers = exposeLayers(*copy).layers;
  ModelRunnerOptions own = options;
  // Labels in the data's own files must still be told from the arguments.
  if (own.data.labels != own.data.data &&
      StringRef(own.data.labels).find_first_of("./") != StringRef::npos)
    own.data.labels.clear();
  FailureOr<ModelRunner> runner = ModelRunner::create(*copy, own);
  if (failed(runner))
    return failure();
  llvm::Expected<Cache> cache = Cache::open(options.cache, "moments");
  if (!cache)
    return report(cache.takeError(), module.getLoc());
  FailureOr<std::string> prefix = std::string();
  if (cache->isEnabled())
    prefix = describeRun(*runner);
  if (failed(prefix))
    return failure();
  *prefix += getInstructionSetName(chooseArithmetic(options.evaluator));
  return MomentStore(std::make_unique<Impl>(std::move(copy), layers,
                                            std::move(*runner),
                                            std::move(*cache), *prefix + '\n'));
}

MomentStore::MomentStore(std::unique_ptr<Impl> impl) : impl(std::move(impl)) {}
MomentStore::MomentStore(MomentStore &&) noexcept = default;
MomentStore &MomentStore::operator=(MomentStore &&) noexcept = default;
MomentStore::~MomentStore() = default;

LogicalResult MomentStore::collect(ArrayRef<Request> requests) {
  for (const auto &[layer, kind] : requests)
    if (kind != MomentKind::None && failed(impl->want(layer, kind)))
      return failure();
  return impl->measureMissing();
}

FailureOr<Moments> MomentStore::get(StringRef layer, MomentKind kind) {
  FailureOr<std::string> bytes = impl->load(layer, kind, /*isLookup=*/false);
  if (failed(bytes))
    return failure();
  llvm::Expected<Moments> moments = Moments::deserialize(*bytes);
  if (!moments)
    return impl->fail() << "cannot read the moments of layer '" << layer
                        << "': " << toString(moments.takeError());
  return std::move(*moments);
}

FailureOr<std::vector<float>> MomentStore::getLookupShares(StringRef layer) {
  FailureOr<std::string> bytes =
      impl->load(layer, MomentKind::Diagonal, /*isLookup=*/true);
  if (failed(bytes))
    return failure();
  std::vector<float> shares(bytes->size() / sizeof(float));
  bytes->copy(reinterpret_cast<char *>(shares.data()),
              shares.size() * sizeof(float));
  return shares;
}

bool MomentStore::shareInput(StringRef layer, StringRef other) const {
  const llvm::StringMap<size_t> &probes = impl->probeByName;
  return probes.contains(layer) && probes.contains(other) &&
         probes.at(layer) == probes.at(other);
}

Arithmetic MomentStore::getArithmetic() const {
  return chooseArithmetic(impl->runner.getOptions().evaluator);
}

std::optional<std::string> MomentStore::loadDerived(StringRef key) const {
  return impl->disk.load(("derived " + key).str());
}

LogicalResult MomentStore::storeDerived(StringRef key, StringRef value) {
  return impl->disk.store(("derived " + key).str(), value);
}

//===- Checkpoints.cpp - How far each trial has come ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/Sensitivity/Checkpoints.h"

#include "Model/CacheKeys.h"

#include <cstring>
#include <type_traits>

using namespace mlir;
using namespace mlir::qopt;

static_assert(std::is_trivially_copyable_v<Tally>, "it is stored as bytes");

FailureOr<Checkpoints> Checkpoints::open(const Subject &subject,
                                         ModuleOp reference, Metric metric) {
  const ModelRunnerOptions &options = subject.runner.getOptions();
  Location loc = subject.parts.getModule().getLoc();
  llvm::Expected<Cache> cache = Cache::open(options.cache, "sensitivity");
  if (!cache)
    return emitError(loc) << llvm::toString(cache.takeError());
  Checkpoints checkpoints(std::move(*cache), loc);
  if (!checkpoints.cache.isEnabled())
    return checkpoints;
  // Before the run, so that its own entries outlast it however many they are.
  constexpr uint64_t kMaxCacheBytes = 32 << 20;
  checkpoints.cache.prune(kMaxCacheBytes);
  FailureOr<std::string> run = describeRun(subject.runner);
  if (failed(run))
    return failure();

  llvm::raw_string_ostream os(checkpoints.prefix);
  os << *run;
  if (reference)
    describeModel(reference, os);
  os << options.result << ' ' << stringifyMetric(metric) << '\n';
  return checkpoints;
}

std::string Checkpoints::getKey(const Changes &changes, bool isLocal) {
  std::string key = isLocal ? "local" : "output";
  llvm::raw_string_ostream os(key);
  auto describe = [&](Change::Form form, const SchemeWord &word) {
    if (form == Change::Form::Assumed)
      os << ' ' << stringify(word);
    else
      os << (form == Change::Form::Stored ? " stored" : " float");
  };
  for (const auto &[site, change] : changes) {
    os << '\n' << site;
    if (change.given)
      os << " given " << change.given->key.size() << ':' << change.given->key;
    else
      describe(change.weight, change.config.weights);
    describe(change.input, change.config.getActivationWord());
    if (change.range)
      os << ' ' << llvm::bit_cast<uint32_t>(change.range->min) << ' '
         << llvm::bit_cast<uint32_t>(change.range->max);
  }
  return key;
}

Tally &Checkpoints::get(const std::string &key) {
  auto [entry, isNew] = tallies.try_emplace(key);
  if (!isNew)
    return entry->second;
  std::optional<std::string> bytes = cache.load(prefix + key);
  if (bytes && bytes->size() == sizeof(Tally))
    std::memcpy(&entry->second, bytes->data(), sizeof(Tally));
  return entry->second;
}

void Checkpoints::save(const std::string &key) {
  StringRef bytes(reinterpret_cast<const char *>(&get(key)), sizeof(Tally));
  if (llvm::Error error = cache.store(prefix + key, bytes)) {
    emitWarning(loc) << llvm::toString(std::move(error))
                     << "; measuring on without the cache";
    cache = Cache();
  }
}

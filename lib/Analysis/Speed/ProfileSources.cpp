//===- ProfileSources.cpp - Shipped and cached profiles -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Analysis/HardwareProfile.h"

#include "Support/BuildIdentity.h"
#include "Support/Cache.h"
#include "Support/Errors.h"
#include "Support/Words.h"
#include "mlir/IR/Diagnostics.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Threading.h"

#include <array>
#include <mutex>

using namespace mlir;
using namespace mlir::qopt;

/// Users' tests check the times that follow from these, so they never change.
static constexpr std::array<StringLiteral, 5> kShippedProfiles = {
    R"({
  "version": 1, "name": "x86-64-v3", "origin": "measured",
  "source": "qopt's kernels, timed on an AMD EPYC (Zen 3) with two cores",
  "cores": 2,
  "vectors": {"bits": 256, "registers": 16, "fma": true,
              "dot_product": "saturating_bytes"},
  "float_ops_per_second": 94.2e9,
  "integer_ops_per_second": 175e9,
  "narrow_integer_ops_per_second": 223e9,
  "element_ops_per_second": 60.5e9,
  "divisions_per_second": 7.98e9,
  "decoded_weights_per_second": 27.9e9,
  "scaled_sums_per_second": 13e9,
  "outputs_per_second": 9.56e9,
  "gathers_per_second": 3.26e9,
  "caches": [{"bytes": 262144, "bytes_per_second": 94.1e9},
             {"bytes": 524288, "bytes_per_second": 76.2e9},
             {"bytes": 4194304, "bytes_per_second": 60.5e9},
             {"bytes": 16777216, "bytes_per_second": 51.5e9},
             {"bytes": 33554432, "bytes_per_second": 24.2e9}],
  "memory_bytes_per_second": 17.4e9,
  "total_memory_bytes_per_second": 23.2e9,
  "kernel_seconds": 12.4e-9,
  "fork_seconds": 4000e-9
})",
    // Two 512-bit ports. 32 exact products take two instructions, and 64 of
    // narrow weights three. A division of 16 lanes takes 10 cycles.
    R"({
  "version": 1, "name": "x86-64-v4", "origin": "data_sheet",
  "source": "peak rates of a Skylake server core; 2.5 GHz, 24 cores, bandwidths and overheads are assumed",
  "cores": 24,
  "vectors": {"bits": 512, "registers": 32, "fma": true,
              "dot_product": "saturating_bytes"},
  "float_ops_per_second": 160e9,
  "integer_ops_per_second": 160e9,
  "narrow_integer_ops_per_second": 213e9,
  "element_ops_per_second": 80e9,
  "divisions_per_second": 4e9,
  "gathers_per_second": 2.5e9,
  "caches": [{"bytes": 1048576, "bytes_per_second": 80e9},
             {"bytes": 33554432, "bytes_per_second": 20e9}],
  "memory_bytes_per_second": 12e9,
  "total_memory_bytes_per_second": 128e9,
  "kernel_seconds": 30e-9,
  "fork_seconds": 3e-6
})",
    // Two 128-bit pipes, each with a multiply-add of 4 floats or 16 bytes. A
    // division of 4 lanes takes 7 cycles. Eight channels of DDR4-3200.
    R"({
  "version": 1, "name": "neoverse-n1", "origin": "data_sheet",
  "source": "peak rates of an AWS Graviton2 at 2.5 GHz; the bandwidths of one core and overheads are assumed",
  "cores": 64,
  "vectors": {"bits": 128, "registers": 32, "fma": true,
              "dot_product": "signed_bytes"},
  "float_ops_per_second": 40e9,
  "integer_ops_per_second": 160e9,
  "element_ops_per_second": 20e9,
  "divisions_per_second": 1.43e9,
  "gathers_per_second": 2.5e9,
  "caches": [{"bytes": 1048576, "bytes_per_second": 40e9},
             {"bytes": 33554432, "bytes_per_second": 20e9}],
  "memory_bytes_per_second": 16e9,
  "total_memory_bytes_per_second": 204.8e9,
  "kernel_seconds": 30e-9,
  "fork_seconds": 3e-6
})",
    // A GPU counts as one core. Floats use no tensor cores, which would round
    // them, and integers use them without sparsity.
    R"({
  "version": 1, "name": "sm_80", "origin": "data_sheet",
  "source": "peak rates of an NVIDIA A100 SXM 80 GB; divisions and the launch time are assumed",
  "float_ops_per_second": 19.5e12,
  "integer_ops_per_second": 624e12,
  "element_ops_per_second": 9.75e12,
  "divisions_per_second": 1.22e12,
  "memory_bytes_per_second": 2039e9,
  "kernel_seconds": 3e-6
})",
    R"({
  "version": 1, "name": "sm_90", "origin": "data_sheet",
  "source": "peak rates of an NVIDIA H100 SXM; divisions and the launch time are assumed",
  "float_ops_per_second": 66.9e12,
  "integer_ops_per_second": 1979e12,
  "element_ops_per_second": 33.45e12,
  "divisions_per_second": 4.18e12,
  "memory_bytes_per_second": 3350e9,
  "kernel_seconds": 3e-6
})"};

llvm::Expected<HardwareProfile> qopt::getShippedProfile(StringRef target) {
  StringRef name = target;
  if (target.contains(':')) {
    llvm::Expected<CPUTarget> cpu = CPUTarget::parse(target);
    if (!cpu)
      return cpu.takeError();
    name = target.split(':').second;
  }
  SmallVector<std::string> names;
  for (StringRef text : kShippedProfiles) {
    HardwareProfile profile = llvm::cantFail(parseHardwareProfile(text));
    if (name.equals_insensitive(profile.name))
      return profile;
    names.push_back(profile.name);
  }
  SmallVector<StringRef> known = {"host"};
  llvm::append_range(known, names);
  return makeError("no hardware profile is shipped for target '{0}'; use host, "
                   "{1}, or describe the machine with profile=FILE{2}",
                   target, llvm::join(names, ", "),
                   suggestNearest(name, known));
}

/// Names the processor, and the build whose kernels are timed on it.
static std::string getHostKey(const CPUTarget &host) {
  return llvm::formatv("{0} {1} {2}, {3} cores, LLVM {4}, build {5}",
                       host.triple, host.cpu, host.features,
                       llvm::hardware_concurrency().compute_thread_count(),
                       LLVM_VERSION_STRING, getBuildIdentity());
}

static FailureOr<HardwareProfile> getHostProfile(StringRef folder,
                                                 Location location) {
  Cache cache;
  CPUTarget host;
  if (failed(
          report(Cache::open(folder, "profiles").moveInto(cache), location)) ||
      failed(report(CPUTarget::parse("host").moveInto(host), location)))
    return failure();
  // Probes that ran side by side would time each other.
  static std::mutex probing;
  std::lock_guard<std::mutex> guard(probing);
  std::string key = getHostKey(host);
  if (std::optional<std::string> text = cache.load(key))
    if (std::optional<HardwareProfile> profile =
            llvm::expectedToOptional(parseHardwareProfile(*text)))
      return *profile;

  FailureOr<HardwareProfile> profile = measureHostProfile(location);
  if (failed(profile))
    return failure();
  constexpr uint64_t kMaxCacheBytes = 1 << 20;
  cache.prune(kMaxCacheBytes);
  if (llvm::Error error = cache.store(key, printHardwareProfile(*profile)))
    emitWarning(location) << "the host's profile is not cached: "
                          << llvm::toString(std::move(error));
  return profile;
}

FailureOr<HardwareProfile>
qopt::getHardwareProfile(const ProfileOptions &options, Location location) {
  StringRef target = options.target;
  if (options.file.empty() && (target == "host" || target == "cpu"))
    return getHostProfile(options.cache, location);
  llvm::Expected<HardwareProfile> profile =
      options.file.empty()
          ? getShippedProfile(target.empty() ? StringRef(kDefaultProfile)
                                             : target)
          : readHardwareProfile(options.file);
  if (!profile)
    return report(profile.takeError(), location);
  return *profile;
}

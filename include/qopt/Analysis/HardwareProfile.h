//===- HardwareProfile.h - What a machine can do per second -----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_ANALYSIS_HARDWAREPROFILE_H
#define QOPT_ANALYSIS_HARDWAREPROFILE_H

#include "mlir/IR/Location.h"
#include "qopt/Target/CPUTarget.h"

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace mlir::qopt {

/// A number for each kind of step that kernels take: how many there are, or how
/// many a core takes in a second. A vector instruction counts once per lane.
struct Steps {
  /// Multiplications plus additions of an f32 contraction.
  double floatOps = 0;
  /// The same for an exact contraction of 8-bit integers, and for one whose
  /// weights have 4 bits or fewer.
  double integerOps = 0;
  double narrowIntegerOps = 0;
  /// Simple operations: add, compare, convert, shift.
  double elementOps = 0;
  double divisions = 0;
  /// Integer weights that are extracted, converted and scaled among f32
  /// products.
  double decodedWeights = 0;
  /// Integer sums that are converted, scaled and accumulated.
  double scaledSums = 0;
  /// Results that leave a contraction.
  double outputs = 0;
  /// Elements that are loaded one at a time.
  double gathers = 0;
};

/// The ceilings of a roofline model.
struct HardwareProfile {
  enum class Origin : uint8_t { Unstated, Measured, DataSheet };
  struct Cache {
    double bytes;
    double bytesPerSecond;
  };

  std::string name;
  Origin origin = Origin::Unstated;
  /// Where the rates come from, in the profile's own words.
  std::string source;
  int64_t cores = 1;
  /// The vector unit, which decides the kernels of the CPU pipeline; its names
  /// are unset. Without one, kernels are ideal: they have no tiles or padding.
  std::optional<CPUTarget> vectors;
  /// For one core.
  Steps rates;
  /// Smallest first, with the rate of one core.
  std::vector<Cache> caches;
  /// Bytes read plus bytes written in a second, by one core and by all.
  double memoryBytes = 0;
  double totalMemoryBytes = 0;
  /// What it takes to start a kernel, and to share it among threads.
  double kernelSeconds = 0;
  double forkSeconds = 0;
  /// The planner's candidates that the hardware can run, by `matmul`, `conv`
  /// and `embedding`. If this is empty, it can run any.
  std::map<std::string, std::vector<std::string>> allowedSchemes;
};

/// `unstated`, `measured` or `data_sheet`.
StringRef stringify(HardwareProfile::Origin origin);

/// The profile of an analysis that names none. Its rates never change, since
/// users' tests check the times that follow from them.
inline constexpr llvm::StringLiteral kDefaultProfile = "x86-64-v3";

/// Returns the profile that qopt ships for `target`: `[TRIPLE:]CPU` or `sm_NN`.
llvm::Expected<HardwareProfile> getShippedProfile(StringRef target);

/// Parses a profile from JSON.
llvm::Expected<HardwareProfile> parseHardwareProfile(StringRef json);

/// Reads a profile from a JSON file. Errors name the file.
llvm::Expected<HardwareProfile> readHardwareProfile(StringRef path);

/// Returns the JSON that `parseHardwareProfile` reads back.
std::string printHardwareProfile(const HardwareProfile &profile);

/// Times small kernels on this machine, for a few seconds, with the evaluator
/// that is registered with the context of `location`.
FailureOr<HardwareProfile> measureHostProfile(Location location);

/// Where a profile comes from, as the options of a pass say it.
struct ProfileOptions {
  /// `host`, `cpu`, or the name of a shipped profile; empty for the default.
  std::string target;
  /// A JSON file, which takes precedence.
  std::string file;
  /// The folder that keeps the host's profile, `none`, or empty for the user's.
  std::string cache;
};

/// Finds the profile, and probes the host unless the cache has a sound and
/// current result. Errors are reported at `location`.
FailureOr<HardwareProfile> getHardwareProfile(const ProfileOptions &options,
                                              Location location);

} // namespace mlir::qopt

#endif // QOPT_ANALYSIS_HARDWAREPROFILE_H

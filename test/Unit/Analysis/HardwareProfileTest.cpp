//===- HardwareProfileTest.cpp - Reading profiles -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Analysis/HardwareProfile.h"

#include "gtest/gtest.h"

using namespace mlir::qopt;

static const char *const kProfile =
    R"({"version": 1, "float_ops_per_second": 1e9,
        "integer_ops_per_second": 2e9, "element_ops_per_second": 3e9,
        "divisions_per_second": 4e9, "memory_bytes_per_second": 5e9})";

/// Returns why the profile is refused once `from` is replaced by `to`.
static std::string getError(const std::string &from, const std::string &to) {
  std::string text = kProfile;
  text.replace(text.find(from), from.size(), to);
  return llvm::toString(parseHardwareProfile(text).takeError());
}

TEST(HardwareProfile, ReadsEachRateAndDefaultsToOneCore) {
  HardwareProfile profile = llvm::cantFail(parseHardwareProfile(kProfile));
  EXPECT_EQ(profile.rates.floatOps, 1e9);
  EXPECT_EQ(profile.rates.integerOps, 2e9);
  EXPECT_EQ(profile.rates.elementOps, 3e9);
  EXPECT_EQ(profile.rates.divisions, 4e9);
  EXPECT_EQ(profile.memoryBytes, 5e9);
  EXPECT_EQ(profile.totalMemoryBytes, 5e9);
  EXPECT_EQ(profile.cores, 1);
  EXPECT_EQ(profile.rates.narrowIntegerOps, 2e9);
  EXPECT_EQ(profile.origin, HardwareProfile::Origin::Unstated);
  EXPECT_FALSE(profile.vectors);
}

TEST(HardwareProfile, ReadsWhatWindowsWrites) {
  std::string utf16 = "\xFF\xFE";
  for (char character : std::string(kProfile) + "\r\n")
    utf16 += {character, '\0'};
  for (const std::string &text :
       {utf16, "\xEF\xBB\xBF" + std::string(kProfile)})
    EXPECT_EQ(llvm::cantFail(parseHardwareProfile(text)).rates.divisions, 4e9);
}

TEST(HardwareProfile, NamesWhatIsWrong) {
  EXPECT_EQ(getError("4e9", "0"),
            "'divisions_per_second' must be a number of at least 1, got 0");
  EXPECT_EQ(
      getError("4e9", R"("4 G")"),
      R"('divisions_per_second' must be a number of at least 1, got "4 G")");
  EXPECT_EQ(getError(R"("divisions_per_second": 4e9,)", ""),
            "missing key 'divisions_per_second'");
  EXPECT_EQ(getError("divisions_", "division_"),
            "unknown key 'division_per_second'; did you mean "
            "'divisions_per_second'?");
  EXPECT_EQ(getError(": 1,", R"(: 2, "new": 0,)"),
            "it has version 2, and this qopt reads up to 1; use a newer qopt");
  EXPECT_EQ(getError(": 1,", R"(: 1, "cores": 0,)"),
            "'cores' must be an integer from 1 to 1048576, got 0");
  EXPECT_EQ(getError(kProfile, "[]"), "expected an object with a 'version'");
  EXPECT_EQ(getError("}", "").find("not valid JSON: [3:"), 0U);
}

TEST(HardwareProfile, NamesWhatIsWrongInANestedObject) {
  auto getErrorWith = [](const std::string &member) {
    return getError(": 1,", ": 1, " + member + ",");
  };
  EXPECT_EQ(getErrorWith(R"("vectors": {"bits": 100})"),
            "in 'vectors': 'bits' must be 128 or 256 or 512, got 100");
  EXPECT_EQ(getErrorWith(R"("vectors": {"bits": 128})"),
            "in 'vectors': missing key 'registers'");
  EXPECT_EQ(getErrorWith(R"("caches": [3])"),
            "in 'caches': expected an object, got 3");
  EXPECT_EQ(getErrorWith(R"("caches": [{"bytes": 2, "bytes_per_second": 1},
                                       {"bytes": 1, "bytes_per_second": 1}])"),
            "in 'caches': each cache must be larger than the one before");
  EXPECT_EQ(getErrorWith(R"("kernel_seconds": -1)"),
            "'kernel_seconds' must be a number from 0 to 1, got -1");
}

TEST(HardwareProfile, ShippedVectorsAreThoseOfTheCodeGenerator) {
  for (const char *name : {"x86-64-v3", "x86-64-v4", "aarch64:neoverse-n1"}) {
    CPUTarget shipped =
        llvm::cantFail(getShippedProfile(name)).vectors.value_or(CPUTarget());
    CPUTarget real = llvm::cantFail(CPUTarget::parse(name));
    EXPECT_EQ(shipped.vectorBits, real.vectorBits);
    EXPECT_EQ(shipped.vectorRegisters, real.vectorRegisters);
    EXPECT_EQ(shipped.hasFMA, real.hasFMA);
    EXPECT_EQ(shipped.dotProduct, real.dotProduct);
  }
}

//===- CandidatesTest.cpp - The words for candidates ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Planner/Candidates.h"

#include "gtest/gtest.h"

using namespace mlir;
using namespace mlir::qopt;

static std::string respell(StringRef text) {
  llvm::Expected<LayerConfig> config =
      parseCandidate(text, kDefaultPlanAlgorithm);
  return config ? stringifyCandidate(*config, kDefaultPlanAlgorithm)
                : llvm::toString(config.takeError());
}

TEST(Candidates, HaveThreeFields) {
  LayerConfig config = llvm::cantFail(parseCandidate(
      "u4-affine-block32:static-i8-symmetric-tensor:awq", Algorithm()));
  EXPECT_EQ(config.weights.blockSize, 32);
  EXPECT_EQ(config.activations, ActivationMode::Static);
  EXPECT_EQ(stringify(config.getActivationWord()), "i8-symmetric-tensor");
  EXPECT_EQ(config.algorithm, Algorithm{Rescaling::AWQ});
}

TEST(Candidates, AreSpeltInTheShortestWay) {
  EXPECT_EQ(respell("per_channel_symmetric:none:GPTQ"), "i8-symmetric-channel");
  EXPECT_EQ(respell("i8-symmetric-channel:dynamic-i8-symmetric-row:rtn"),
            "i8-symmetric-channel:dynamic:rtn");
  EXPECT_EQ(respell("f16:rtn"), "f16");
  EXPECT_EQ(respell("f16+dynamic"), "f16:dynamic");
  for (StringRef text : {"i4-symmetric-block32:awq+gptq",
                         "f16:dynamic-u8-affine-tensor", "bf16:static"})
    EXPECT_EQ(respell(text), text);
}

TEST(Candidates, SayWhatIsWrong) {
  for (auto [text, message] : std::vector<std::pair<StringRef, StringRef>>{
           {"", "in '': "},
           {"i8-symmetric-row", "weights take the granularity"},
           {"mixed_precision", "name one scheme"},
           {"f16:gptq", "an algorithm needs quantized weights"},
           {"ternary:dinamic", "comes none, dynamic, static or an algorithm"},
           {"ternary:", "comes none, dynamic, static or an algorithm"},
           {"ternary:gptq:dynamic", "expected WEIGHTS[:ACTIVATIONS]"},
           {"ternary:none-i8-symmetric-row", "needs the mode"},
           {"ternary:static-i8-symmetric-row", "granularity tensor"}})
    EXPECT_TRUE(StringRef(respell(text)).contains(message)) << respell(text);
}

TEST(Candidates, ExtendTheDefaultsWithoutRepeats) {
  std::vector<LayerConfig> defaults =
      llvm::cantFail(parseCandidates({}, Algorithm()));
  for (unsigned bits = 2; bits <= 8; ++bits)
    EXPECT_TRUE(llvm::any_of(defaults, [&](const LayerConfig &config) {
      return config.weights.isQuantized() &&
             config.weights.format.element.bits == bits;
    }));
  std::vector<LayerConfig> more = llvm::cantFail(
      parseCandidates({"default", "F16", "bf16", "bf16"}, Algorithm()));
  ASSERT_EQ(more.size(), defaults.size() + 1);
  EXPECT_EQ(stringify(more.back().weights), "bf16");
}

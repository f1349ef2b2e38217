//===- SchemeTest.cpp - Scheme words, and the numerics of a value ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Numerics/Scalar.h"
#include "qopt/Numerics/SchemeWord.h"

#include "llvm/ADT/APFloat.h"
#include "gtest/gtest.h"

#include <limits>

using namespace mlir::qopt;
using llvm::APFloat;
using Limits = std::numeric_limits<float>;
using TextPair = std::pair<const char *, const char *>;

/// The word as reports print it, or the error.
static std::string reprint(llvm::StringRef text) {
  llvm::Expected<SchemeWord> word = parseSchemeWord(text);
  return word ? stringify(*word) : "error: " + toString(word.takeError());
}

static Format getFormat(llvm::StringRef word) {
  return llvm::cantFail(parseSchemeWord(word)).format;
}

TEST(SchemeWord, ReadsBack) {
  for (const char *word :
       {"f32", "bf16", "mixed_precision", "u16-affine-row",
        "nf4-symmetric-block64-bf16", "f4E2M1FN-symmetric-block32-f8E8M0FNU",
        "i4-affine-channel-f16-moving_average0.25",
        "i8-symmetric-tensor-percentile99.999"})
    EXPECT_EQ(reprint(word), word);
}

TEST(SchemeWord, ExpandsNamesAndOtherSpellings) {
  for (auto [text, word] : std::initializer_list<TextPair>{
           {"per_tensor_affine", "i8-affine-tensor"},
           {"per_channel_affine", "i8-affine-channel"},
           {"per_tensor_symmetric", "i8-symmetric-tensor"},
           {"Per-Channel-Symmetric", "i8-symmetric-channel"},
           {"int4_per_tensor", "i4-affine-tensor"},
           {"int4_per_channel", "i4-affine-channel"},
           {"GROUP_WISE", "i8-affine-block32"},
           {"ternary", "i2-symmetric-tensor-abs_mean"},
           {"binary", "binary-symmetric-tensor-abs_mean"},
           {" F8e4m3fn_symmetric_ROW ", "f8E4M3FN-symmetric-row"},
           {"i8-affine-row-f32-min_max", "i8-affine-row"},
           {"i8-affine-row-kl", "i8-affine-row-entropy"}})
    EXPECT_EQ(reprint(text), word);
}

TEST(SchemeWord, SaysWhatIsWrong) {
  for (auto [text, message] : std::initializer_list<TextPair>{
           {"", "unknown scheme ''"},
           {"i8-symmetric", "expected ELEMENT-MAPPING-GRANULARITY"},
           {"per_chanel_affine", "did you mean 'per_channel_affine'?"},
           {"i8-asymmetric-row", "did you mean 'i8-affine-row'?"},
           {"INT8", "did you mean 'i8-symmetric-channel'?"},
           {"fp16", "did you mean 'f16'?"},
           {"uint4_asym_group_128", "did you mean 'u4-affine-block128'?"},
           {"i8-symmetric-per-token", "did you mean 'i8-symmetric-row'?"},
           {"i1-symmetric-row", "unknown element 'i1'"},
           {"i9-symmetric-row", "unknown element 'i9'"},
           {"i8-symetric-row", "did you mean 'symmetric'?"},
           {"u8-symmetric-row", "needs a signed element"},
           {"i8-affine-block", "unknown granularity 'block'"},
           {"i8-affine-row2", "unknown granularity 'row2'"},
           {"i8-affine-block0", "a block size must be from 1"},
           {"i8-affine-block99999999999999999999", "unknown granularity"},
           {"i8-affine-row-f64", "unknown scale type 'f64'"},
           {"i8-affine-row-mse2", "takes no parameter"},
           {"i8-affine-row-percentile101", "at most 100, got 101"},
           {"i8-affine-row-mse-f16", "unknown method"}})
    EXPECT_NE(reprint(text).find(message), std::string::npos) << reprint(text);
}

static float toFloat(APFloat value) {
  bool inexact = false;
  value.convert(APFloat::IEEEsingle(), APFloat::rmNearestTiesToEven, &inexact);
  return value.convertToFloat();
}

/// Compares every value of a type with APFloat's, and the rounding at and
/// around each midpoint.
static void checkLayout(FloatLayout layout,
                        const llvm::fltSemantics &semantics) {
  for (uint32_t bits = 0; bits < 1U << layout.getBits(); ++bits) {
    APFloat exact(semantics, llvm::APInt(layout.getBits(), bits));
    float value = widenFloat(bits, layout);
    ASSERT_EQ(std::isnan(value), exact.isNaN()) << bits;
    if (exact.isNaN())
      continue;
    ASSERT_TRUE(APFloat(value).bitwiseIsEqual(APFloat(toFloat(exact)))) << bits;
    ASSERT_EQ(narrowFloat(value, layout), bits);
    if (std::fabs(value) >= layout.maxFinite)
      continue;
    float next = widenFloat(bits + 1, layout);
    float middle = value + (next - value) / 2;
    ASSERT_EQ(narrowFloat(middle, layout), bits + (bits & 1));
    ASSERT_EQ(narrowFloat(std::nextafter(middle, value), layout), bits);
    ASSERT_EQ(narrowFloat(std::nextafter(middle, next), layout), bits + 1);
  }
}

TEST(Scalar, NarrowFloatsMatchAPFloat) {
  checkLayout(kF16Layout, APFloat::IEEEhalf());
  checkLayout(kBF16Layout, APFloat::BFloat());
  checkLayout(kF8E5M2Layout, APFloat::Float8E5M2());
  checkLayout(kF8E4M3FNLayout, APFloat::Float8E4M3FN());
  checkLayout(kF4E2M1FNLayout, APFloat::Float4E2M1FN());
}

TEST(Scalar, ScalesRoundAndStayInTheirType) {
  auto scale = [](float max, llvm::StringRef type) {
    return computeQParams(0, max,
                          getFormat(("i2-symmetric-tensor-" + type).str()))
        .scale;
  };
  EXPECT_EQ(scale(0, "f16"), 1);
  EXPECT_EQ(scale(Limits::quiet_NaN(), "f32"), 1);
  EXPECT_EQ(scale(1.0001F, "f16"), 1);
  EXPECT_EQ(scale(1.0001F, "f8E4M3FN"), 1.125F);
  EXPECT_EQ(scale(0x1.1p-24F, "f16"), 0x1p-23F);
  EXPECT_EQ(scale(1e-30F, "f16"), 0x1p-24F);
  EXPECT_EQ(scale(1e30F, "f16"), 65504);
  EXPECT_EQ(scale(7.9F, "f8E8M0FNU"), 4);
  EXPECT_EQ(scale(Limits::denorm_min(), "f8E8M0FNU"), 0x1p-127F);
}

TEST(Scalar, NonFiniteValuesHaveDefinedCodes) {
  struct Codes {
    const char *element;
    int32_t nan, least, greatest;
  };
  for (Codes codes : {Codes{"i4", 0, -7, 7},
                      {"binary", 1, 0, 1},
                      {"nf4", 7, 0, 15},
                      {"f4E2M1FN", 0, 0xF, 0x7},
                      {"f8E4M3FN", 0x7F, 0xFE, 0x7E},
                      {"f8E5M2", 0x7F, 0xFB, 0x7B}}) {
    SCOPED_TRACE(codes.element);
    Format format = getFormat(std::string(codes.element) + "-symmetric-tensor");
    EXPECT_EQ(quantizeValue(Limits::quiet_NaN(), {}, format), codes.nan);
    EXPECT_EQ(quantizeValue(-Limits::infinity(), {}, format), codes.least);
    EXPECT_EQ(quantizeValue(Limits::infinity(), {}, format), codes.greatest);
  }
}

//===- qopt-fuzz.cpp - libFuzzer's entry points ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// usage: qopt-fuzz --target=NAME [--verdict=accept|refuse] ARGUMENT...
//
// libFuzzer ignores flags that start with two hyphens, and takes the rest. With
// a verdict, each input must get it.

#include "Mutator.h"
#include "Targets.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/raw_ostream.h"

#include <cstdlib>

using namespace mlir;
using namespace mlir::qopt::fuzz;

namespace {
struct FuzzTarget {
  StringLiteral name;
  bool (*run)(StringRef);
};
} // namespace

static constexpr FuzzTarget kTargets[] = {
    {"bytecode", fuzzBytecode}, {"ir-text", fuzzIRText},
    {"plan", fuzzPlan},         {"profile", fuzzProfile},
    {"scheme", fuzzScheme},     {"shard", fuzzShard},
    {"table", fuzzTable},       {"tensor-file", fuzzTensorFile},
};

static const FuzzTarget *chosenTarget = nullptr;
static StringRef verdict;

void qopt::fuzz::require(bool holds, const Twine &property) {
  if (holds)
    return;
  llvm::errs() << "error: broken property: " << property << '\n';
  std::abort();
}

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerInitialize(int *argc, char ***argv) {
  for (StringRef argument : ArrayRef(*argv, *argc)) {
    if (argument.consume_front("--verdict="))
      verdict = argument;
    else if (argument.consume_front("--target="))
      for (const FuzzTarget &target : kTargets)
        if (target.name == argument)
          chosenTarget = &target;
  }
  if (chosenTarget)
    return 0;
  llvm::errs() << "error: expected --target= and one of ";
  llvm::interleaveComma(kTargets, llvm::errs(), [](const FuzzTarget &target) {
    llvm::errs() << target.name;
  });
  llvm::errs() << '\n';
  std::exit(1);
}

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  bool isAccepted =
      chosenTarget->run({reinterpret_cast<const char *>(data), size});
  require(verdict.empty() || verdict == (isAccepted ? "accept" : "refuse"),
          "the verdict is '" + verdict + "'");
  return 0;
}

// Only libFuzzer has this, and only libFuzzer asks for mutations.
// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" LLVM_ATTRIBUTE_WEAK size_t LLVMFuzzerMutate(uint8_t *data,
                                                       size_t size,
                                                       size_t maxSize);

static std::string mutateString(StringRef text) {
  constexpr size_t kMaxGrowth = 32;
  std::string bytes = text.str() + std::string(kMaxGrowth, ' ');
  bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t *>(bytes.data()),
                                text.size(), bytes.size()));
  return bytes;
}

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size,
                                          size_t maxSize, unsigned seed) {
  StringRef input(reinterpret_cast<const char *>(data), size);
  std::optional<std::string> text;
  if (input.starts_with("{") && seed % 4 != 0)
    text = mutateJSON(input, seed, mutateString);
  if (!text || text->size() > maxSize)
    return LLVMFuzzerMutate(data, size, maxSize);
  llvm::copy(*text, data);
  return text->size();
}

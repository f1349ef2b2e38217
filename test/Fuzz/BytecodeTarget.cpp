//===- BytecodeTarget.cpp - The dialect's attributes as bytecode ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// The input is the encoding of one attribute, and goes into a sound file. The
// rest of a file is for MLIR to read.

#include "Attributes.h"
#include "Targets.h"

#include "mlir/Bytecode/BytecodeImplementation.h"
#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Parser/Parser.h"
#include "qopt/Dialect/QOpt.h"

#include <algorithm>

using namespace mlir;
using namespace mlir::qopt;

/// The method stands in for the input. The origin gives the file's tables some
/// strings and types that the input can refer to.
static constexpr StringLiteral kCarrier = R"(module attributes {
  fuzz.value = #qopt.method<mse>,
  fuzz.other = #qopt.origin<"fc1", "i8-symmetric-channel", tensor<8x4xf32>>
} {})";

/// Writes `carrier` with `size` bytes, all alike, in place of the method.
static std::string writeCarrier(ModuleOp carrier, size_t size, bool filler) {
  BytecodeWriterConfig config;
  config.attachAttributeCallback([&](Attribute attribute,
                                     std::optional<StringRef> &,
                                     DialectBytecodeWriter &writer) {
    if (!isa<MethodAttr>(attribute))
      return failure();
    for (size_t i = 0; i < size; ++i)
      writer.writeOwnedBool(filler);
    return success();
  });
  std::string bytes;
  llvm::raw_string_ostream os(bytes);
  fuzz::require(succeeded(writeBytecodeToFile(carrier, os, config)),
                "the carrier is written");
  return bytes;
}

/// The writer takes no raw bytes, so two fillers show where they belong.
static std::string wrapInFile(StringRef input, MLIRContext *context) {
  OwningOpRef<ModuleOp> carrier =
      parseSourceString<ModuleOp>(kCarrier, context);
  std::string file = writeCarrier(*carrier, input.size(), /*filler=*/false);
  std::string other = writeCarrier(*carrier, input.size(), /*filler=*/true);
  llvm::copy(input,
             std::mismatch(file.begin(), file.end(), other.begin()).first);
  return file;
}

bool fuzz::fuzzBytecode(StringRef input) {
  return checkAttribute([&](MLIRContext *context) {
    return readValue(wrapInFile(input, context), context);
  });
}

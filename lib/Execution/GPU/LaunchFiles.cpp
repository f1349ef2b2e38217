//===- LaunchFiles.cpp - Writes out a launch program ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Support/Text.h"
#include "qopt/Execution/LaunchProgram.h"
#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace mlir::qopt;

static uint64_t getStoredBytes(const LaunchProgram::Buffer &buffer) {
  return llvm::alignTo(buffer.data.size(), LaunchProgram::kAlignment);
}

void LaunchProgram::writeConstants(raw_ostream &os) const {
  for (const Buffer &buffer : buffers)
    os.write(buffer.data.data(), buffer.data.size())
        .write_zeros(getStoredBytes(buffer) - buffer.data.size());
}

/// Returns the first keys of an argument or a result.
static llvm::json::Object describeSpec(const TensorSpec &spec) {
  llvm::json::Array shape;
  for (int64_t extent : spec.shape)
    shape.push_back(extent < 0 ? llvm::json::Value(nullptr) : extent);
  return llvm::json::Object{{"name", toUTF8(spec.name)},
                            {"dtype", getName(spec.dtype)},
                            {"bits", spec.bitWidth},
                            {"shape", std::move(shape)}};
}

void LaunchProgram::printJSON(StringRef constantsFile, raw_ostream &os) const {
  using llvm::json::Array;
  using llvm::json::Object;
  llvm::json::OStream json(os, /*IndentSize=*/2);
  // Each item of a list takes one line.
  auto list = [&](StringRef key, const auto &items, auto convert) {
    json.attributeArray(key, [&] {
      for (const auto &item : items)
        json.rawValue([&](raw_ostream &line) {
          line << llvm::json::Value(convert(item));
        });
    });
  };
  json.objectBegin();
  json.attribute("version", kVersion);
  json.attribute("target", target);
  json.attribute("alignment", kAlignment);
  json.attribute("constants", toUTF8(constantsFile));
  list("modules", modules,
       [](const Module &module) { return toUTF8(module.file); });
  list("arguments", signature.arguments,
       [](const TensorSpec &spec) { return describeSpec(spec); });
  list("results", llvm::seq(results.size()), [&](size_t i) {
    Object object = describeSpec(signature.results[i]);
    object["buffer"] = results[i].buffer;
    object["extents"] = Array(results[i].shape);
    return object;
  });
  list("scalars", scalars, [](const Scalar &scalar) {
    return Object{{"op", scalar.op}, {"operands", Array(scalar.operands)}};
  });
  list("reads", reads, [](const Read &read) {
    return Object{
        {"buffer", read.buffer}, {"index", read.index}, {"width", read.bytes}};
  });
  list("checks", checks, [](const Check &check) {
    return Object{{"phase", check.phase},
                  {"condition", check.condition},
                  {"message", toUTF8(check.message)}};
  });
  uint64_t offset = 0;
  list("buffers", buffers, [&](const Buffer &buffer) {
    Object object{{"kind", "temporary"}, {"bytes", buffer.bytes}};
    if (buffer.kind == Buffer::Kind::Argument) {
      object["kind"] = "argument";
      object["argument"] = buffer.argument;
    } else if (buffer.kind == Buffer::Kind::Constant) {
      object["kind"] = "constant";
      object["offset"] = offset;
      object["length"] = buffer.data.size();
    }
    offset += getStoredBytes(buffer);
    return object;
  });
  list("kernels", kernels, [](const Kernel &kernel) {
    Array access;
    for (bool isWritten : kernel.written)
      access.push_back(isWritten ? "write" : "read");
    return Object{
        {"name", toUTF8(kernel.name)},  {"module", kernel.module},
        {"threads", kernel.threads},    {"buffers", std::move(access)},
        {"scalars", kernel.numScalars}, {"scalar_bits", kernel.indexBits}};
  });
  list("launches", launches, [](const Launch &launch) {
    return Object{{"phase", launch.phase},
                  {"kernel", launch.kernel},
                  {"blocks", launch.blocks},
                  {"buffers", Array(launch.buffers)},
                  {"scalars", Array(launch.scalars)},
                  {"release", Array(launch.released)}};
  });
  json.attribute("status", status);
  list("failures", failures, toUTF8);
  json.objectEnd();
  os << '\n';
}

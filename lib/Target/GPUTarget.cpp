//===- GPUTarget.cpp - What a GPU can do ----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Target/GPUTarget.h"

#include "Support/Errors.h"
#include "Support/Words.h"
#include "Target/TargetNames.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/TargetParser/TargetParser.h"

using namespace mlir;
using namespace mlir::qopt;

static constexpr std::pair<llvm::StringLiteral, bool GPUTarget::*> kFeatures[] =
    {{"-f64", &GPUTarget::hasFloat64},
     {"-i64", &GPUTarget::hasInt64},
     {"-subgroups", &GPUTarget::hasSubgroups}};

static llvm::Error applyLimit(GPUTarget &target, StringRef limit) {
  for (auto [name, feature] : kFeatures) {
    if (limit == name) {
      target.*feature = false;
      return llvm::Error::success();
    }
  }
  if (limit == "+subnormals") {
    target.demandsSubnormals = true;
    return llvm::Error::success();
  }
  StringRef count = limit;
  if (count.consume_front("loops=") &&
      !count.getAsInteger(10, target.maxLoopIterations) &&
      target.maxLoopIterations > 0)
    return llvm::Error::success();
  return makeError(
      "expected -f64, -i64, -subgroups, +subnormals or loops=N after "
      "'vulkan:', but got '{0}'",
      limit);
}

std::vector<StringRef> mlir::qopt::getGPUTargetNames() {
  return {"vulkan", "cuda", "sm_80", "sm_90", "gfx90a", "gfx942", "gfx1100"};
}

bool GPUTarget::isGPUName(StringRef text) {
  return text == "cuda" || text.split(':').first == "vulkan" ||
         text.starts_with("sm_") || text.starts_with("gfx");
}

llvm::Expected<GPUTarget> GPUTarget::parse(StringRef text) {
  GPUTarget target;
  if (auto [name, limits] = text.split(':'); name == "vulkan") {
    if (name != text)
      for (StringRef limit : llvm::split(limits, ','))
        if (llvm::Error error = applyLimit(target, limit))
          return error;
    return target;
  }
  target.chip = text == "cuda" ? "sm_80" : text.str();
  StringRef number = target.chip;
  unsigned capability = 0;
  if (number.consume_front("sm_") && !number.getAsInteger(10, capability))
    target.kind = Kind::NVIDIA;
  else if (text.starts_with("gfx") &&
           llvm::AMDGPU::parseArchAMDGCN(text) != llvm::AMDGPU::GK_NONE)
    target.kind = Kind::AMD;
  else
    return makeError("expected a GPU target such as sm_80, gfx942, cuda or "
                     "vulkan, but got '{0}'{1}",
                     text, suggestNearest(text, getGPUTargetNames()));
  return target;
}

std::string GPUTarget::str() const {
  if (!isVulkan())
    return chip;
  SmallVector<std::string> limits;
  for (auto [name, feature] : kFeatures)
    if (!(this->*feature))
      limits.push_back(name.str());
  if (demandsSubnormals)
    limits.emplace_back("+subnormals");
  if (maxLoopIterations != 0)
    limits.push_back("loops=" + std::to_string(maxLoopIterations));
  return limits.empty() ? "vulkan" : "vulkan:" + llvm::join(limits, ",");
}

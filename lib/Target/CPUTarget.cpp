//===- CPUTarget.cpp - What a CPU can do ----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Target/CPUTarget.h"

#include "Support/Words.h"
#include "Target/TargetNames.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/Triple.h"

#include <mutex>

using namespace mlir::qopt;
using llvm::createStringError;
using llvm::formatv;
using llvm::StringRef;
using llvm::Triple;
using Subtarget = std::unique_ptr<llvm::MCSubtargetInfo>;

/// Null unless `triple` is one that qopt generates code for.
static Subtarget getSubtarget(const Triple &triple, StringRef cpu,
                              StringRef features) {
  static std::once_flag once;
  std::call_once(once, [] {
    llvm::InitializeAllTargetInfos();
    llvm::InitializeAllTargetMCs();
  });
  std::string error;
  const llvm::Target *target =
      llvm::TargetRegistry::lookupTarget(triple, error);
  if (!target || (triple.getArch() != Triple::x86_64 &&
                  triple.getArch() != Triple::aarch64))
    return nullptr;
  return Subtarget(target->createMCSubtargetInfo(triple, cpu, features));
}

static bool isKnown(const Triple &triple, StringRef cpu) {
  Subtarget generic = getSubtarget(triple, "", "");
  if (!generic || !generic->isCPUStringValid(cpu))
    return false;
  // LLVM knows 32-bit CPUs by the same triple, and then ends the process.
  return !triple.isX86() ||
         getSubtarget(triple, cpu, "")->checkFeatures("+64bit");
}

std::vector<StringRef> mlir::qopt::getCPUTargetNames() {
  std::vector<StringRef> names = {"host", "reference"};
  for (const Triple &triple : {Triple("x86_64"), Triple("aarch64")})
    if (Subtarget info = getSubtarget(triple, "", ""))
      for (const auto &processor : info->getAllProcessorDescriptions())
        if (isKnown(triple, processor.Key))
          names.emplace_back(processor.Key);
  return names;
}

static std::string getHostFeatures() {
  std::vector<std::string> features;
  for (const auto &feature : llvm::sys::getHostCPUFeatures())
    features.push_back((feature.second ? "+" : "-") + feature.first().str());
  llvm::sort(features);
  return llvm::join(features, ",");
}

static void describe(CPUTarget &target) {
  using Dot = CPUTarget::DotProduct;
  Triple triple(target.triple);
  Subtarget info = getSubtarget(triple, target.cpu, target.features);
  if (triple.isAArch64()) {
    target.vectorRegisters = 32;
    target.hasFMA = true;
    if (info->checkFeatures("+dotprod"))
      target.dotProduct = Dot::SignedBytes;
    return;
  }
  target.hasFMA = info->checkFeatures("+fma");
  if (!info->checkFeatures("+avx2"))
    return;
  bool wide = info->checkFeatures("+avx512bw,+avx512dq,+avx512vl");
  target.vectorBits = wide ? 512 : 256;
  target.vectorRegisters = wide ? 32 : 16;
  target.dotProduct = info->checkFeatures(wide ? "+avx512vnni" : "+avxvnni")
                          ? Dot::MixedBytes
                          : Dot::SaturatingBytes;
}

llvm::Expected<CPUTarget> CPUTarget::parse(StringRef text) {
  Triple triple(llvm::sys::getProcessTriple());
  CPUTarget target;
  target.isReference = text == "reference";
  if (target.isReference) {
    target.cpu = triple.isAArch64() ? "generic" : "x86-64";
  } else if (text == "host" || text == "cpu") {
    target.cpu = llvm::sys::getHostCPUName();
    target.features = getHostFeatures();
  } else if (text.contains(':')) {
    auto [name, cpu] = text.split(':');
    triple = Triple(name.contains('-') ? Triple::normalize(name)
                                       : (name + "-unknown-linux-gnu").str());
    target.cpu = cpu;
  } else {
    // A bare name is the host's kind of CPU, or else the other kind.
    target.cpu = text;
    if (!isKnown(triple, text))
      triple = Triple(triple.isAArch64() ? "x86_64-unknown-linux-gnu"
                                         : "aarch64-unknown-linux-gnu");
  }
  if (!isKnown(triple, target.cpu))
    return createStringError(formatv(
        "unknown CPU target '{0}'; expected host, reference or [TRIPLE:]CPU "
        "for x86-64 or AArch64, such as x86-64-v3 or "
        "aarch64-linux-gnu:neoverse-n1{1}",
        text,
        text.contains(':') ? "" : suggestNearest(text, getCPUTargetNames())));
  target.triple = triple.str();
  describe(target);
  return target;
}

llvm::Error CPUTarget::verifyRunsOnHost() const {
  Triple host(llvm::sys::getProcessTriple());
  if (Triple(triple).getArch() != host.getArch())
    return createStringError(formatv("code for {0} cannot run on this {1} host",
                                     triple, host.getArchName()));
  Subtarget info = getSubtarget(host, cpu, features);
  std::vector<std::string> missing;
  for (const auto &feature : llvm::sys::getHostCPUFeatures())
    if (!feature.second && info->checkFeatures(("+" + feature.first()).str()))
      missing.push_back(feature.first().str());
  if (missing.empty())
    return llvm::Error::success();
  llvm::sort(missing);
  return createStringError(
      formatv("code for {0} cannot run on this host, which lacks {1}", cpu,
              llvm::join(missing, ", ")));
}

//===- PassLookup.cpp - Passes and options by name ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Support/PassLookup.h"

#include "Support/Words.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

const PassRegistryEntry *qopt::lookupPass(StringRef name) {
  if (const PassRegistryEntry *pipeline = PassPipelineInfo::lookup(name))
    return pipeline;
  return PassInfo::lookup(name);
}

std::string qopt::suggestOption(const PassRegistryEntry &entry,
                                StringRef name) {
  OpPassManager plain("builtin.module", OpPassManager::Nesting::Implicit);
  auto ignore = [](const Twine &) { return failure(); };
  if (failed(entry.addToPipeline(plain, "", ignore)) || plain.size() != 1)
    return "";
  // MLIR tells the options only by printing the pass: `name{a=1 b= c={2,3}}`.
  std::string text;
  llvm::raw_string_ostream os(text);
  plain.begin()->printAsTextualPipeline(os);
  SmallVector<StringRef> names;
  for (StringRef option : llvm::split(StringRef(text).split('{').second, ' '))
    if (option.contains('='))
      names.push_back(option.split('=').first);
  return llvm::is_contained(names, name) ? "" : suggestNearest(name, names);
}

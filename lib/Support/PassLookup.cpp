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

/// MLIR does not list its registry, so this looks up each neighbour of `name`.
std::string qopt::suggestPass(StringRef name) {
  constexpr size_t kMaxLength = 100;
  std::string word = name.take_front(kMaxLength).lower();
  std::replace(word.begin(), word.end(), '_', '-');
  std::vector<std::string> neighbours = {word, "qopt-" + word};
  for (size_t i = 0; i <= word.size(); ++i) {
    std::string head = word.substr(0, i);
    StringRef tail = StringRef(word).substr(i);
    neighbours.push_back(head + tail.substr(1).str());
    if (tail.size() > 1)
      neighbours.push_back(head + tail[1] + tail[0] + tail.substr(2).str());
    for (char letter : StringRef("abcdefghijklmnopqrstuvwxyz-"))
      for (StringRef rest : {tail, tail.substr(1)})
        neighbours.push_back(head + letter + rest.str());
  }
  auto found = llvm::find_if(neighbours, lookupPass);
  return found == neighbours.end() ? "" : "; did you mean '" + *found + "'?";
}

SmallVector<StringRef> qopt::getOptionNames(StringRef printed) {
  SmallVector<StringRef> names;
  for (StringRef option : llvm::split(printed.split('{').second, ' '))
    if (option.contains('='))
      names.push_back(option.split('=').first);
  return names;
}

std::string qopt::suggestOption(const PassRegistryEntry &entry,
                                StringRef name) {
  OpPassManager plain("builtin.module", OpPassManager::Nesting::Implicit);
  auto ignore = [](const Twine &) { return failure(); };
  if (failed(entry.addToPipeline(plain, "", ignore)) || plain.size() != 1)
    return "";
  // MLIR tells the options only by printing the pass.
  std::string text;
  llvm::raw_string_ostream os(text);
  plain.begin()->printAsTextualPipeline(os);
  SmallVector<StringRef> names = getOptionNames(text);
  return llvm::is_contained(names, name) ? "" : suggestNearest(name, names);
}

std::string qopt::suggestForPipeline(StringRef pipeline, StringRef message) {
  auto [before, after] = message.split("' does not refer to a registered pass");
  if (!after.empty())
    return suggestPass(before.rsplit('\'').second);

  // MLIR does not say which pass lacks the option. It is the one before it.
  StringRef option = message.split("no such option ").second.split('\n').first;
  SmallVector<StringRef> words;
  llvm::SplitString(pipeline, words, "={}(), \t\n");
  const PassRegistryEntry *pass = nullptr;
  for (StringRef word : words) {
    if (pass && word == option)
      if (std::string hint = suggestOption(*pass, option); !hint.empty())
        return hint;
    if (const PassRegistryEntry *named = lookupPass(word.ltrim('-')))
      pass = named;
  }
  return "";
}

llvm::Error qopt::parsePipeline(StringRef pipeline, OpPassManager &manager) {
  pipeline = pipeline.trim();
  auto [anchor, inner] = pipeline.split('(');
  if (llvm::is_contained({"builtin.module", "any"}, anchor.rtrim()) &&
      inner.consume_back(")"))
    pipeline = inner;
  std::string message;
  llvm::raw_string_ostream os(message);
  if (succeeded(parsePassPipeline(pipeline, manager, os)))
    return llvm::Error::success();
  return llvm::createStringError(StringRef(message).trim() +
                                 suggestForPipeline(pipeline, message));
}

//===- Passes.cpp - Running passes on a copy of a module ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "CAPI/Job.h"
#include "CAPI/Module.h"
#include "Support/Errors.h"
#include "Support/PassLookup.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassInstrumentation.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::capi;

/// MLIR sets options only from text. That has no escapes, and it trims even
/// what is quoted.
static llvm::Error appendQuoted(StringRef value, std::string &text) {
  if (value != value.trim())
    return makeError("'{0}' must not start or end with a space", value);
  char quote = value.contains('"') ? '\'' : '"';
  if (value.contains(quote))
    return makeError("'{0}' must not have both kinds of quotation mark", value);
  text += (Twine(quote) + value + Twine(quote)).str();
  return llvm::Error::success();
}

static llvm::Expected<std::string> spellOption(const QOptOption &option) {
  std::string text = orEmpty(option.name);
  auto isNamePart = [](char c) {
    return llvm::isAlnum(c) || c == '-' || c == '_';
  };
  if (text.empty() || !llvm::all_of(text, isNamePart))
    return makeError("there is no such option");
  text += '=';
  if (!option.list) {
    if (llvm::Error error = appendQuoted(orEmpty(option.value), text))
      return error;
    return text;
  }
  text += '{';
  for (auto [i, item] : llvm::enumerate(readList(option.list))) {
    text += i > 0 ? "," : "";
    if (llvm::Error error = appendQuoted(item, text))
      return error;
  }
  return text + '}';
}

static llvm::Error addWithOptions(const PassRegistryEntry &entry,
                                  StringRef options, OpPassManager &manager) {
  std::string message;
  if (succeeded(entry.addToPipeline(manager, options, [&](const Twine &why) {
        message = why.str();
        return failure();
      })))
    return llvm::Error::success();
  if (StringRef(message).contains("no such option"))
    return makeError("there is no such option");
  return makeError("{0}", message.empty() ? "the value is invalid"
                                          : StringRef(message).trim());
}

static llvm::Error addPass(const QOptPass &pass, OpPassManager &manager) {
  std::string name = orEmpty(pass.name);
  const PassRegistryEntry *entry = lookupPass(name);
  if (!entry)
    return makeError("there is no pass named '{0}'{1}", name,
                     suggestPass(name));

  SmallVector<std::string> texts;
  for (const QOptOption &option : ArrayRef(pass.options, pass.numOptions)) {
    // Each is tried alone, since MLIR does not say which one it refuses.
    OpPassManager trial(ModuleOp::getOperationName(), manager.getNesting());
    llvm::Error error = spellOption(option).moveInto(texts.emplace_back());
    if (!error)
      error = addWithOptions(*entry, texts.back(), trial);
    if (error)
      return makeError("option '{0}' of {1}: {2}{3}", orEmpty(option.name),
                       name, toString(std::move(error)),
                       suggestOption(*entry, orEmpty(option.name)));
  }
  return withContext(name,
                     addWithOptions(*entry, llvm::join(texts, " "), manager));
}

namespace {
/// Ends a pipeline after the pass during which it was cancelled.
struct CancelBetweenPasses : PassInstrumentation {
  void runBeforePass(Pass *pass, Operation *op) override {
    if (failed(report(checkCancelled(), op->getLoc())))
      signalPassFailure(pass);
  }
};
} // namespace

static QOptModule *runOnCopy(QOptJob *job, QOptModule *module,
                             function_ref<llvm::Error(OpPassManager &)> build) {
  std::unique_ptr<QOptModule> copy = module->clone(job);
  if (!copy)
    return nullptr;
  {
    JobScope scope(job, copy->context);
    PassManager manager(&copy->context, ModuleOp::getOperationName(),
                        PassManager::Nesting::Implicit);
    manager.addInstrumentation(std::make_unique<CancelBetweenPasses>());
    if (!scope.check(build(manager)) || failed(manager.run(*copy->op)))
      return nullptr;
  }
  // A second copy leaves behind the constants that are no longer used.
  return copy->clone(job).release();
}

QOptModule *qoptModuleRunPasses(QOptJob *job, QOptModule *module,
                                const QOptPass *passes, size_t numPasses) {
  return runOnCopy(job, module, [&](OpPassManager &manager) -> llvm::Error {
    for (const QOptPass &pass : ArrayRef(passes, numPasses))
      if (llvm::Error error = addPass(pass, manager))
        return error;
    return llvm::Error::success();
  });
}

QOptModule *qoptModuleRunPipeline(QOptJob *job, QOptModule *module,
                                  const char *pipeline) {
  return runOnCopy(job, module, [&](OpPassManager &manager) {
    return withContext("invalid pipeline", parsePipeline(pipeline, manager));
  });
}

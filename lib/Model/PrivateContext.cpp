//===- PrivateContext.cpp - A context for working copies ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Model/PrivateContext.h"

#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/IR/BuiltinDialect.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/Parser/Parser.h"

using namespace mlir;
using namespace mlir::qopt;

PrivateContext::PrivateContext(Location origin)
    : origin(origin), context(origin.getContext()->getDialectRegistry(),
                              MLIRContext::Threading::DISABLED) {
  context.allowUnregisteredDialects(
      origin.getContext()->allowsUnregisteredDialects());
  context.printOpOnDiagnostic(false);
  context.getDiagEngine().registerHandler(
      [this](Diagnostic &diagnostic) { forward(diagnostic); });
  // What is built here can count on the dialects of the pass that builds it.
  for (Dialect *dialect : origin.getContext()->getLoadedDialects())
    context.getOrLoadDialect(dialect->getNamespace());
}

Location PrivateContext::translate(Location location) const {
  auto file = location->findInstanceOf<FileLineColLoc>();
  if (!file)
    return origin;
  return FileLineColLoc::get(origin.getContext(), file.getFilename().strref(),
                             file.getLine(), file.getColumn());
}

void PrivateContext::forward(Diagnostic &diagnostic) const {
  InFlightDiagnostic copy = origin.getContext()->getDiagEngine().emit(
      translate(diagnostic.getLocation()), diagnostic.getSeverity());
  copy << diagnostic.str();
  for (Diagnostic &note : diagnostic.getNotes())
    copy.attachNote(translate(note.getLocation())) << note.str();
}

OwningOpRef<ModuleOp> qopt::copyInto(MLIRContext &context, ModuleOp module) {
  std::string bytecode;
  llvm::raw_string_ostream os(bytecode);
  BytecodeWriterConfig config;
  config.setElideResourceDataFlag();
  if (failed(writeBytecodeToFile(module, os, config)))
    return nullptr;
  OwningOpRef<ModuleOp> copy = parseSourceString<ModuleOp>(
      bytecode, ParserConfig(&context, /*verifyAfterParse=*/false));
  if (!copy)
    return nullptr;

  auto getBlobs = [](MLIRContext *owner) -> DialectResourceBlobManager & {
    return DenseResourceElementsHandle::getManagerInterface(owner)
        .getBlobManager();
  };
  getBlobs(module.getContext()).getBlobMap([&](const auto &entries) {
    for (const auto &entry : entries) {
      const AsmResourceBlob *blob = entry.second.getBlob();
      auto *borrower = getBlobs(&context).lookup(entry.first());
      if (blob && borrower)
        borrower->setBlob(UnmanagedAsmResourceBlob::allocateWithAlign(
            blob->getData(), blob->getDataAlignment()));
    }
  });
  return copy;
}

//===- PrivateContext.cpp - A context for working copies ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Model/PrivateContext.h"

#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/BuiltinDialect.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/Parser/Parser.h"
#include "qopt/Model/LayerOpInterface.h"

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
  // Quantizing a layer needs linalg, which a model of other dialects lacks.
  context.loadDialect<linalg::LinalgDialect>();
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

/// A copy in `context` must have the layers of `module`.
static LogicalResult checkLayerOps(ModuleOp module, MLIRContext &context) {
  WalkResult result = module.walk([&](LayerOpInterface op) -> WalkResult {
    if (OperationName(op->getName().getStringRef(), &context)
            .hasInterface<LayerOpInterface>())
      return success();
    return emitError(op.getLoc())
           << "cannot copy the model: attach LayerOpInterface to '"
           << op->getName()
           << "' in an extension of the DialectRegistry, not on the context";
  });
  return failure(result.wasInterrupted());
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
  if (!copy || failed(checkLayerOps(module, context)))
    return nullptr;

  auto getBlobs = [](MLIRContext *owner) -> DialectResourceBlobManager & {
    return DenseResourceElementsHandle::getManagerInterface(owner)
        .getBlobManager();
  };
  getBlobs(module.getContext()).getBlobMap([&](const auto &entries) {
    for (const auto &entry : entries) {
      // Other threads may be changing the blobs of other modules.
      auto *borrower = getBlobs(&context).lookup(entry.first());
      const AsmResourceBlob *blob = borrower ? entry.second.getBlob() : nullptr;
      if (blob)
        borrower->setBlob(UnmanagedAsmResourceBlob::allocateWithAlign(
            blob->getData(), blob->getDataAlignment()));
    }
  });
  return copy;
}

//===- Attributes.cpp - Checks on the dialect's attributes ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Attributes.h"

#include "Targets.h"
#include "mlir/AsmParser/AsmParser.h"
#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Parser/Parser.h"
#include "qopt/Dialect/QOpt.h"

using namespace mlir;
using namespace mlir::qopt;

static constexpr StringLiteral kValueKey = "fuzz.value";

/// A context is slow to make and never frees an attribute, so one serves a
/// limited number of inputs.
static MLIRContext *getFuzzContext() {
  constexpr unsigned kUses = 4096;
  static std::unique_ptr<MLIRContext> context;
  static unsigned uses = 0;
  if (uses++ % kUses == 0) {
    context = std::make_unique<MLIRContext>(MLIRContext::Threading::DISABLED);
    context->loadDialect<QOptDialect>();
  }
  return context.get();
}

Attribute fuzz::readValue(StringRef source, MLIRContext *context) {
  OwningOpRef<ModuleOp> module = parseSourceString<ModuleOp>(source, context);
  if (!module)
    return {};
  Attribute value = (*module)->getDiscardableAttr(kValueKey);
  // Text may have closed the braces, and gone on with something else.
  return value ? value : UnitAttr::get(context);
}

static Attribute passThroughBytecode(Attribute attribute) {
  MLIRContext *context = attribute.getContext();
  OwningOpRef<ModuleOp> module = ModuleOp::create(UnknownLoc::get(context));
  (*module)->setDiscardableAttr(kValueKey, attribute);
  std::string bytes;
  llvm::raw_string_ostream os(bytes);
  if (failed(writeBytecodeToFile(*module, os)))
    return {};
  return fuzz::readValue(bytes, context);
}

bool fuzz::checkAttribute(function_ref<Attribute(MLIRContext *)> read) {
  MLIRContext *context = getFuzzContext();
  std::string messages;
  ScopedDiagnosticHandler handler(context, [&](Diagnostic &diagnostic) {
    messages += "\n" + diagnostic.str();
  });
  Attribute attribute = read(context);
  if (!attribute) {
    require(!messages.empty(), "a refusal has a diagnostic");
    return false;
  }

  std::string text;
  llvm::raw_string_ostream(text) << attribute;
  Attribute fromText = parseAttribute(text, context);
  require(fromText == attribute, text + " reads back from text" + messages);
  Attribute fromBytecode = passThroughBytecode(attribute);
  require(fromBytecode == attribute,
          text + " reads back from bytecode" + messages);
  return true;
}

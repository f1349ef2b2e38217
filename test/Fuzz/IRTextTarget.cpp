//===- IRTextTarget.cpp - The encoding and nesting of IR text -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Targets.h"

#include "Support/ModelFile.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::fuzz;

static std::optional<std::string> prepareText(StringRef text) {
  auto buffer =
      accept(prepareModel(llvm::MemoryBuffer::getMemBufferCopy(text)));
  if (!buffer)
    return std::nullopt;
  require(*(*buffer)->getBufferEnd() == '\0', "MLIR's lexer finds an end");
  return (*buffer)->getBuffer().str();
}

bool fuzz::fuzzIRText(StringRef input) {
  std::optional<std::string> text = prepareText(input);
  if (llvm::isASCII(input)) {
    require(!text || *text == input, "plain text is unchanged");
    require(prepareText("\xEF\xBB\xBF" + input.str()) == text,
            "a byte order mark makes no difference");
  }
  return text.has_value();
}

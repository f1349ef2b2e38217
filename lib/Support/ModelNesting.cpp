//===- ModelNesting.cpp - Limits on the text of IR ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Support/ModelNesting.h"

#include "Support/Errors.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

#include <algorithm>
#include <utility>

using namespace mlir;
using namespace mlir::qopt;

static constexpr size_t maxIRDepth = 512;
static constexpr size_t maxTypeRank = 64;

namespace {
/// Follows the depth of IR text in one pass. A level is a bracket, or an
/// operator of an affine expression. An alias is as deep as its definition.
class NestingScanner {
public:
  explicit NestingScanner(StringRef text) : text(text), rest(text) {}

  llvm::Error scan() {
    while (!rest.empty()) {
      if (levels.empty())
        watchForOperation();
      size_t reached = scanToken();
      reached = std::max(reached, levels.size());
      if (reached > maxIRDepth)
        return makeError("line {0} nests more than {1} levels deep", getLine(),
                         maxIRDepth);
      if (rank > maxTypeRank)
        return makeError("line {0} has a rank over the limit of {1}", getLine(),
                         maxTypeRank);
      definedDepth = std::max(definedDepth, reached);
    }
    return llvm::Error::success();
  }

private:
  /// Stands in `levels` for any operator.
  static constexpr char kOperator = '+';

  size_t getLine() const { return text.drop_back(rest.size()).count('\n') + 1; }
  bool isInside(char level) const {
    return !levels.empty() && levels.back() == level;
  }

  StringRef take(size_t size) {
    StringRef token = rest.take_front(size);
    rest = rest.drop_front(token.size());
    return token;
  }

  /// Takes the next character and the rest of a name.
  StringRef takeName(bool allowsHyphens) {
    StringRef tail = rest.drop_front().take_while([&](char c) {
      return llvm::isAlnum(c) || c == '_' || c == '$' || c == '.' ||
             (c == '-' && allowsHyphens);
    });
    return take(1 + tail.size());
  }

  /// Weights are strings, so this searches rather than steps.
  void skipString() {
    take(1);
    for (bool isEscaped = true; isEscaped && !rest.empty();) {
      StringRef body = take(rest.find('"'));
      isEscaped = (body.size() - body.rtrim('\\').size()) % 2 == 1;
      take(1);
    }
  }

  void addOperator() {
    if (isInside('(') || isInside('[') || isInside(kOperator))
      levels.push_back(kOperator);
  }

  void endDefinition() {
    aliasDepths[std::exchange(defined, "")] = std::exchange(definedDepth, 0);
  }

  /// Outside all brackets, a word that follows a whole value starts an op.
  void watchForOperation() {
    char next = rest.front();
    if (llvm::isSpace(next) || next == '\0' || next == '/')
      return;
    if (!awaitsValue &&
        (llvm::isAlpha(next) || StringRef("_\"%").contains(next)))
      endDefinition();
    awaitsValue = StringRef("=:@").contains(next) || rest.starts_with("->");
  }

  /// Returns the depth that a use of the alias reaches.
  size_t scanAlias() {
    StringRef name = takeName(/*allowsHyphens=*/true);
    if (!levels.empty() || !rest.ltrim().starts_with("="))
      return levels.size() + aliasDepths.lookup(name);
    endDefinition();
    aliasDepths.erase(name);
    defined = name;
    return 0;
  }

  void scanPunctuation(char next) {
    switch (next) {
    case '<':
      rank = rest.take_while([](char c) {
                   return llvm::isDigit(c) || c == '?' || c == 'x';
                 })
                 .count('x');
      [[fallthrough]];
    case '(':
    case '[':
    case '{':
      levels.push_back(next);
      break;
    case '>':
      if (isInside('<'))
        levels.pop_back();
      break;
    case ')':
    case ']':
    case '}':
      // A '<' that is still open was a comparison.
      while (isInside(kOperator) || isInside('<'))
        levels.pop_back();
      if (!levels.empty())
        levels.pop_back();
      break;
    case ',':
      while (isInside(kOperator))
        levels.pop_back();
      break;
    case '+':
    case '-':
    case '*':
      addOperator();
      break;
    default:
      break;
    }
  }

  /// Returns the depth that the token reaches beyond its own, or 0.
  size_t scanToken() {
    char next = rest.front();
    if (next == '#' || next == '!')
      return scanAlias();
    if (next == '"') {
      skipString();
    } else if (next == '%' || next == '^') {
      takeName(/*allowsHyphens=*/!llvm::isDigit(rest.size() > 1 ? rest[1] : 0));
    } else if (llvm::isAlpha(next) || next == '_') {
      StringRef name = takeName(/*allowsHyphens=*/false);
      if (name == "mod" || name == "floordiv" || name == "ceildiv")
        addOperator();
    } else if (next == '/' && rest.starts_with("//")) {
      take(rest.find_first_of("\r\n"));
    } else if ((next == '-' && rest.starts_with("->")) ||
               (next == '<' && rest.starts_with("<="))) {
      take(2);
    } else {
      take(1);
      scanPunctuation(next);
    }
    return 0;
  }

  StringRef text;
  StringRef rest;
  /// The open brackets, and the operators of the expressions in them.
  SmallVector<char> levels;
  /// That of the last shape.
  size_t rank = 0;
  llvm::StringMap<size_t> aliasDepths;
  /// The alias that is being defined, and its depth so far.
  StringRef defined;
  size_t definedDepth = 0;
  /// Whether the last token outside all brackets needs another after it.
  bool awaitsValue = false;
};
} // namespace

llvm::Error qopt::checkNesting(StringRef text) {
  return NestingScanner(text).scan();
}

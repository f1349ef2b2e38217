//===- JSONFile.cpp - Reads versioned JSON files --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Support/JSONFile.h"

#include "Support/Errors.h"
#include "Support/Text.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FileSystem.h"

#include <array>
#include <utility>

using namespace mlir;
using namespace mlir::qopt;
namespace fs = llvm::sys::fs;
namespace json = llvm::json;

static constexpr size_t maxJSONDepth = 64;

static llvm::Error checkSize(uint64_t bytes, uint64_t maxBytes) {
  if (bytes <= maxBytes)
    return llvm::Error::success();
  return makeError("its size is over the limit of {0} bytes", maxBytes);
}

static llvm::Error describeSystemError(llvm::Error error) {
  return makeError("{0}", describe(llvm::errorToErrorCode(std::move(error))));
}

static llvm::Expected<std::string> readBounded(fs::file_t file,
                                               uint64_t maxBytes) {
  std::string text;
  if (fs::file_status status; !fs::status(file, status)) {
    if (llvm::Error error = checkSize(status.getSize(), maxBytes))
      return error;
    text.reserve(status.getSize());
  }
  // A pipe has no size until it ends.
  for (std::array<char, 1 << 14> chunk;;) {
    llvm::Expected<size_t> count = fs::readNativeFile(file, chunk);
    if (!count)
      return describeSystemError(count.takeError());
    if (*count == 0)
      return text;
    if (llvm::Error error = checkSize(text.size() + *count, maxBytes))
      return error;
    text.append(chunk.data(), *count);
  }
}

llvm::Expected<std::string> JSONFormat::readText(StringRef path) const {
  llvm::Expected<fs::file_t> file = fs::openNativeFileForRead(path);
  if (!file)
    return describeSystemError(file.takeError());
  llvm::Expected<std::string> text = readBounded(*file, maxBytes);
  std::ignore = fs::closeFile(*file);
  return text;
}

/// Catches what LLVM's parser does not: it keeps the last of two equal keys,
/// which would hide an edit, and it recurses without limit.
static llvm::Error checkStructure(StringRef text) {
  SmallVector<llvm::StringSet<>> scopes;
  StringRef literal;
  for (size_t at = 0; at < text.size(); ++at) {
    auto getLine = [&] { return text.take_front(at).count('\n') + 1; };
    char next = text[at];
    if (next == '{' || next == '[') {
      if (scopes.size() == maxJSONDepth)
        return makeError("line {0} nests more than {1} levels deep", getLine(),
                         maxJSONDepth);
      scopes.emplace_back();
    } else if (scopes.empty()) {
      continue;
    } else if (next == '}' || next == ']') {
      scopes.pop_back();
    } else if (next == '"') {
      size_t start = at++;
      while (at < text.size() && text[at] != '"')
        at += text[at] == '\\' ? 2 : 1;
      literal = text.slice(start, at + 1);
    } else if (next == ':') {
      auto key = llvm::expectedToOptional(
          json::parse<std::string>(std::exchange(literal, "")));
      if (key && !scopes.back().insert(*key).second)
        return makeError("line {0} repeats the key '{1}'", getLine(), *key);
    }
  }
  return llvm::Error::success();
}

/// Names the habit of another language that the parser stopped at, if it did.
static StringRef explainSyntax(StringRef text, StringRef message) {
  // The parser's message has the offset past the character that it refused.
  size_t end = 0;
  if (message.split("byte=").second.split(']').first.getAsInteger(10, end) ||
      end == 0 || end > text.size())
    return "";
  StringRef rest = text.drop_front(end - 1);
  if (rest.starts_with("//") || rest.starts_with("/*") || rest.front() == '#')
    return "; JSON has no comments";
  if (rest.starts_with("NaN") || rest.starts_with("Infinity"))
    return "; JSON has only finite numbers";
  if (rest.front() == '\'')
    return "; JSON has only double quotes";
  if ((rest.front() == ']' || rest.front() == '}') &&
      text.take_front(end - 1).rtrim().ends_with(","))
    return "; JSON has no comma after the last item";
  return "";
}

/// LLVM takes the double 2^63 for an `int64_t`, and the conversion is
/// undefined. It knows that the same number as a `uint64_t` is too large.
static void retypeIntegerLimit(json::Value &value) {
  if (json::Object *object = value.getAsObject())
    for (auto &member : *object)
      retypeIntegerLimit(member.second);
  else if (json::Array *array = value.getAsArray())
    llvm::for_each(*array, retypeIntegerLimit);
  else if (value.getAsNumber() == 0x1p63 && !value.getAsUINT64())
    value = uint64_t{1} << 63;
}

static llvm::Error checkVersion(const json::Object &object, int64_t newest) {
  if (!object.get("version")) {
    for (StringRef key : getSortedKeys(object))
      if (key.edit_distance_insensitive("version") <= 2)
        return makeError("unknown key '{0}'; did you mean 'version'?", key);
    return makeError("missing key 'version'");
  }
  int64_t version = object.getInteger("version").value_or(0);
  if (version > newest)
    return makeError("it has version {0}, and this qopt reads up to {1}; "
                     "use a newer qopt",
                     version, newest);
  if (version < 1)
    return makeError("'version' must be the number {0}", newest);
  return llvm::Error::success();
}

llvm::Expected<json::Object> JSONFormat::parse(StringRef text) const {
  if (llvm::Error error = checkSize(text.size(), maxBytes))
    return error;
  std::string converted;
  text = decodeText(text, converted);
  if (llvm::Error error = checkStructure(text))
    return error;
  llvm::Expected<json::Value> value = json::parse(text);
  if (!value) {
    std::string message = toString(value.takeError());
    return makeError("not valid JSON: {0}{1}", message,
                     explainSyntax(text, message));
  }
  retypeIntegerLimit(*value);
  json::Object *object = value->getAsObject();
  if (!object)
    return makeError("expected an object with a 'version'");
  // A newer file may have any keys, so its version is the first complaint.
  if (llvm::Error error = checkVersion(*object, version))
    return error;
  return std::move(*object);
}

SmallVector<StringRef> qopt::getSortedKeys(const json::Object &object) {
  SmallVector<StringRef> keys;
  for (const auto &member : object)
    keys.push_back(member.first);
  llvm::sort(keys);
  return keys;
}

llvm::Error qopt::checkKeys(const json::Object &object,
                            ArrayRef<std::string> known) {
  for (StringRef key : getSortedKeys(object))
    if (!llvm::is_contained(known, key))
      return makeError("unknown key '{0}'{1}", key, suggest(key, known));
  return llvm::Error::success();
}

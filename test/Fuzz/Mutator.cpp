//===- Mutator.cpp - Changes to JSON that leave it JSON -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Mutator.h"

#include "llvm/ADT/bit.h"
#include "llvm/Support/JSON.h"

#include <iterator>
#include <limits>
#include <random>

using namespace mlir;
using namespace mlir::qopt;
namespace json = llvm::json;

namespace {
class Mutator {
public:
  Mutator(unsigned seed, function_ref<std::string(StringRef)> mutateBytes)
      : random(seed), mutateBytes(mutateBytes) {}

  void mutate(json::Value &document) {
    collect(document);
    json::Value &value = *values[draw(values.size())];
    if (draw(4) == 0)
      value = drawValue();
    else if (json::Object *object = value.getAsObject())
      mutateObject(*object);
    else if (json::Array *array = value.getAsArray())
      mutateArray(*array);
    else if (std::optional<StringRef> text = value.getAsString())
      value = mutateText(*text);
    else
      value = drawNumber(value.getAsNumber().value_or(0));
  }

private:
  size_t draw(size_t count) { return random() % count; }

  void collect(json::Value &value) {
    values.push_back(&value);
    if (json::Object *object = value.getAsObject())
      for (auto &member : *object)
        collect(member.second);
    else if (json::Array *array = value.getAsArray())
      for (json::Value &element : *array)
        collect(element);
  }

  /// Returns a copy of some part of the document, or an empty value.
  json::Value drawValue() {
    if (draw(4) != 0)
      return *values[draw(values.size())];
    json::Value empty[] = {nullptr, false,         0,
                           "",      json::Array(), json::Object()};
    return empty[draw(std::size(empty))];
  }

  /// Returns a neighbour of `old`, or a number at the edge of some type.
  json::Value drawNumber(double old) {
    using Float = std::numeric_limits<float>;
    using Double = std::numeric_limits<double>;
    int sign = draw(2) ? 1 : -1;
    double edges[] = {Float::denorm_min(), Float::min(), Float::max(),
                      Double::denorm_min(), Double::max()};
    json::Value numbers[] = {
        -old,
        old + sign,
        old * (sign > 0 ? 2 : 0.5),
        sign * (std::numeric_limits<int64_t>::max() >> draw(64)),
        sign * (int64_t{1} << draw(63)),
        sign * edges[draw(std::size(edges))],
        llvm::bit_cast<double>(uint64_t{random()})};
    return numbers[draw(std::size(numbers))];
  }

  std::string mutateText(StringRef text) {
    std::string result = mutateBytes(text);
    return json::isUTF8(result) ? result : json::fixUTF8(result);
  }

  void mutateObject(json::Object &object) {
    json::Value added = drawValue();
    if (object.empty() || draw(4) == 0)
      object[mutateText("")] = std::move(added);
    else
      object.erase(std::next(object.begin(), draw(object.size())));
  }

  void mutateArray(json::Array &array) {
    if (array.empty()) {
      array.push_back(drawValue());
      return;
    }
    json::Value copy = array[draw(array.size())];
    auto position = array.begin() + draw(array.size());
    if (draw(2))
      array.insert(position, std::move(copy));
    else
      array.erase(position);
  }

  std::mt19937_64 random;
  function_ref<std::string(StringRef)> mutateBytes;
  std::vector<json::Value *> values;
};
} // namespace

std::optional<std::string>
fuzz::mutateJSON(StringRef text, unsigned seed,
                 function_ref<std::string(StringRef)> mutateBytes) {
  std::optional<json::Value> document = expectedToOptional(json::parse(text));
  if (!document)
    return std::nullopt;
  Mutator(seed, mutateBytes).mutate(*document);
  std::string result;
  llvm::raw_string_ostream(result) << *document;
  return result;
}

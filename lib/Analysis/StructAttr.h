//===- StructAttr.h - Plain structs as builtin attributes -------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A struct is stored as a dictionary. `Fields` lists its members once, for both
// directions: `Fields::visit(value, field)` calls `field(key, member)` on each.
// For an enum, `Fields::getWords(value)` gives the words of its values from 0.
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_ANALYSIS_STRUCTATTR_H
#define QOPT_LIB_ANALYSIS_STRUCTATTR_H

#include "Support/Errors.h"
#include "mlir/IR/Builders.h"
#include "llvm/ADT/SmallVectorExtras.h"

#include <cmath>
#include <limits>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

namespace mlir::qopt {

/// Turns a struct into a dictionary. An absent value has no key.
template <typename Fields>
class StructWriter {
public:
  /// Takes a copy, since `Fields` serves the reader too and so needs members
  /// that can change.
  template <typename Struct>
  static DictionaryAttr run(Struct value, MLIRContext *context) {
    return cast<DictionaryAttr>(StructWriter(context).write(value));
  }

private:
  explicit StructWriter(MLIRContext *context) : builder(context) {}

  Attribute write(bool value) { return builder.getBoolAttr(value); }
  Attribute write(int64_t value) { return builder.getI64IntegerAttr(value); }
  Attribute write(double value) {
    constexpr double largest = std::numeric_limits<double>::max();
    return builder.getF64FloatAttr(
        std::fmax(std::fmin(value, largest), -largest));
  }
  Attribute write(std::string &text) { return builder.getStringAttr(text); }
  template <typename T>
  Attribute write(std::optional<T> &value) {
    return value ? write(*value) : Attribute();
  }
  template <typename T>
  Attribute write(std::vector<T> &values) {
    return builder.getArrayAttr(
        llvm::map_to_vector(values, [&](T &value) { return write(value); }));
  }
  template <typename T>
  Attribute write(T &value) {
    if constexpr (std::is_enum_v<T>) {
      return builder.getStringAttr(
          Fields::getWords(value)[static_cast<size_t>(value)]);
    } else {
      SmallVector<NamedAttribute> entries;
      Fields::visit(value, [&](StringRef key, auto &member) {
        if (Attribute attribute = this->write(member))
          entries.emplace_back(key, attribute);
      });
      return builder.getDictionaryAttr(entries);
    }
  }

  Builder builder;
};

/// The inverse of `StructWriter`.
template <typename Fields>
class StructReader {
public:
  /// An error names the innermost key whose value does not fit.
  template <typename Struct>
  static llvm::Expected<Struct> run(DictionaryAttr from) {
    Struct value;
    StructReader reader;
    if (!reader.read(from, value))
      return makeError("'{0}' is missing or has the wrong type", reader.badKey);
    return value;
  }

private:
  // Each of these returns whether `from` fits.
  static bool read(Attribute from, bool &value) {
    auto flag = dyn_cast_if_present<BoolAttr>(from);
    value = flag && flag.getValue();
    return flag != nullptr;
  }
  /// Integers are counts, so none is negative.
  static bool read(Attribute from, int64_t &value) {
    auto count = dyn_cast_if_present<IntegerAttr>(from);
    value = count ? count.getValue().trySExtValue().value_or(-1) : -1;
    return value >= 0;
  }
  static bool read(Attribute from, double &value) {
    auto number = dyn_cast_if_present<FloatAttr>(from);
    value = number ? number.getValueAsDouble() : 0;
    return number && std::isfinite(value);
  }
  static bool read(Attribute from, std::string &value) {
    auto text = dyn_cast_if_present<StringAttr>(from);
    value = text ? text.str() : "";
    return text != nullptr;
  }
  template <typename T>
  bool read(Attribute from, std::optional<T> &value) {
    return !from || read(from, value.emplace());
  }
  template <typename T>
  bool read(Attribute from, std::vector<T> &values) {
    auto array = dyn_cast_if_present<ArrayAttr>(from);
    return array && llvm::all_of(array, [&](Attribute element) {
             return this->read(element, values.emplace_back());
           });
  }
  template <typename T>
  bool read(Attribute from, T &value) {
    if constexpr (std::is_enum_v<T>) {
      auto word = dyn_cast_if_present<StringAttr>(from);
      auto words = Fields::getWords(value);
      auto found = word ? llvm::find(words, word.getValue()) : words.end();
      if (found == words.end())
        return false;
      value = static_cast<T>(found - words.begin());
      return true;
    } else {
      auto entries = dyn_cast_if_present<DictionaryAttr>(from);
      if (!entries)
        return false;
      Fields::visit(value, [&](StringRef key, auto &member) {
        if (badKey.empty() && !this->read(entries.get(key), member) &&
            badKey.empty())
          badKey = key;
      });
      return badKey.empty();
    }
  }

  StringRef badKey;
};

} // namespace mlir::qopt

#endif // QOPT_LIB_ANALYSIS_STRUCTATTR_H

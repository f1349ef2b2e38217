//===- MatchArrays.cpp - Which array feeds an argument --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Support/MatchArrays.h"

#include "Support/Errors.h"
#include "Support/Words.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::qopt;

llvm::Expected<size_t> qopt::findArray(const TensorFile &file, StringRef name) {
  ArrayRef<std::string> names = file.getNames();
  const auto *found = llvm::find(names, name);
  if (found != names.end())
    return found - names.begin();
  return makeError("'{0}' has no array named '{1}'{2}", file.getPath(), name,
                   file.isArchive() ? suggest(name, names) : "");
}

/// Returns N for `arr_N`, NumPy's name for an array that is saved by position.
static std::optional<size_t> getPosition(StringRef name) {
  size_t position = 0;
  if (!name.consume_front("arr_") || name.getAsInteger(10, position))
    return std::nullopt;
  return position;
}

/// Moves each `arr_N` to argument N, and leaves the other arrays in their
/// order. NumPy saves those first, and a tool that repacks an archive may
/// change the order of all.
static llvm::Error placeByPosition(const TensorFile &file, StringRef reserved,
                                   SmallVectorImpl<size_t> &indices) {
  ArrayRef<std::string> names = file.getNames();
  SmallVector<std::pair<size_t, size_t>> numbered;
  SmallVector<size_t> placed;
  for (size_t index : indices) {
    if (std::optional<size_t> position = getPosition(names[index]))
      numbered.emplace_back(*position, index);
    else
      placed.push_back(index);
  }
  llvm::sort(numbered);
  bool isMixed = !placed.empty();
  size_t gap = getPosition(reserved).value_or(SIZE_MAX);
  for (auto [position, index] : numbered) {
    size_t argument = position > gap ? position - 1 : position;
    if (isMixed && argument >= indices.size())
      return makeError("'{0}' has an array '{1}', but no argument has that "
                       "position; name the arrays with 'inputs'",
                       file.getPath(), names[index]);
    placed.insert(placed.begin() + std::min(argument, placed.size()), index);
  }
  indices.swap(placed);
  return llvm::Error::success();
}

/// Refuses an order that the names of the arrays contradict or leave in doubt.
/// Where the shapes are equal, as those of tokens and their mask are, nothing
/// else would.
static llvm::Error checkOrder(const TensorFile &file, ArrayRef<size_t> indices,
                              ArrayRef<TensorSpec> arguments) {
  SmallVector<StringRef> wanted, strangers, unfed;
  for (const TensorSpec &argument : arguments)
    wanted.push_back(argument.name);
  for (auto [index, own] : llvm::zip_equal(indices, wanted)) {
    StringRef name = file.getNames()[index];
    if (getPosition(name))
      continue;
    std::optional<size_t> nearest = findNearest(name, wanted);
    if (nearest && findNearest(name, {own, wanted[*nearest]}) != 0U)
      return makeError("'{0}' has an array '{1}', which names no argument; did "
                       "you mean '{2}'?",
                       file.getPath(), name, wanted[*nearest]);
    if (!own.empty()) {
      strangers.push_back(name);
      unfed.push_back(own);
    }
  }
  if (strangers.size() > 1)
    return makeError("the arrays '{0}' of '{1}' name no argument; call them "
                     "'{2}', save them by position, or give their order with "
                     "'inputs'",
                     llvm::join(strangers, "', '"), file.getPath(),
                     llvm::join(unfed, "', '"));
  return llvm::Error::success();
}

llvm::Expected<SmallVector<size_t>>
qopt::matchArrays(const TensorFile &file, ArrayRef<TensorSpec> arguments,
                  ArrayRef<std::string> inputs, StringRef reserved) {
  if (!inputs.empty() && inputs.size() != arguments.size())
    return makeError("expected {0} names in 'inputs', one for each argument, "
                     "but got {1}",
                     arguments.size(), inputs.size());
  ArrayRef<std::string> names = file.getNames();
  // One matching name shows that names are meant, so saved order is no guide.
  bool isKeyed = file.isArchive() &&
                 (!inputs.empty() ||
                  llvm::any_of(arguments, [&](const TensorSpec &argument) {
                    return llvm::is_contained(names, argument.name);
                  }));
  SmallVector<size_t> indices;
  if (isKeyed) {
    for (auto [i, argument] : llvm::enumerate(arguments)) {
      StringRef name = inputs.empty() ? argument.name : inputs[i];
      // As in np.savez(file, x, mask=m), the rest may be saved by position.
      std::string numbered = "arr_" + std::to_string(i);
      if (inputs.empty() && !llvm::is_contained(names, name) &&
          numbered != reserved && llvm::is_contained(names, numbered))
        name = numbered;
      if (name.empty())
        return makeError("argument {0} has no name to find in '{1}'; name the "
                         "arrays with 'inputs'",
                         i, file.getPath());
      if (llvm::Error error =
              findArray(file, name).moveInto(indices.emplace_back()))
        return error;
    }
    return indices;
  }

  for (auto [i, name] : llvm::enumerate(names))
    if (reserved.empty() || name != reserved)
      indices.push_back(i);
  if (indices.size() != arguments.size())
    return makeError("expected {0} array(s) in '{1}', one for each argument, "
                     "but got {2}{3}",
                     arguments.size(), file.getPath(), indices.size(),
                     indices.size() > arguments.size()
                         ? "; choose among them with 'inputs'"
                         : "");
  if (llvm::Error error = placeByPosition(file, reserved, indices))
    return error;
  if (llvm::Error error = checkOrder(file, indices, arguments))
    return error;
  return indices;
}

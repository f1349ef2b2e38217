//===- Npy.cpp - The .npy format ------------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// The format is described in the documentation of numpy.lib.format.

#include "Support/ByteSource.h"
#include "Support/Errors.h"
#include "qopt/Support/TensorFile.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/EndianStream.h"
#include "llvm/Support/MathExtras.h"

#include <algorithm>
#include <cstring>
#include <optional>

using namespace mlir;
using namespace mlir::qopt;

static constexpr llvm::StringLiteral magic = "\x93NUMPY";
static constexpr size_t maxRank = 64;
static constexpr uint64_t maxHeaderBytes = 1 << 16;
static constexpr uint64_t maxArrayBytes = uint64_t{1} << 42;
static constexpr uint64_t maxReadBytes = uint64_t{1} << 36;
/// How much of a column-major array is gathered in one pass over it.
static constexpr uint64_t windowBytes = 1 << 28;

/// The first code of a type is the one that is written. The last ones are how
/// ml_dtypes saves FP8, FP4 and bf16, which are read as raw bits.
static constexpr std::pair<llvm::StringLiteral, DType> typeCodes[] = {
    {"b1", DType::Bool},    {"i1", DType::Int8},    {"u1", DType::UInt8},
    {"i2", DType::Int16},   {"u2", DType::UInt16},  {"i4", DType::Int32},
    {"u4", DType::UInt32},  {"i8", DType::Int64},   {"u8", DType::UInt64},
    {"f2", DType::Float16}, {"f4", DType::Float32}, {"f8", DType::Float64},
    {"V1", DType::UInt8},   {"f1", DType::UInt8},   {"V2", DType::UInt16}};

namespace {
/// Parses the Python dictionary that describes an array.
class HeaderParser {
public:
  explicit HeaderParser(StringRef text) : rest(text) {}

  llvm::Error parse() {
    if (!consume("{"))
      return expected("'{'");
    while (!consume("}")) {
      if (llvm::Error error = parseEntry())
        return error;
      if (!consume(",") && !rest.starts_with("}"))
        return expected("',' or '}'");
    }
    if (!rest.trim().empty())
      return expected("nothing after '}'");
    if (!descr || !isColumnMajor || !shape)
      return expected("'descr', 'fortran_order' and 'shape'");
    return llvm::Error::success();
  }

  std::optional<StringRef> descr;
  std::optional<bool> isColumnMajor;
  std::optional<SmallVector<int64_t, 4>> shape;

private:
  static llvm::Error expected(StringRef what) {
    return makeError("malformed .npy header: expected {0}", what);
  }

  bool consume(StringRef token) {
    rest = rest.ltrim();
    return rest.consume_front(token);
  }

  std::optional<StringRef> parseString() {
    for (StringRef quote : {"'", "\""}) {
      if (!consume(quote))
        continue;
      auto [text, tail] = rest.split(quote);
      rest = tail;
      return text;
    }
    return std::nullopt;
  }

  llvm::Error parseEntry() {
    std::optional<StringRef> key = parseString();
    if (!key || !consume(":"))
      return expected("a key");
    if (key == "shape")
      return parseShape();
    if (key == "descr") {
      if (consume("["))
        return makeError("structured arrays are not supported");
      descr = parseString();
      return descr ? llvm::Error::success() : expected("a type");
    }
    if (key != "fortran_order")
      return expected("'descr', 'fortran_order' or 'shape'");
    isColumnMajor = consume("True");
    if (!*isColumnMajor && !consume("False"))
      return expected("True or False");
    return llvm::Error::success();
  }

  llvm::Error parseShape() {
    if (!consume("("))
      return expected("a shape");
    shape.emplace();
    while (!consume(")")) {
      int64_t extent = 0;
      if (rest.consumeInteger(10, extent) || extent < 0)
        return expected("an extent from 0 to 2^63");
      if (shape->size() == maxRank)
        return makeError("the rank is over the limit of {0}", maxRank);
      shape->push_back(extent);
      consume("L"); // Python 2 marked long integers.
      if (!consume(",") && !rest.starts_with(")"))
        return expected("',' or ')'");
    }
    return llvm::Error::success();
  }

  StringRef rest;
};
} // namespace

static llvm::Expected<DType> parseType(StringRef descr) {
  StringRef code = descr.ltrim("<>|=");
  for (auto [known, dtype] : typeCodes)
    if (code == known)
      return dtype;
  if (code.starts_with("O"))
    return makeError("the array holds pickled Python objects; save numbers, "
                     "with one file for each shape if shapes vary");
  std::string printable;
  llvm::raw_string_ostream os(printable);
  llvm::printEscapedString(descr.take_front(32), os);
  return makeError(
      "expected booleans, integers or floats, but the element type is '{0}'",
      printable);
}

ArrayReader::ArrayReader() = default;
ArrayReader::ArrayReader(ArrayReader &&) noexcept = default;
ArrayReader &ArrayReader::operator=(ArrayReader &&) noexcept = default;
ArrayReader::~ArrayReader() = default;

llvm::Expected<ArrayReader>
ArrayReader::open(std::unique_ptr<detail::ByteSource> source,
                  std::string origin) {
  ArrayReader reader;
  reader.source = std::move(source);
  reader.origin = std::move(origin);
  if (llvm::Error error = reader.readHeader())
    return withContext(reader.origin, std::move(error));
  return reader;
}

/// Returns the text of the header, and sets `end` to where the data starts.
static llvm::Expected<std::string>
readHeaderText(qopt::detail::ByteSource &source, uint64_t &end) {
  // The magic string, two bytes of version, and two or four of header length.
  char start[12] = {};
  if (source.getSize() >= sizeof(start))
    if (llvm::Error error = source.read(0, start))
      return error;
  if (!StringRef(start, sizeof(start)).starts_with(magic))
    return makeError("not a NumPy file; write it with numpy.save or "
                     "numpy.savez");
  unsigned version = static_cast<uint8_t>(start[6]);
  if (version < 1 || version > 3)
    return makeError("expected .npy version 1 to 3, but got {0}", version);
  uint64_t begin = version == 1 ? 10 : 12;
  uint64_t length = version == 1 ? llvm::support::endian::read16le(start + 8)
                                 : llvm::support::endian::read32le(start + 8);
  if (length > maxHeaderBytes)
    return makeError("the header has {0} bytes, over the limit of {1}", length,
                     maxHeaderBytes);
  end = begin + length;
  if (end > source.getSize())
    return makeError("the file ends inside its header");
  std::string text(length, ' ');
  if (llvm::Error error = source.read(begin, {text.data(), text.size()}))
    return error;
  return text;
}

llvm::Error ArrayReader::readHeader() {
  llvm::Expected<std::string> text = readHeaderText(*source, dataOffset);
  if (!text)
    return text.takeError();
  HeaderParser header(*text);
  if (llvm::Error error = header.parse())
    return error;
  if (llvm::Error error = parseType(*header.descr).moveInto(dtype))
    return error;
  shape = *header.shape;
  isByteSwapped = header.descr->starts_with(">");

  // Bound the other extents of an empty array too, so that none overflows.
  uint64_t bound = getByteWidth(dtype);
  for (int64_t extent : shape)
    bound =
        llvm::SaturatingMultiply<uint64_t>(bound, std::max<int64_t>(extent, 1));
  if (bound > maxArrayBytes)
    return makeError("shape {0} is over the limit of {1} bytes",
                     formatShape(shape), maxArrayBytes);
  rowBytes = getByteWidth(dtype) *
             llvm::product_of(getShape().drop_front(shape.empty() ? 0 : 1));
  uint64_t bytes = rowBytes * getNumRows();
  if (source->getSize() - dataOffset != bytes)
    return makeError("expected {0} bytes of data for {1} of shape {2}, but "
                     "the file holds {3}",
                     bytes, getName(dtype), formatShape(shape),
                     source->getSize() - dataOffset);
  isColumnMajor = *header.isColumnMajor && shape.size() > 1 && bytes > 0;
  return llvm::Error::success();
}

llvm::Error ArrayReader::fillWindow() {
  int64_t numRows = std::clamp<int64_t>(
      static_cast<int64_t>(windowBytes / rowBytes), 1, getNumRowsLeft());
  SmallVector<int64_t, 4> windowShape = shape;
  windowShape.front() = numRows;
  window = {};
  if (llvm::Error error =
          Tensor::tryAllocate(dtype, windowShape).moveInto(window))
    return error;
  windowBegin = nextRow;
  windowEnd = nextRow + numRows;
  if (numRows == getNumRows())
    return source->read(dataOffset, {window.getData(), window.getNumBytes()});
  uint64_t width = getByteWidth(dtype);
  for (uint64_t column = 0; column < rowBytes / width; ++column)
    if (llvm::Error error = source->read(
            dataOffset + (column * getNumRows() + nextRow) * width,
            {window.getData() + column * numRows * width, numRows * width}))
      return error;
  return llvm::Error::success();
}

/// Copies one row of the column-major `array` in row-major order.
static void gatherRow(const Tensor &array, int64_t row, char *destination) {
  ArrayRef<int64_t> shape = array.getShape();
  int64_t width = getByteWidth(array.getDType());
  SmallVector<int64_t, 4> strides = {width};
  for (int64_t extent : shape.drop_back())
    strides.push_back(strides.back() * extent);
  SmallVector<int64_t, 4> index(shape.size());
  int64_t offset = row * width;
  for (size_t axis = 1; axis > 0; destination += width) {
    std::memcpy(destination, array.getData() + offset, width);
    for (axis = shape.size() - 1; axis > 0; --axis) {
      offset += strides[axis];
      if (++index[axis] < shape[axis])
        break;
      offset -= strides[axis] * shape[axis];
      index[axis] = 0;
    }
  }
}

llvm::Error ArrayReader::readColumnMajor(int64_t numRows, char *destination) {
  for (int64_t i = 0; i < numRows; ++i, ++nextRow) {
    if (nextRow == windowEnd)
      if (llvm::Error error = fillWindow())
        return error;
    gatherRow(window, nextRow - windowBegin, destination + i * rowBytes);
  }
  return llvm::Error::success();
}

llvm::Error ArrayReader::readRows(int64_t numRows, const Tensor &rows) {
  if (isColumnMajor)
    return readColumnMajor(numRows, rows.getData());
  uint64_t offset = dataOffset + nextRow * rowBytes;
  nextRow += numRows;
  return source->read(offset, {rows.getData(), rows.getNumBytes()});
}

llvm::Expected<Tensor> ArrayReader::read(int64_t numRows) {
  assert(numRows >= 0 && numRows <= getNumRowsLeft() && "read past the end");
  if (numRows * rowBytes > maxReadBytes)
    return makeError("{0}: reading {1} bytes at once is over the limit of {2}",
                     origin, numRows * rowBytes, maxReadBytes);
  SmallVector<int64_t, 4> resultShape = shape;
  if (!shape.empty())
    resultShape.front() = numRows;
  llvm::Expected<Tensor> rows = Tensor::tryAllocate(dtype, resultShape);
  if (llvm::Error error = rows ? readRows(numRows, *rows) : rows.takeError())
    return withContext(origin, std::move(error));
  if (isByteSwapped) {
    unsigned width = getByteWidth(dtype);
    char *end = rows->getData() + rows->getNumBytes();
    for (char *element = rows->getData(); element != end; element += width)
      std::reverse(element, element + width);
  }
  // NumPy takes any byte but 0 for true.
  if (dtype == DType::Bool)
    for (char &byte : MutableArrayRef(rows->getData(), rows->getNumBytes()))
      byte = static_cast<char>(byte != 0);
  return rows;
}

void qopt::writeNpy(const Tensor &tensor, raw_ostream &os) {
  DType dtype =
      tensor.getDType() == DType::BFloat16 ? DType::UInt16 : tensor.getDType();
  const auto *code = llvm::find_if(
      typeCodes, [&](const auto &entry) { return entry.second == dtype; });
  std::string header = "{'descr': '";
  header += getByteWidth(dtype) == 1 ? '|' : '<';
  header += code->first;
  header += "', 'fortran_order': False, 'shape': (";
  header += StringRef(formatShape(tensor.getShape())).drop_front().drop_back();
  header += tensor.getRank() == 1 ? ",), }" : "), }";
  // Spaces and a newline bring the data to a multiple of 64 bytes.
  constexpr size_t prefixBytes = 10;
  header.resize(
      llvm::alignTo(prefixBytes + header.size() + 1, 64) - prefixBytes, ' ');
  header.back() = '\n';
  os << magic << '\1' << '\0';
  llvm::support::endian::write<uint16_t>(os, header.size(),
                                         llvm::endianness::little);
  os << header << StringRef(tensor.getData(), tensor.getNumBytes());
}

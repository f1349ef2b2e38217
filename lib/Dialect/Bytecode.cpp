//===- Bytecode.cpp - The dialect's versioned encoding --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// An attribute is its code and a record. A record is a mask, whose bit i says
// that field i is present, and then the fields that are:
//
//   integer            signed varint
//   f32, f64, score    its bits, as a varint
//   enum               its code, as a varint
//   list of integers   the length, then the integers
//   string, type       a reference to the file's table
//   qopt attribute     its record, without a code
//
// Codes and fields are only ever appended, a new field is optional, and any
// addition raises kDialectVersion. An older record then reads as it is.
//
// Op properties have the encoding that ODS generates: the inherent attributes
// in the order of their names, with no count. An op that gains one must set
// `useCustomPropertiesEncoding`, and read it only if the file's version has it.
//
//===----------------------------------------------------------------------===//

#include "Dialect/Bytecode.h"

#include "Dialect/ScoreLimit.h"
#include "mlir/Bytecode/BytecodeImplementation.h"
#include "qopt/Dialect/AnnotationAttrs.h"
#include "qopt/Numerics/SchemeWord.h"
#include "llvm/ADT/bit.h"

#include <array>
#include <tuple>

using namespace mlir;
using namespace mlir::qopt;

static constexpr uint64_t kDialectVersion = 1;

//===----------------------------------------------------------------------===//
// The layout. In each list, the position of an entry is its code.
//===----------------------------------------------------------------------===//

namespace {
using EncodedAttrs =
    std::tuple<SchemeAttr, MethodAttr, OriginAttr, StatisticsAttr, SizeAttr,
               SpeedAttr, SensitivityAttr, MetricsAttr, EstimateAttr>;
using IntegerList = SmallVector<int64_t, 2>;
} // namespace

static auto getCases(ElementKind) {
  return std::array{ElementKind::Signed,   ElementKind::Unsigned,
                    ElementKind::Binary,   ElementKind::NF4,
                    ElementKind::F4E2M1FN, ElementKind::F8E4M3FN,
                    ElementKind::F8E5M2};
}
static auto getCases(Mapping) {
  return std::array{Mapping::Symmetric, Mapping::Affine};
}
static auto getCases(ScaleType) {
  return std::array{ScaleType::F32, ScaleType::F16, ScaleType::BF16,
                    ScaleType::F8E4M3FN, ScaleType::F8E8M0FNU};
}
static auto getCases(Rounding) {
  return std::array{Rounding::HalfEven, Rounding::HalfAway};
}
static auto getCases(MethodKind) {
  return std::array{MethodKind::MinMax,        MethodKind::AbsMean,
                    MethodKind::MovingAverage, MethodKind::Percentile,
                    MethodKind::MSE,           MethodKind::Entropy};
}
static auto getCases(Bound) {
  return std::array{Bound::Memory, Bound::Compute};
}
static auto getCases(Slowdown) {
  return std::array{Slowdown::Decoding, Slowdown::Activations,
                    Slowdown::NoIntegerKernel, Slowdown::SmallBlocks,
                    Slowdown::IntegerProducts};
}
static auto getCases(Metric) {
  return std::array{Metric::Accuracy, Metric::Agreement, Metric::RelativeError};
}
static auto getCases(Depth) {
  return std::array{Depth::Analytic, Depth::Weights, Depth::Calibration,
                    Depth::Measured};
}

static auto getRecord(SchemeAttr attr) {
  const Format &format = attr.getFormat();
  // A range that spells out the default is the same attribute as none.
  std::optional<CodeRange> range;
  if (format.getRange() != format.getDefaultRange())
    range = format.getRange();
  return std::tuple(format.element.kind, format.element.bits, format.mapping,
                    format.scaleType, format.rounding, range,
                    attr.getGranularity().axis, attr.getGranularity().blocks);
}
static auto getRecord(MethodAttr attr) {
  return std::tuple(attr.getValue().kind, attr.getValue().parameter);
}
static auto getRecord(OriginAttr attr) {
  return std::tuple(attr.getLayer(), attr.getWord(), attr.getOriginalType());
}
static auto getRecord(StatisticsAttr attr) {
  return std::tuple(
      attr.getCount(), attr.getNonFinite(), attr.getMin().convertToFloat(),
      attr.getMax().convertToFloat(), attr.getAbsSum().convertToDouble(),
      attr.getBatches(), attr.getFirstMin().convertToFloat(),
      attr.getFirstMax().convertToFloat(),
      attr.getMovingMin().convertToDouble(),
      attr.getMovingMax().convertToDouble(),
      IntegerList(attr.getHistogram().asArrayRef()));
}
static auto getRecord(SizeAttr attr) {
  return std::tuple(attr.getBytes(), attr.getFloatBytes(), attr.getParameters(),
                    attr.getPayloadBytes(), attr.getActivationBytes(),
                    attr.getFloatActivationBytes(), attr.getBaselineBytes(),
                    attr.getTargetExtraBytes(), attr.getZstdBytes());
}
static auto getRecord(SpeedAttr attr) {
  return std::tuple(attr.getOps(), attr.getBytesMoved(), attr.getBound(),
                    attr.getNanoseconds(), attr.getFloatNanoseconds(),
                    attr.getQuantizeNanoseconds(), attr.getSlowdown());
}
static auto getRecord(SensitivityAttr attr) {
  return std::tuple(
      attr.getScore(), attr.getMetric(), attr.getDepth(), attr.getOutputError(),
      attr.getRounding(), attr.getClipping(), attr.getLow(), attr.getHigh(),
      attr.getWeightError(), attr.getLayerError(), attr.getMetrics());
}
static auto getRecord(MetricsAttr attr) {
  return std::tuple(attr.getAccuracy(), attr.getAccuracyDrop(),
                    attr.getPerplexity(), attr.getPerplexityIncrease(),
                    attr.getAgreement(), attr.getKl(), attr.getRelativeError(),
                    attr.getSqnr(), attr.getCosineDistance());
}
static auto getRecord(EstimateAttr attr) {
  return std::tuple(attr.getValue(), attr.getLow(), attr.getHigh());
}

namespace {

template <typename T>
constexpr bool kIsAttribute = std::is_base_of_v<Attribute, T>;

/// Whether a field may be absent. Attributes are when they are null.
template <typename T>
constexpr bool kMayBeAbsent = kIsAttribute<T>;
template <typename T>
constexpr bool kMayBeAbsent<std::optional<T>> = true;

template <typename Float>
using BitsOf = std::conditional_t<sizeof(Float) == 4, uint32_t, uint64_t>;

//===----------------------------------------------------------------------===//
// Writing
//===----------------------------------------------------------------------===//

class RecordWriter {
public:
  explicit RecordWriter(DialectBytecodeWriter &writer) : writer(writer) {}

  template <size_t Code = 0>
  LogicalResult writeCoded(Attribute attr) {
    if constexpr (Code == std::tuple_size_v<EncodedAttrs>) {
      return failure();
    } else {
      auto known = dyn_cast<std::tuple_element_t<Code, EncodedAttrs>>(attr);
      if (!known)
        return writeCoded<Code + 1>(attr);
      writer.writeVarInt(Code);
      write(known);
      return success();
    }
  }

private:
  template <typename T>
  static bool isPresent(const T &field) {
    if constexpr (kMayBeAbsent<T>)
      return static_cast<bool>(field);
    else
      return true;
  }

  template <typename... Fields>
  void writeFields(const Fields &...fields) {
    uint64_t mask = 0;
    unsigned index = 0;
    ((mask |= uint64_t{isPresent(fields)} << index++), ...);
    writer.writeVarInt(mask);
    ((isPresent(fields) ? write(fields) : void()), ...);
  }

  template <typename T>
  void write(const T &value) {
    if constexpr (kIsAttribute<T>) {
      std::apply([&](const auto &...fields) { writeFields(fields...); },
                 getRecord(value));
    } else if constexpr (std::is_enum_v<T>) {
      auto cases = getCases(value);
      assert(llvm::is_contained(cases, value) && "a new case needs a code");
      writer.writeVarInt(llvm::find(cases, value) - cases.begin());
    } else if constexpr (std::is_floating_point_v<T>) {
      writer.writeVarInt(llvm::bit_cast<BitsOf<T>>(value));
    } else {
      static_assert(std::is_integral_v<T>);
      writer.writeSignedVarInt(value);
    }
  }
  template <typename T>
  void write(const std::optional<T> &value) {
    write(*value);
  }
  void write(Score score) { write(static_cast<double>(score)); }
  void write(CodeRange range) {
    write(range.min);
    write(range.max);
  }
  void write(const IntegerList &list) { writer.writeSignedVarInts(list); }
  void write(StringRef text) { writer.writeOwnedString(text); }
  void write(Type type) { writer.writeType(type); }

  DialectBytecodeWriter &writer;
};

//===----------------------------------------------------------------------===//
// Reading
//===----------------------------------------------------------------------===//

/// Accepts only attributes that the parser would accept as text.
class RecordReader {
public:
  explicit RecordReader(DialectBytecodeReader &reader)
      : reader(reader), context(reader.getContext()) {}

  template <size_t Code = 0>
  Attribute readCoded(uint64_t code) {
    if constexpr (Code == std::tuple_size_v<EncodedAttrs>) {
      refuse() << "expected a code below " << Code << ", got " << code;
      return {};
    } else {
      if (code != Code)
        return readCoded<Code + 1>(code);
      std::tuple_element_t<Code, EncodedAttrs> attr;
      return succeeded(read(attr)) ? attr : Attribute();
    }
  }

private:
  InFlightDiagnostic refuse() {
    return reader.emitError("damaged qopt attribute: ");
  }
  auto getRefusal() {
    return [this] { return refuse(); };
  }

  template <typename T>
  LogicalResult readField(StringRef name, uint64_t mask, unsigned index,
                          T &field) {
    if (mask >> index & 1)
      return read(field);
    if (kMayBeAbsent<T>)
      return success();
    return refuse() << "#" << name << " lacks its field " << index;
  }

  template <typename... Fields>
  LogicalResult readFields(StringRef name, Fields &...fields) {
    uint64_t mask = 0;
    if (failed(reader.readVarInt(mask)))
      return failure();
    if (mask >> sizeof...(Fields))
      return refuse() << "#" << name << " has " << sizeof...(Fields)
                      << " fields, got " << llvm::bit_width(mask);
    unsigned index = 0;
    return success((succeeded(readField(name, mask, index++, fields)) && ...));
  }

  template <typename AttrT>
  LogicalResult readRecord(AttrT &attr) {
    decltype(getRecord(attr)) record;
    return std::apply(
        [&](auto &...fields) {
          if (failed(readFields(AttrT::name, fields...)))
            return failure();
          build(attr, fields...);
          return success(static_cast<bool>(attr));
        },
        record);
  }

  template <typename T>
  LogicalResult readInteger(T &value) {
    int64_t wide = 0;
    if (failed(reader.readSignedVarInt(wide)))
      return failure();
    value = static_cast<T>(wide);
    if (value != wide)
      return refuse() << "expected an integer of 32 bits, got " << wide;
    return success();
  }

  template <typename T>
  LogicalResult readFloat(T &value) {
    uint64_t bits = 0;
    if (failed(reader.readVarInt(bits)))
      return failure();
    if (static_cast<BitsOf<T>>(bits) != bits)
      return refuse() << "expected the bits of an f32, got " << bits;
    value = llvm::bit_cast<T>(static_cast<BitsOf<T>>(bits));
    return success();
  }

  template <typename T>
  LogicalResult readEnum(T &value) {
    uint64_t code = 0;
    if (failed(reader.readVarInt(code)))
      return failure();
    auto cases = getCases(value);
    if (code >= cases.size())
      return refuse() << "expected a case below " << cases.size() << ", got "
                      << code;
    value = cases[code];
    return success();
  }

  template <typename T>
  LogicalResult read(T &value) {
    if constexpr (kIsAttribute<T>)
      return readRecord(value);
    else if constexpr (std::is_enum_v<T>)
      return readEnum(value);
    else if constexpr (std::is_floating_point_v<T>)
      return readFloat(value);
    else
      return readInteger(value);
  }
  template <typename T>
  LogicalResult read(std::optional<T> &value) {
    return read(value.emplace());
  }
  LogicalResult read(Score &score) {
    double value = 0;
    if (failed(read(value)))
      return failure();
    if (!isValidScore(value))
      return refuse() << "a score must be finite";
    score = Score(value);
    return success();
  }
  LogicalResult read(CodeRange &range) {
    return success(succeeded(read(range.min)) && succeeded(read(range.max)));
  }
  /// MLIR's own list reader reserves whatever length the file claims.
  LogicalResult read(IntegerList &list) {
    uint64_t length = 0;
    if (failed(reader.readVarInt(length)))
      return failure();
    while (list.size() < length)
      if (failed(read(list.emplace_back())))
        return failure();
    return success();
  }
  LogicalResult read(StringRef &text) { return reader.readString(text); }
  LogicalResult read(Type &type) { return reader.readType(type); }

  // Each `build` is the inverse of `getRecord`, and leaves null on an error.

  template <typename AttrT, typename... Fields>
  void build(AttrT &attr, const Fields &...fields) {
    attr = AttrT::get(context, fields...);
  }
  void build(SchemeAttr &attr, ElementKind kind, unsigned bits, Mapping mapping,
             ScaleType scaleType, Rounding rounding,
             std::optional<CodeRange> range, std::optional<int64_t> axis,
             const IntegerList &blocks) {
    Format format{{kind, bits}, mapping, scaleType, rounding, range};
    attr = SchemeAttr::getChecked(getRefusal(), context,
                                  Scheme{format, {axis, blocks}});
  }
  void build(MethodAttr &attr, MethodKind kind,
             std::optional<double> parameter) {
    Method method{kind, parameter};
    llvm::Expected<Method> parsed = parseMethod(stringify(method));
    if (!parsed)
      refuse() << toString(parsed.takeError());
    else if (!(*parsed == method))
      refuse() << "'" << stringify(method) << "' is not a method";
    else
      attr = MethodAttr::get(context, method);
  }
  void build(OriginAttr &attr, StringRef layer, StringRef word, Type type) {
    attr = OriginAttr::getChecked(getRefusal(), context, layer, word, type);
  }
  void build(StatisticsAttr &attr, int64_t count, int64_t nonFinite, float min,
             float max, double absSum, int64_t batches, float firstMin,
             float firstMax, double movingMin, double movingMax,
             const IntegerList &histogram) {
    attr = StatisticsAttr::getChecked(
        getRefusal(), context, count, nonFinite, APFloat(min), APFloat(max),
        APFloat(absSum), batches, APFloat(firstMin), APFloat(firstMax),
        APFloat(movingMin), APFloat(movingMax),
        DenseI64ArrayAttr::get(context, histogram));
  }
  void build(EstimateAttr &attr, Score value, std::optional<Score> low,
             std::optional<Score> high) {
    if (low.has_value() != high.has_value())
      refuse() << "an interval has two ends, got one";
    else
      attr = EstimateAttr::get(context, value, low, high);
  }

  DialectBytecodeReader &reader;
  MLIRContext *context;
};

//===----------------------------------------------------------------------===//
// The interface
//===----------------------------------------------------------------------===//

struct StoredVersion : DialectVersion {
  uint64_t number = 0;
};

struct QOptBytecodeInterface : BytecodeDialectInterface {
  explicit QOptBytecodeInterface(Dialect *dialect)
      : BytecodeDialectInterface(dialect) {}

  LogicalResult writeAttribute(Attribute attr,
                               DialectBytecodeWriter &writer) const final {
    LogicalResult result = RecordWriter(writer).writeCoded(attr);
    assert(succeeded(result) && "a new attribute needs a code");
    return result;
  }

  Attribute readAttribute(DialectBytecodeReader &reader) const final {
    uint64_t code = 0;
    if (failed(reader.readVarInt(code)))
      return {};
    return RecordReader(reader).readCoded(code);
  }

  void writeVersion(DialectBytecodeWriter &writer) const final {
    writer.writeVarInt(kDialectVersion);
  }

  /// MLIR calls this before it reads any op or attribute of the dialect.
  std::unique_ptr<DialectVersion>
  readVersion(DialectBytecodeReader &reader) const final {
    auto version = std::make_unique<StoredVersion>();
    if (failed(reader.readVarInt(version->number)))
      return nullptr;
    if (version->number == 0) {
      reader.emitError("the qopt dialect's version must be at least 1, got 0");
      return nullptr;
    }
    if (version->number > kDialectVersion) {
      reader.emitError("the file has version ")
          << version->number << " of the qopt dialect, and this qopt reads up "
          << "to " << kDialectVersion << "; use a newer qopt";
      return nullptr;
    }
    return version;
  }

  /// Rewrites the ops of an older version, before they are verified.
  LogicalResult upgradeFromVersion(Operation *,
                                   const DialectVersion &) const final {
    static_assert(kDialectVersion == 1,
                  "upgrade the ops whose meaning has changed, and freeze files "
                  "of the new version in test/Compatibility");
    return success();
  }
};

} // namespace

void qopt::addBytecodeInterface(Dialect &dialect) {
  dialect.addInterfaces<QOptBytecodeInterface>();
}

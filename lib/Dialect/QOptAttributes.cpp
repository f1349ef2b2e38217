//===- QOptAttributes.cpp - Attributes of the dialect ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Dialect/AnnotationAttrs.h"

#include "Support/Words.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "qopt/Numerics/SchemeWord.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::qopt;

static_assert(kDynamicExtent == ShapedType::kDynamic);

#include "qopt/Dialect/QOptEnums.cpp.inc"

/// Parses a float parameter of an attribute.
static FailureOr<APFloat> parseFloat(AsmParser &parser,
                                     const llvm::fltSemantics &semantics) {
  APFloat value(semantics);
  if (parser.parseFloat(semantics, value))
    return failure();
  return value;
}

#define GET_ATTRDEF_CLASSES
#include "qopt/Dialect/QOptAttributes.cpp.inc"

void QOptDialect::registerAttributes() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "qopt/Dialect/QOptAttributes.cpp.inc"
      >();
}

Type qopt::getCodeType(MLIRContext *context, Element element) {
  switch (element.kind) {
  case ElementKind::F4E2M1FN:
    return Float4E2M1FNType::get(context);
  case ElementKind::F8E4M3FN:
    return Float8E4M3FNType::get(context);
  case ElementKind::F8E5M2:
    return Float8E5M2Type::get(context);
  default:
    return IntegerType::get(context, element.bits);
  }
}

FloatType qopt::getScaleType(MLIRContext *context, ScaleType type) {
  switch (type) {
  case ScaleType::F32:
    return Float32Type::get(context);
  case ScaleType::F16:
    return Float16Type::get(context);
  case ScaleType::BF16:
    return BFloat16Type::get(context);
  case ScaleType::F8E4M3FN:
    return Float8E4M3FNType::get(context);
  case ScaleType::F8E8M0FNU:
    return Float8E8M0FNUType::get(context);
  }
  llvm_unreachable("unknown scale type");
}

Type SchemeAttr::getCodeType() const {
  return qopt::getCodeType(getContext(), getFormat().element);
}

FloatType SchemeAttr::getScaleType() const {
  return qopt::getScaleType(getContext(), getFormat().scaleType);
}

RankedTensorType SchemeAttr::getParamType(ShapedType data, Type element) const {
  return RankedTensorType::get(getGranularity().getParamShape(data.getShape()),
                               element);
}

LogicalResult SchemeAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                 Scheme value) {
  if (llvm::Error error = value.verify())
    return emitError() << toString(std::move(error));
  return success();
}

/// Parses a keyword that `lookUp` knows.
template <typename T>
static ParseResult parseName(AsmParser &parser, T &result,
                             std::optional<T> (*lookUp)(StringRef),
                             ArrayRef<StringRef> choices) {
  SMLoc loc = parser.getCurrentLocation();
  StringRef name;
  if (parser.parseKeyword(&name))
    return failure();
  std::optional<T> value = lookUp(name);
  if (!value)
    return parser.emitError(loc, "expected ")
           << llvm::join(choices.drop_back(), ", ") << " or " << choices.back()
           << ", got '" << name << "'" << suggestNearest(name, choices);
  result = *value;
  return success();
}

/// Looks among the names that need no method or plan.
static std::string suggestQScheme(StringRef name) {
  SmallVector<StringRef> names;
  for (int i = 0; i <= static_cast<int>(QScheme::GroupWise); ++i)
    names.push_back(stringify(static_cast<QScheme>(i)));
  return suggestNearest(name, names);
}

/// Parses `ELEMENT, MAPPING`, or a QScheme name into `shorthand`.
static ParseResult parseHead(AsmParser &parser, Format &format,
                             std::optional<SchemeWord> &shorthand) {
  SMLoc loc = parser.getCurrentLocation();
  StringRef name;
  if (parser.parseKeyword(&name))
    return failure();
  if (std::optional<Element> element = parseElement(name)) {
    format.element = *element;
    return failure(parser.parseComma() ||
                   parseName(parser, format.mapping, parseMapping,
                             {"symmetric", "affine"}));
  }
  std::optional<QScheme> known = parseQScheme(name);
  if (!known)
    return parser.emitError(loc, "expected an element (i2 to i8, u2 to u8, "
                                 "i16, u16, binary, nf4, f4E2M1FN, f8E4M3FN, "
                                 "f8E5M2) or a QScheme name, got '")
           << name << "'" << suggestQScheme(name);
  shorthand = expand(*known);
  if (!shorthand->isQuantized() || shorthand->method)
    return parser.emitError(loc, "'")
           << name << "' needs a method or a plan; write an element and a "
           << "mapping, such as 'i2, symmetric'";
  format = shorthand->format;
  return success();
}

/// Parses the value of `key`.
static ParseResult parseKeyValue(AsmParser &parser, StringRef key,
                                 Scheme &scheme) {
  if (key == "axis")
    return parser.parseInteger(scheme.granularity.axis.emplace());
  if (key == "scale")
    return parseName(parser, scheme.format.scaleType, parseScaleType,
                     {"f32", "f16", "bf16", "f8E4M3FN", "f8E8M0FNU"});
  if (key == "rounding")
    return parseName(parser, scheme.format.rounding, parseRounding,
                     {"half_even", "half_away"});
  if (key == "range") {
    CodeRange &range = scheme.format.customRange.emplace();
    return failure(parser.parseLSquare() || parser.parseInteger(range.min) ||
                   parser.parseComma() || parser.parseInteger(range.max) ||
                   parser.parseRSquare());
  }
  auto parseSize = [&] {
    return parser.parseInteger(scheme.granularity.blocks.emplace_back());
  };
  SMLoc loc = parser.getCurrentLocation();
  bool singleBlock = failed(parser.parseOptionalLSquare());
  if (singleBlock != scheme.granularity.axis.has_value())
    return parser.emitError(loc, singleBlock
                                     ? "a single block size needs an axis"
                                     : "a list of block sizes takes no axis");
  if (singleBlock)
    return parseSize();
  return failure(parser.parseCommaSeparatedList(parseSize) ||
                 parser.parseRSquare());
}

/// Gives `granularity` what its QScheme name implies, or says what is amiss.
static ParseResult applyShorthand(AsmParser &parser, SMLoc loc,
                                  const SchemeWord &word,
                                  Granularity &granularity) {
  using Grain = SchemeWord::Grain;
  if (word.grain == Grain::Block && granularity.isPerAxis())
    granularity.blocks = {word.blockSize};
  if (word.grain == Grain::Tensor && !granularity.isPerTensor())
    return parser.emitError(loc, "a per-tensor name takes no axis or block");
  if (word.grain != Grain::Tensor && granularity.isPerTensor())
    return parser.emitError(loc, "a per-channel or group name needs an axis");
  return success();
}

Attribute SchemeAttr::parse(AsmParser &parser, Type) {
  SMLoc loc = parser.getCurrentLocation();
  Scheme scheme;
  std::optional<SchemeWord> shorthand;
  if (parser.parseLess() || parseHead(parser, scheme.format, shorthand))
    return {};

  static constexpr StringRef keys[] = {"axis", "block", "scale", "range",
                                       "rounding"};
  ArrayRef<StringRef> allowed = keys;
  while (succeeded(parser.parseOptionalComma())) {
    SMLoc keyLoc = parser.getCurrentLocation();
    StringRef key;
    if (parser.parseKeyword(&key))
      return {};
    allowed = allowed.drop_until([&](StringRef next) { return next == key; });
    if (allowed.empty()) {
      parser.emitError(keyLoc, "expected the keys axis, block, scale, range "
                               "and rounding, once each and in this order, "
                               "got '")
          << key << "'"
          << (llvm::is_contained(keys, key) ? "" : suggestNearest(key, keys));
      return {};
    }
    allowed = allowed.drop_front();
    if (parser.parseEqual() || parseKeyValue(parser, key, scheme))
      return {};
  }
  if (parser.parseGreater() ||
      (shorthand &&
       applyShorthand(parser, loc, *shorthand, scheme.granularity)))
    return {};
  return parser.getChecked<SchemeAttr>(loc, parser.getContext(), scheme);
}

void SchemeAttr::print(AsmPrinter &printer) const {
  const Format &format = getFormat();
  const Granularity &granularity = getGranularity();
  printer << "<" << stringify(format.element) << ", "
          << stringify(format.mapping);
  if (granularity.axis)
    printer << ", axis = " << *granularity.axis;
  if (granularity.isBlocked()) {
    printer << ", block = " << (granularity.axis ? "" : "[");
    llvm::interleaveComma(granularity.blocks, printer);
    printer << (granularity.axis ? "" : "]");
  }
  if (format.scaleType != ScaleType::F32)
    printer << ", scale = " << stringify(format.scaleType);
  if (CodeRange range = format.getRange(); range != format.getDefaultRange())
    printer << ", range = [" << range.min << ", " << range.max << "]";
  if (format.rounding != Rounding::HalfEven)
    printer << ", rounding = " << stringify(format.rounding);
  printer << ">";
}

Attribute MethodAttr::parse(AsmParser &parser, Type) {
  SMLoc loc = parser.getCurrentLocation();
  StringRef name;
  if (parser.parseLess() || parser.parseKeyword(&name) || parser.parseGreater())
    return {};
  llvm::Expected<Method> method = parseMethod(name);
  if (!method) {
    parser.emitError(loc, toString(method.takeError()));
    return {};
  }
  return get(parser.getContext(), *method);
}

void MethodAttr::print(AsmPrinter &printer) const {
  printer << "<" << stringify(getValue()) << ">";
}

LogicalResult OriginAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                 StringRef, StringRef word, Type originalType) {
  if (llvm::Error error = parseSchemeWord(word).takeError())
    return emitError() << toString(std::move(error));
  return success();
}

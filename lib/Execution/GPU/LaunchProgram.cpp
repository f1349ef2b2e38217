//===- LaunchProgram.cpp - The host's side of a GPU model -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Execution/LaunchProgram.h"

#include "Codegen/GPU/Contract.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "qopt/Dialect/Constants.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/CheckedArithmetic.h"

#include <map>

using namespace mlir;
using namespace mlir::qopt;
using BufferKind = LaunchProgram::Buffer::Kind;
using Number = std::optional<int64_t>;

static_assert(LaunchProgram::kAlignment == kBufferAlignment);

//===----------------------------------------------------------------------===//
// Scalars
//===----------------------------------------------------------------------===//

static bool canDivide(int64_t a, int64_t b) {
  return b != 0 && (a != INT64_MIN || b != -1);
}

using Operator = Number (*)(int64_t, int64_t);

/// Returns the function of a scalar with two operands, or null.
static Operator findOperator(StringRef name) {
#define OPERATOR(NAME, DEFINED, VALUE)                                         \
  {                                                                            \
    NAME, [](int64_t a, int64_t b) -> Number {                                 \
      [[maybe_unused]] uint64_t ua = a, ub = b;                                \
      return (DEFINED) ? Number(VALUE) : std::nullopt;                         \
    }                                                                          \
  }
  static const llvm::StringMap<Operator> operators = {
      OPERATOR("addi", true, llvm::checkedAdd(a, b)),
      OPERATOR("subi", true, llvm::checkedSub(a, b)),
      OPERATOR("muli", true, llvm::checkedMul(a, b)),
      OPERATOR("divsi", canDivide(a, b), a / b),
      OPERATOR("remsi", canDivide(a, b), a % b),
      OPERATOR("ceildivsi", canDivide(a, b), llvm::divideCeilSigned(a, b)),
      OPERATOR("floordivsi", canDivide(a, b), llvm::divideFloorSigned(a, b)),
      OPERATOR("divui", b != 0, ua / ub),
      OPERATOR("remui", b != 0, ua % ub),
      OPERATOR("ceildivui", b != 0, llvm::divideCeil(ua, ub)),
      OPERATOR("minsi", true, std::min(a, b)),
      OPERATOR("maxsi", true, std::max(a, b)),
      OPERATOR("minui", true, std::min(ua, ub)),
      OPERATOR("maxui", true, std::max(ua, ub)),
      OPERATOR("andi", true, ua & ub),
      OPERATOR("ori", true, ua | ub),
      OPERATOR("xori", true, ua ^ ub),
      OPERATOR("shli", ub < 64, ua << ub),
      OPERATOR("shrui", ub < 64, ua >> ub),
      OPERATOR("shrsi", ub < 64, a >> ub),
      OPERATOR("eq", true, a == b),
      OPERATOR("ne", true, a != b),
      OPERATOR("slt", true, a < b),
      OPERATOR("sle", true, a <= b),
      OPERATOR("sgt", true, a > b),
      OPERATOR("sge", true, a >= b),
      OPERATOR("ult", true, ua < ub),
      OPERATOR("ule", true, ua <= ub),
      OPERATOR("ugt", true, ua > ub),
      OPERATOR("uge", true, ua >= ub)};
#undef OPERATOR
  return operators.lookup(name);
}

std::vector<Number>
LaunchProgram::evaluate(ArrayRef<ArrayRef<int64_t>> shapes,
                        ArrayRef<int64_t> numbersRead) const {
  std::vector<Number> values;
  auto compute = [&](StringRef op, ArrayRef<int64_t> operands) -> Number {
    if (op == "constant")
      return operands[0];
    if (op == "extent")
      return shapes[operands[0]][operands[1]];
    if (op == "read")
      return static_cast<size_t>(operands[0]) < numbersRead.size()
                 ? Number(numbersRead[operands[0]])
                 : std::nullopt;
    Number a = values[operands[0]], b = values[operands[1]];
    if (a && op == "select")
      return *a ? b : values[operands[2]];
    return a && b ? findOperator(op)(*a, *b) : std::nullopt;
  };
  for (const Scalar &scalar : scalars)
    values.push_back(compute(scalar.op, scalar.operands));
  return values;
}

//===----------------------------------------------------------------------===//
// From IR
//===----------------------------------------------------------------------===//

static unsigned getWidth(Value value) {
  Type type = value.getType();
  return type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
}

namespace {
/// Translates a host function. Integers narrower than 64 bits are held
/// zero-extended.
class ProgramBuilder {
public:
  explicit ProgramBuilder(LaunchProgram &program) : program(program) {}

  LogicalResult build(func::FuncOp host) {
    for (Operation &op : host.front())
      if (failed(add(&op)))
        return failure();
    markLastUses();
    return success();
  }

private:
  unsigned make(StringRef op, ArrayRef<int64_t> operands) {
    auto [entry, isNew] =
        known.try_emplace({op.str(), operands.vec()}, program.scalars.size());
    if (isNew)
      program.scalars.push_back({op.str(), SmallVector<int64_t, 3>(operands)});
    return entry->second;
  }
  unsigned getPhase() const { return program.reads.size(); }
  unsigned constant(int64_t number) { return make("constant", number); }

  unsigned read(Value value, bool isSigned = false) {
    unsigned scalar = scalars.at(value);
    if (!isSigned || getWidth(value) == 64)
      return scalar;
    unsigned spare = constant(64 - getWidth(value));
    return make("shrsi", {make("shli", {scalar, spare}), spare});
  }

  LogicalResult define(Value value, unsigned scalar, bool mayBeWider = false) {
    if (mayBeWider && getWidth(value) < 64)
      scalar = make("andi", {scalar, constant(llvm::maskTrailingOnes<uint64_t>(
                                         getWidth(value)))});
    scalars[value] = scalar;
    return success();
  }

  unsigned getExtent(BlockArgument argument, int64_t axis) {
    int64_t extent = cast<ShapedType>(argument.getType()).getDimSize(axis);
    return ShapedType::isStatic(extent)
               ? constant(extent)
               : make("extent", {argument.getArgNumber(), axis});
  }

  static LogicalResult refuse(Operation *op) {
    return op->emitOpError("cannot run on the host side of a GPU model");
  }

  LogicalResult add(Operation *op) {
    // A scalar argument or result is a buffer, which the host does not read.
    bool isCast = isa<UnrealizedConversionCastOp>(op);
    if (!isa<func::ReturnOp>(op))
      for (Value operand : op->getOperands().drop_front(isCast))
        if (operand.getType().isIntOrIndex() && !scalars.contains(operand))
          return refuse(op);
    return llvm::TypeSwitch<Operation *, LogicalResult>(op)
        .Case<arith::ConstantOp, tensor::DimOp, cf::AssertOp, gpu::AllocOp,
              gpu::LaunchFuncOp, memref::LoadOp, func::ReturnOp>(
            [&](auto typed) { return translate(typed); })
        // Casts are followed from their users, and lifetimes from the launches.
        .Case<UnrealizedConversionCastOp, gpu::DeallocOp>(
            [](auto) { return success(); })
        .Default([&](Operation *) { return translateArithmetic(op); });
  }

  LogicalResult translateArithmetic(Operation *op) {
    auto isInteger = [](Value value) {
      return value.getType().isIntOrIndex() && getWidth(value) <= 64;
    };
    if (!isa_and_present<arith::ArithDialect>(op->getDialect()) ||
        !llvm::all_of(op->getOperands(), isInteger) ||
        !llvm::all_of(op->getResults(), isInteger))
      return refuse(op);
    Value result = op->getResult(0), a = op->getOperand(0);
    if (isa<arith::IndexCastOp, arith::ExtSIOp>(op))
      return define(result, read(a, /*isSigned=*/true), /*mayBeWider=*/true);
    if (isa<arith::IndexCastUIOp, arith::ExtUIOp, arith::TruncIOp>(op))
      return define(result, read(a), /*mayBeWider=*/true);
    if (isa<arith::SelectOp>(op))
      return define(result, make("select", {read(a), read(op->getOperand(1)),
                                            read(op->getOperand(2))}));
    auto compare = dyn_cast<arith::CmpIOp>(op);
    StringRef name = compare ? stringifyEnum(compare.getPredicate())
                             : op->getName().stripDialect();
    if (!findOperator(name))
      return refuse(op);
    bool isSigned = compare ? name.starts_with("s")
                            : name.ends_with("si") || name == "muli";
    unsigned scalar =
        make(name, {read(a, isSigned), read(op->getOperand(1), isSigned)});
    return define(
        result, scalar,
        !isa<arith::CmpIOp, arith::AndIOp, arith::OrIOp, arith::XOrIOp>(op));
  }

  LogicalResult translate(arith::ConstantOp op) {
    auto integer = dyn_cast<IntegerAttr>(op.getValue());
    if (!integer || getWidth(op) > 64)
      return success();
    return define(op, constant(integer.getValue().getZExtValue()));
  }

  LogicalResult translate(tensor::DimOp op) {
    auto argument = dyn_cast<BlockArgument>(op.getSource());
    Number axis = op.getConstantIndex();
    if (!argument || !axis || *axis < 0 ||
        *axis >= op.getSource().getType().getRank())
      return refuse(op);
    return define(op, getExtent(argument, *axis));
  }

  LogicalResult translate(cf::AssertOp op) {
    program.checks.push_back(
        {getPhase(), read(op.getArg()), op.getMsg().str(), op.getLoc()});
    return success();
  }

  LogicalResult translate(memref::LoadOp op) {
    if (op.getIndices().size() != 1 || !op.getType().isIntOrIndex() ||
        getWidth(op) > 64)
      return refuse(op);
    FailureOr<unsigned> buffer = getBuffer(op.getMemref());
    if (failed(buffer))
      return failure();
    unsigned scalar = make("read", getPhase());
    program.reads.push_back({*buffer, read(op.getIndices().front()),
                             getStorageBytes(op.getType()), op.getLoc()});
    return define(op, scalar, /*mayBeWider=*/true);
  }

  LogicalResult translate(gpu::AllocOp op) {
    MemRefType type = op.getType();
    if (type.getRank() != 1 || !type.getElementType().isInteger(8))
      return refuse(op);
    unsigned bytes = type.hasStaticShape() ? constant(type.getNumElements())
                                           : read(op.getDynamicSizes().front());
    unsigned buffer =
        addBuffer(op.getMemref(), {BufferKind::Temporary, bytes, op.getLoc()});
    if (auto failures = op->getAttrOfType<ArrayAttr>(kFailuresAttr)) {
      program.status = buffer;
      for (StringRef message : failures.getAsValueRange<StringAttr>())
        program.failures.push_back(message.str());
    }
    return success();
  }

  unsigned addBuffer(Value value, const LaunchProgram::Buffer &buffer) {
    program.buffers.push_back(buffer);
    return buffers[value] = program.buffers.size() - 1;
  }

  /// Returns the buffer that `value` is a view of.
  FailureOr<unsigned> getBuffer(Value value) {
    while (auto view = value.getDefiningOp<UnrealizedConversionCastOp>())
      value = view.getOperand(0);
    if (auto found = buffers.find(value); found != buffers.end())
      return found->second;
    if (auto argument = dyn_cast<BlockArgument>(value)) {
      unsigned position = argument.getArgNumber();
      const TensorSpec &spec = program.signature.arguments[position];
      unsigned bytes = constant(getByteWidth(spec.dtype));
      for (size_t axis = 0; axis < spec.shape.size(); ++axis)
        bytes = make("muli", {bytes, getExtent(argument, axis)});
      return addBuffer(value,
                       {BufferKind::Argument, bytes, value.getLoc(), position});
    }
    std::optional<ConstantData> data = ConstantData::get(value);
    if (!data)
      return emitError(value.getLoc())
             << "expected a constant with all its data; was the model printed "
                "with its weights elided?";
    ShapedType type = data->getType();
    int64_t bytes =
        type.getNumElements() * getStorageBytes(type.getElementType());
    return addBuffer(value, {BufferKind::Constant, constant(bytes),
                             value.getLoc(), 0, data->getBytes()});
  }

  unsigned getKernel(gpu::GPUFuncOp function, unsigned threads) {
    auto [entry, isNew] = kernels.try_emplace(function, program.kernels.size());
    if (!isNew)
      return entry->second;
    LaunchProgram::Kernel &kernel = program.kernels.emplace_back();
    kernel.name = function.getName().str();
    kernel.threads = threads;
    if (auto bits =
            function->getParentOp()->getAttrOfType<IntegerAttr>(kIndexBitsAttr))
      kernel.indexBits = bits.getInt();
    for (auto [i, type] : llvm::enumerate(function.getArgumentTypes())) {
      if (isa<MemRefType>(type))
        kernel.written.push_back(!!function.getArgAttr(i, kWrittenAttr));
      else
        ++kernel.numScalars;
    }
    return entry->second;
  }

  LogicalResult translate(gpu::LaunchFuncOp op) {
    auto function =
        symbols.lookupNearestSymbolFrom<gpu::GPUFuncOp>(op, op.getKernel());
    APInt threads;
    if (!function || !matchPattern(op.getBlockSizeX(), m_ConstantInt(&threads)))
      return refuse(op);
    LaunchProgram::Launch launch = {getPhase(),
                                    getKernel(function, threads.getZExtValue()),
                                    read(op.getGridSizeX()),
                                    {},
                                    {},
                                    op.getLoc()};
    for (Value operand : op.getKernelOperands()) {
      if (operand.getType().isIndex()) {
        launch.scalars.push_back(read(operand));
        continue;
      }
      if (!isa<MemRefType>(operand.getType()) || !launch.scalars.empty())
        return op.emitOpError("must pass buffers, and then indices");
      FailureOr<unsigned> buffer = getBuffer(operand);
      if (failed(buffer))
        return failure();
      launch.buffers.push_back(*buffer);
    }
    program.launches.push_back(std::move(launch));
    return success();
  }

  LogicalResult translate(func::ReturnOp op) {
    for (auto [value, spec] :
         llvm::zip_equal(op.getOperands(), program.signature.results)) {
      FailureOr<unsigned> buffer = getBuffer(value);
      if (failed(buffer))
        return failure();
      SmallVector<unsigned> shape;
      auto view = value.getDefiningOp<UnrealizedConversionCastOp>();
      unsigned next = 1;
      for (auto [axis, extent] : llvm::enumerate(spec.shape)) {
        if (extent >= 0)
          shape.push_back(constant(extent));
        else if (auto argument = dyn_cast<BlockArgument>(value))
          shape.push_back(getExtent(argument, axis));
        else if (view && next < view.getNumOperands())
          shape.push_back(read(view.getOperand(next++)));
        else
          return op.emitOpError("returns a tensor of unknown shape");
      }
      program.results.push_back({*buffer, shape});
    }
    return success();
  }

  void markLastUses() {
    std::vector<bool> needed(program.buffers.size());
    for (const LaunchProgram::Result &result : program.results)
      needed[result.buffer] = true;
    for (const LaunchProgram::Read &read : program.reads)
      needed[read.buffer] = true;
    if (program.status)
      needed[*program.status] = true;
    for (LaunchProgram::Launch &launch : llvm::reverse(program.launches))
      for (unsigned buffer : launch.buffers) {
        if (!needed[buffer] &&
            program.buffers[buffer].kind == BufferKind::Temporary)
          launch.released.push_back(buffer);
        needed[buffer] = true;
      }
  }

  LaunchProgram &program;
  SymbolTableCollection symbols;
  std::map<std::pair<std::string, std::vector<int64_t>>, unsigned> known;
  DenseMap<Value, unsigned> scalars;
  DenseMap<Value, unsigned> buffers;
  DenseMap<Operation *, unsigned> kernels;
};
} // namespace

FailureOr<LaunchProgram> qopt::buildLaunchProgram(func::FuncOp host) {
  FailureOr<Signature> signature = getSignature(host);
  if (failed(signature))
    return failure();
  if (!host.getBody().hasOneBlock())
    return host.emitOpError("must have one block to run on a GPU");
  LaunchProgram program;
  program.signature = std::move(*signature);
  if (failed(ProgramBuilder(program).build(host)))
    return failure();
  return program;
}

//===- Executor.cpp - Runs a launch program on a device -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Execution/GPU/Executor.h"

#include "Support/Errors.h"
#include "llvm/ADT/SmallVectorExtras.h"

#include <cstring>
#include <mutex>
#include <utility>

using namespace mlir;
using namespace mlir::qopt;
using llvm::Error;
using BufferKind = LaunchProgram::Buffer::Kind;

static uint64_t pad(uint64_t bytes) {
  return llvm::alignTo(std::max<uint64_t>(bytes, 1), LaunchProgram::kAlignment);
}

static MutableArrayRef<char> getBytes(const Tensor &tensor) {
  return {tensor.getData(), tensor.getNumBytes()};
}

/// Kernels leave the spare bits of a narrow element clear, and a constant or an
/// argument that is returned may hold anything there.
static void extendNarrowElements(const Tensor &result, const TensorSpec &spec) {
  if (spec.bitWidth >= 8)
    return;
  uint8_t mask = (1 << spec.bitWidth) - 1;
  uint8_t sign = isSignedInteger(spec.dtype) ? 1 << (spec.bitWidth - 1) : 0;
  for (uint8_t &code : result.getValues<uint8_t>())
    code = ((code & mask) ^ sign) - sign;
}

namespace {
/// Lets buffers whose lives do not overlap share an allocation, a slot.
struct Slots {
  /// Takes the smallest idle slot that is large enough, or else enlarges the
  /// largest.
  unsigned take(uint64_t bytes) {
    auto usable = llvm::filter_to_vector(idle, [&](unsigned slot) {
      return slot >= numFixed || sizes[slot] >= bytes;
    });
    if (usable.empty())
      return add(bytes);
    unsigned slot = *llvm::min_element(usable, [&](unsigned a, unsigned b) {
      return std::min(sizes[a], sizes[b]) >= bytes ? sizes[a] < sizes[b]
                                                   : sizes[a] > sizes[b];
    });
    llvm::erase(idle, slot);
    sizes[slot] = std::max(sizes[slot], bytes);
    return slot;
  }

  unsigned add(uint64_t bytes) {
    sizes.push_back(bytes);
    return sizes.size() - 1;
  }

  SmallVector<uint64_t> sizes;
  SmallVector<unsigned> idle;
  /// The first slots, which earlier phases have used, cannot grow.
  size_t numFixed = 0;
};

/// The state of one call.
struct Call {
  SmallVector<Tensor> inputs;
  SmallVector<Tensor> results;
  SmallVector<ArrayRef<int64_t>> shapes;
  SmallVector<int64_t> numbersRead;
  std::vector<char> bytesRead;
  int32_t status = 0;
  Slots plan;
  std::vector<std::optional<unsigned>> slotOf;

  unsigned getPhase() const { return numbersRead.size(); }
  MutableArrayRef<char> getStatusBytes() {
    return {reinterpret_cast<char *>(&status), sizeof(status)};
  }
};

class Executor : public Executable {
public:
  Executor(LaunchProgram program, std::unique_ptr<Device> device,
           Location location)
      : program(std::move(program)), device(std::move(device)),
        info(this->device->getInfo()), location(location),
        buffers(this->program.buffers.size()) {}

  LogicalResult load() {
    for (const LaunchProgram::Kernel &kernel : program.kernels)
      if (kernel.threads > info.maxThreads)
        return emitError(location)
               << "kernel '" << kernel.name << "' has blocks of "
               << kernel.threads << " threads, but '" << info.name
               << "' allows " << info.maxThreads;
    if (failed(report(device->load(program), location)))
      return failure();
    for (auto [buffer, placed] : llvm::zip_equal(program.buffers, buffers))
      if (buffer.kind == BufferKind::Constant &&
          failed(loadConstant(buffer, placed)))
        return failure();
    return report(device->finish(), location);
  }

  const Signature &getSignature() const override { return program.signature; }

  FailureOr<SmallVector<Tensor>> run(ArrayRef<Tensor> given) override {
    ArrayRef<TensorSpec> specs = program.signature.arguments;
    if (given.size() != specs.size())
      return emitError(location) << "expected " << specs.size()
                                 << " input(s), but got " << given.size();
    Call call;
    call.inputs.resize(given.size());
    call.slotOf.resize(buffers.size());
    for (auto [i, input] : llvm::enumerate(call.inputs)) {
      if (Error error = convertTensor(given[i], specs[i]).moveInto(input))
        return report(withContext("input " + Twine(i), std::move(error)),
                      location);
      call.shapes.push_back(input.getShape());
    }

    std::scoped_lock lock(mutex);
    if (failed(execute(call))) {
      llvm::consumeError(device->finish());
      return failure();
    }
    for (auto [result, spec] :
         llvm::zip_equal(call.results, program.signature.results))
      extendNarrowElements(result, spec);
    return std::move(call.results);
  }

  FailureOr<MemoryUse> measureMemory(ArrayRef<Tensor> inputs,
                                     Location) override {
    for (DeviceBuffer slot : std::exchange(slots, {}))
      if (slot.bytes != 0)
        device->release(slot);
    if (failed(run(inputs)))
      return failure();
    MemoryUse use;
    for (const LaunchProgram::Module &module : program.modules)
      use.code += static_cast<int64_t>(module.code.size());
    for (DeviceBuffer slot : slots)
      use.buffers += static_cast<int64_t>(slot.bytes);
    for (auto [buffer, placed] : llvm::zip_equal(program.buffers, buffers)) {
      if (buffer.kind == BufferKind::Constant)
        use.weights += static_cast<int64_t>(placed.bytes);
      else if (buffer.kind == BufferKind::Argument)
        use.buffers -= static_cast<int64_t>(placed.bytes);
    }
    return use;
  }

private:
  static InFlightDiagnostic fail(Location loc) {
    return emitError(loc) << "the model failed: ";
  }

  int64_t get(unsigned scalar) const { return scalars[scalar].value_or(0); }

  LogicalResult verifySize(uint64_t bytes, Location loc) const {
    if (pad(bytes) <= info.maxBufferBytes)
      return success();
    return emitError(loc) << "a tensor needs " << bytes << " bytes, but '"
                          << info.name << "' allows " << info.maxBufferBytes
                          << " in a buffer";
  }

  FailureOr<DeviceBuffer> allocate(uint64_t bytes, Location loc) {
    llvm::Expected<DeviceBuffer> buffer = device->allocate(bytes);
    if (buffer)
      return *buffer;
    return emitError(loc) << "cannot allocate " << bytes << " bytes on '"
                          << info.name << "', which has " << info.memoryBytes
                          << " in all: " << llvm::toString(buffer.takeError());
  }

  LogicalResult loadConstant(const LaunchProgram::Buffer &buffer,
                             DeviceBuffer &placed) {
    size_t bytes = program.scalars[buffer.bytes].operands.front();
    if (failed(verifySize(bytes, buffer.location)))
      return failure();
    FailureOr<DeviceBuffer> allocated = allocate(pad(bytes), buffer.location);
    if (failed(allocated))
      return failure();
    placed = *allocated;
    ArrayRef<char> data = buffer.data.take_front(bytes);
    std::vector<char> repeated;
    if (data.size() < bytes) {
      repeated.resize(bytes);
      for (size_t at = 0; at < bytes; at += data.size())
        llvm::copy(data, &repeated[at]);
      data = repeated;
    }
    return report(device->upload(data, placed), buffer.location);
  }

  LogicalResult verifyDefined(ArrayRef<unsigned> used, Location loc) const {
    if (llvm::all_of(used, [&](unsigned i) { return scalars[i].has_value(); }))
      return success();
    return fail(loc) << "a size overflows or divides by zero";
  }

  auto getLaunches(const Call &call) const {
    return llvm::make_filter_range(
        program.launches,
        [phase = call.getPhase()](const LaunchProgram::Launch &launch) {
          return launch.phase == phase;
        });
  }

  bool isLastPhase(const Call &call) const {
    return call.getPhase() == program.reads.size();
  }

  /// Leaves work pending only if it fails.
  LogicalResult execute(Call &call) {
    while (true) {
      // All that is wrong with a phase is found before the device starts it.
      scalars = program.evaluate(call.shapes, call.numbersRead);
      if (failed(runChecks(call)) || failed(planBuffers(call)) ||
          failed(verifyLaunches(call)) || failed(allocateSlots(call)) ||
          (call.getPhase() == 0 && failed(uploadInputs(call))) ||
          failed(launchKernels(call)))
        return failure();
      if (isLastPhase(call))
        return downloadResults(call);
      if (failed(readNumber(call)))
        return failure();
    }
  }

  LogicalResult runChecks(const Call &call) const {
    for (const LaunchProgram::Check &check : program.checks) {
      if (check.phase != call.getPhase())
        continue;
      if (failed(verifyDefined(check.condition, check.location)))
        return failure();
      if (get(check.condition) == 0)
        return fail(check.location) << check.message;
    }
    return success();
  }

  LogicalResult verifyLaunches(const Call &call) const {
    for (const LaunchProgram::Launch &launch : getLaunches(call)) {
      if (failed(verifyDefined(launch.blocks, launch.location)) ||
          failed(verifyDefined(launch.scalars, launch.location)))
        return failure();
      const LaunchProgram::Kernel &kernel = program.kernels[launch.kernel];
      for (unsigned scalar : launch.scalars)
        if (!llvm::isIntN(kernel.indexBits, get(scalar)))
          return emitError(launch.location)
                 << "kernel '" << kernel.name << "' has indices of "
                 << kernel.indexBits << " bits on '" << info.name
                 << "', but one is " << get(scalar);
    }
    return success();
  }

  /// Gives a slot to each of `needed` that has none.
  LogicalResult place(Call &call, ArrayRef<unsigned> needed) {
    for (unsigned i : needed) {
      const LaunchProgram::Buffer &buffer = program.buffers[i];
      if (call.slotOf[i] || buffer.kind == BufferKind::Constant)
        continue;
      if (failed(verifyDefined(buffer.bytes, buffer.location)))
        return failure();
      if (get(buffer.bytes) < 0)
        return fail(buffer.location) << "a tensor has a negative size";
      if (failed(verifySize(get(buffer.bytes), buffer.location)))
        return failure();
      buffers[i].bytes = pad(get(buffer.bytes));
      call.slotOf[i] = call.plan.take(buffers[i].bytes);
    }
    return success();
  }

  LogicalResult planBuffers(Call &call) {
    for (auto [i, buffer] : llvm::enumerate(program.buffers))
      if ((buffer.kind == BufferKind::Argument || program.status == i) &&
          failed(place(call, i)))
        return failure();
    for (const LaunchProgram::Launch &launch : getLaunches(call)) {
      if (failed(place(call, launch.buffers)))
        return failure();
      for (unsigned buffer : launch.released)
        call.plan.idle.push_back(*call.slotOf[buffer]);
    }
    if (!isLastPhase(call))
      return place(call, program.reads[call.getPhase()].buffer);
    for (const LaunchProgram::Result &result : program.results)
      if (failed(place(call, result.buffer)))
        return failure();
    return success();
  }

  /// Keeps the slots of earlier calls that are large enough.
  LogicalResult allocateSlots(Call &call) {
    ArrayRef<uint64_t> sizes = call.plan.sizes;
    slots.resize(std::max(slots.size(), sizes.size()));
    for (auto [slot, bytes] : llvm::zip(slots, sizes))
      if (slot.bytes != 0 && slot.bytes < bytes)
        device->release(std::exchange(slot, {}));
    for (auto [slot, bytes] : llvm::zip(slots, sizes)) {
      if (slot.bytes != 0)
        continue;
      FailureOr<DeviceBuffer> allocated = allocate(bytes, location);
      if (failed(allocated))
        return failure();
      slot = *allocated;
    }
    call.plan.numFixed = sizes.size();
    for (auto [buffer, slot] : llvm::zip_equal(buffers, call.slotOf))
      if (slot)
        buffer.handle = slots[*slot].handle;
    return success();
  }

  LogicalResult uploadInputs(Call &call) {
    for (auto [i, buffer] : llvm::enumerate(program.buffers)) {
      ArrayRef<char> data;
      if (buffer.kind == BufferKind::Argument)
        data = getBytes(call.inputs[buffer.argument]);
      else if (program.status == i)
        data = call.getStatusBytes();
      if (failed(report(device->upload(data, buffers[i]), location)))
        return failure();
    }
    return success();
  }

  LogicalResult launchKernels(const Call &call) {
    for (const LaunchProgram::Launch &launch : getLaunches(call)) {
      if (get(launch.blocks) <= 0)
        continue;
      SmallVector<DeviceBuffer> operands;
      SmallVector<int64_t> numbers;
      for (unsigned buffer : launch.buffers)
        operands.push_back(buffers[buffer]);
      for (unsigned scalar : launch.scalars)
        numbers.push_back(get(scalar));
      unsigned blocks = std::min<uint64_t>(get(launch.blocks), info.maxBlocks);
      if (Error error =
              device->launch(launch.kernel, blocks, operands, numbers))
        return emitError(launch.location)
               << "kernel '" << program.kernels[launch.kernel].name
               << "': " << llvm::toString(std::move(error));
    }
    return success();
  }

  /// Waits for the device, and reports a check that has failed in a kernel.
  LogicalResult finishPhase(Call &call) {
    if ((program.status &&
         failed(report(
             device->download(buffers[*program.status], call.getStatusBytes()),
             location))) ||
        failed(report(device->finish(), location)))
      return failure();
    if (call.status == 0)
      return success();
    size_t position = static_cast<size_t>(call.status) - 1;
    return fail(location) << (position < program.failures.size()
                                  ? program.failures[position]
                                  : "a kernel reported an unknown failure");
  }

  LogicalResult readNumber(Call &call) {
    const LaunchProgram::Read &read = program.reads[call.getPhase()];
    if (failed(verifyDefined(read.index, read.location)))
      return failure();
    int64_t index = get(read.index);
    if (index < 0 ||
        index >= get(program.buffers[read.buffer].bytes) / read.bytes)
      return fail(read.location) << "an index is out of bounds";
    call.bytesRead.resize((index + 1) * read.bytes);
    if (failed(report(device->download(buffers[read.buffer], call.bytesRead),
                      location)) ||
        failed(finishPhase(call)))
      return failure();
    std::memcpy(&call.numbersRead.emplace_back(0),
                &call.bytesRead[index * read.bytes], read.bytes);
    return success();
  }

  LogicalResult downloadResults(Call &call) {
    SmallVector<Tensor> &results = call.results;
    for (auto [result, spec] :
         llvm::zip_equal(program.results, program.signature.results)) {
      if (failed(verifyDefined(result.shape, location)))
        return failure();
      SmallVector<int64_t> shape;
      for (unsigned extent : result.shape)
        shape.push_back(get(extent));
      if (llvm::any_of(shape, [](int64_t extent) { return extent < 0; }))
        return fail(location) << "a result has a negative extent";
      if (failed(report(Tensor::tryAllocate(spec.dtype, shape)
                            .moveInto(results.emplace_back()),
                        location)))
        return failure();
      if (results.back().getNumBytes() > buffers[result.buffer].bytes)
        return fail(location) << "a result of shape " << formatShape(shape)
                              << " has more elements than were computed";
      if (failed(report(device->download(buffers[result.buffer],
                                         getBytes(results.back())),
                        location)))
        return failure();
    }
    return finishPhase(call);
  }

  const LaunchProgram program;
  const std::unique_ptr<Device> device;
  const DeviceInfo &info;
  const Location location;

  std::mutex mutex;
  /// Where each of the program's buffers is, and its scalars, in this call.
  std::vector<DeviceBuffer> buffers;
  std::vector<std::optional<int64_t>> scalars;
  SmallVector<DeviceBuffer> slots;
};
} // namespace

FailureOr<std::unique_ptr<Executable>>
qopt::createExecutor(LaunchProgram program, std::unique_ptr<Device> device,
                     Location location) {
  auto executor = std::make_unique<Executor>(std::move(program),
                                             std::move(device), location);
  if (failed(executor->load()))
    return failure();
  return std::unique_ptr<Executable>(std::move(executor));
}

//===- CUDADevice.cpp - Launching PTX through the driver ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Execution/GPU/Device.h"
#include "Support/Errors.h"
#include "llvm/Support/DynamicLibrary.h"

using namespace mlir;
using namespace mlir::qopt;
using llvm::Error;

namespace {
// The part of the driver API that we use, declared here so that building needs
// no CUDA. A test compiles a stand-in for the driver against the real cuda.h.
using Status = int;
using Handle = void *;
using Address = unsigned long long;

enum : Status { Success = 0, NoDevice = 100 };
enum Attribute : int {
  MaxThreadsPerBlock = 1,
  MaxGridX = 5,
  WarpSize = 10,
  CapabilityMajor = 75,
  CapabilityMinor = 76,
};
enum JITOption : int { ErrorLog = 5, ErrorLogBytes = 6 };

template <typename... Parameters>
struct Function {
  /// The symbol, with the suffix that cuda.h's macros add.
  const char *name;
  Status (*call)(Parameters...) = nullptr;
};

struct Driver {
  Function<Status, const char **> getErrorName{"cuGetErrorName"};
  Function<Status, const char **> getErrorString{"cuGetErrorString"};
  Function<unsigned> init{"cuInit"};
  Function<int *> getCount{"cuDeviceGetCount"};
  Function<int *, int> getDevice{"cuDeviceGet"};
  Function<char *, int, int> getName{"cuDeviceGetName"};
  Function<int *, Attribute, int> getAttribute{"cuDeviceGetAttribute"};
  Function<size_t *, int> getMemory{"cuDeviceTotalMem_v2"};
  Function<Handle *, int> retainContext{"cuDevicePrimaryCtxRetain"};
  Function<int> releaseContext{"cuDevicePrimaryCtxRelease_v2"};
  Function<Handle> pushContext{"cuCtxPushCurrent_v2"};
  Function<Handle *> popContext{"cuCtxPopCurrent_v2"};
  Function<Handle> synchronize{"cuStreamSynchronize"};
  Function<Handle *, const void *, unsigned, JITOption *, void **> loadModule{
      "cuModuleLoadDataEx"};
  Function<Handle> unloadModule{"cuModuleUnload"};
  Function<Handle *, Handle, const char *> getFunction{"cuModuleGetFunction"};
  Function<Address *, size_t> allocate{"cuMemAlloc_v2"};
  Function<Address> free{"cuMemFree_v2"};
  Function<Address, const void *, size_t> upload{"cuMemcpyHtoD_v2"};
  Function<void *, Address, size_t> download{"cuMemcpyDtoH_v2"};
  Function<Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
           unsigned, Handle, void **, void **>
      launch{"cuLaunchKernel"};

  /// Loads the library for good, and initializes it. Returns the number of
  /// devices, which is positive.
  llvm::Expected<int> open();
  llvm::Expected<DeviceInfo> describe(int device) const;

  Error check(StringRef function, Status status) const {
    if (status == Success)
      return Error::success();
    const char *name = nullptr, *text = nullptr;
    if (getErrorName.call(status, &name) != Success ||
        getErrorString.call(status, &text) != Success)
      return makeError("{0} failed with CUDA error {1}", function, status);
    return makeError("{0} failed with {1} ({2})", function, name, text);
  }

  template <typename F, typename... Arguments>
  Error operator()(const F &function, Arguments... arguments) const {
    return check(function.name, function.call(arguments...));
  }
};
} // namespace

llvm::Expected<int> Driver::open() {
  std::string message;
  auto library =
      llvm::sys::DynamicLibrary::getLibrary("libcuda.so.1", &message);
  if (!library.isValid())
    return makeError("no CUDA driver is installed: {0}", message);
  const char *missing = nullptr;
  auto bind = [&](auto &...functions) {
    ((functions.call = reinterpret_cast<decltype(functions.call)>(
          library.getAddressOfSymbol(functions.name)),
      missing = functions.call ? missing : functions.name),
     ...);
  };
  bind(getErrorName, getErrorString, init, getCount, getDevice, getName,
       getAttribute, getMemory, retainContext, releaseContext, pushContext,
       popContext, synchronize, loadModule, unloadModule, getFunction, allocate,
       free, upload, download, launch);
  if (missing)
    return makeError("the CUDA driver is too old: it lacks {0}", missing);

  int count = 0;
  if (Status status = init.call(0); status != NoDevice) {
    if (Error error = check(init.name, status))
      return withContext("cannot start the CUDA driver", std::move(error));
    if (Error error = (*this)(getCount, &count))
      return error;
  }
  if (count == 0)
    return makeError("the CUDA driver finds no device");
  return count;
}

llvm::Expected<DeviceInfo> Driver::describe(int device) const {
  char name[256] = {};
  size_t memory = 0;
  if (Error error = (*this)(getName, name, int{sizeof(name) - 1}, device))
    return error;
  if (Error error = (*this)(getMemory, &memory, device))
    return error;
  int threads, blocks, warp, major, minor;
  for (auto [attribute, value] : {std::pair(MaxThreadsPerBlock, &threads),
                                  {MaxGridX, &blocks},
                                  {WarpSize, &warp},
                                  {CapabilityMajor, &major},
                                  {CapabilityMinor, &minor}})
    if (Error error = (*this)(getAttribute, value, attribute, device))
      return error;
  DeviceInfo info;
  info.name = name;
  // The driver compiles PTX for any later architecture.
  info.target = major >= 9   ? "sm_90"
                : major == 8 ? "sm_80"
                             : llvm::formatv("sm_{0}{1}", major, minor).str();
  info.memoryBytes = info.maxBufferBytes = memory;
  info.maxBlocks = blocks;
  info.maxThreads = threads;
  info.subgroupSize = warp;
  return info;
}

namespace {
/// Works in the device's primary context, on the default stream, and leaves
/// the calling thread's own context current.
class CUDADevice : public Device {
public:
  ~CUDADevice() override {
    if (!context)
      return;
    llvm::consumeError(inContext([&] {
      driver.synchronize.call(nullptr);
      for (Address address : allocations)
        driver.free.call(address);
      for (Handle module : modules)
        driver.unloadModule.call(module);
      return Error::success();
    }));
    driver.releaseContext.call(device);
  }

  Error open() {
    if (Error error = driver.open().takeError())
      return error;
    if (Error error = driver(driver.getDevice, &device, 0))
      return error;
    if (Error error = driver.describe(device).moveInto(info))
      return error;
    if (info.target != "sm_80" && info.target != "sm_90")
      return makeError("expected a CUDA device of sm_80 or later, but '{0}' is "
                       "{1}",
                       info.name, info.target);
    Handle retained = nullptr;
    if (Error error = driver(driver.retainContext, &retained, device))
      return error;
    context = retained;
    return Error::success();
  }

  const DeviceInfo &getInfo() const override { return info; }

  Error load(const LaunchProgram &program) override {
    return inContext([&]() -> Error {
      for (const LaunchProgram::Module &module : program.modules)
        if (Error error = loadModule(module.code))
          return error;
      for (const LaunchProgram::Kernel &kernel : program.kernels) {
        Handle function = nullptr;
        if (Error error = driver(driver.getFunction, &function,
                                 modules[kernel.module], kernel.name.c_str()))
          return withContext("kernel '" + kernel.name + "'", std::move(error));
        kernels.push_back({function, kernel.threads, kernel.indexBits});
      }
      return Error::success();
    });
  }

  llvm::Expected<DeviceBuffer> allocate(uint64_t bytes) override {
    Address address = 0;
    if (Error error = call(driver.allocate, &address, bytes))
      return error;
    allocations.insert(address);
    return DeviceBuffer{address, bytes};
  }

  void release(DeviceBuffer buffer) override {
    allocations.erase(buffer.handle);
    llvm::consumeError(call(driver.free, buffer.handle));
  }

  Error upload(ArrayRef<char> data, DeviceBuffer buffer) override {
    return data.empty()
               ? Error::success()
               : call(driver.upload, buffer.handle, data.data(), data.size());
  }

  Error launch(unsigned index, unsigned blocks, ArrayRef<DeviceBuffer> buffers,
               ArrayRef<int64_t> scalars) override {
    const Kernel &kernel = kernels[index];
    // The driver reads each parameter through a pointer, at the PTX's width.
    SmallVector<Address> addresses;
    SmallVector<int64_t> wide(scalars);
    SmallVector<int32_t> narrow(scalars.begin(), scalars.end());
    SmallVector<void *> parameters;
    for (DeviceBuffer buffer : buffers)
      addresses.push_back(buffer.handle);
    for (Address &address : addresses)
      parameters.push_back(&address);
    for (size_t i = 0; i < scalars.size(); ++i)
      parameters.push_back(
          kernel.indexBits == 64 ? static_cast<void *>(&wide[i]) : &narrow[i]);
    return call(driver.launch, kernel.function, blocks, 1, 1, kernel.threads, 1,
                1, /*sharedMemBytes=*/0, /*hStream=*/nullptr, parameters.data(),
                /*extra=*/nullptr);
  }

  Error download(DeviceBuffer buffer, MutableArrayRef<char> data) override {
    return data.empty()
               ? Error::success()
               : call(driver.download, data.data(), buffer.handle, data.size());
  }

  Error finish() override { return call(driver.synchronize, nullptr); }

private:
  struct Kernel {
    Handle function;
    unsigned threads;
    unsigned indexBits;
  };

  Error inContext(function_ref<Error()> work) const {
    if (Error error = driver(driver.pushContext, context))
      return error;
    Error error = work();
    Handle popped = nullptr;
    driver.popContext.call(&popped);
    return error;
  }

  template <typename F, typename... Arguments>
  Error call(const F &function, Arguments... arguments) const {
    return inContext([&] { return driver(function, arguments...); });
  }

  Error loadModule(const std::string &ptx) {
    char log[4096] = {};
    JITOption options[] = {ErrorLog, ErrorLogBytes};
    // An integer option is passed in place of the pointer.
    void *values[] = {log, reinterpret_cast<void *>(sizeof(log) - 1)};
    Handle module = nullptr;
    if (Error error =
            driver(driver.loadModule, &module, ptx.c_str(), 2, options, values))
      return makeError("{0}{1}{2}", llvm::toString(std::move(error)),
                       *log ? ": " : "", StringRef(log).trim());
    modules.push_back(module);
    return Error::success();
  }

  Driver driver;
  DeviceInfo info;
  int device = 0;
  Handle context = nullptr;
  std::vector<Handle> modules;
  std::vector<Kernel> kernels;
  DenseSet<Address> allocations;
};
} // namespace

llvm::Expected<std::unique_ptr<Device>> qopt::openCUDADevice() {
  auto device = std::make_unique<CUDADevice>();
  if (Error error = device->open())
    return error;
  return device;
}

llvm::Expected<std::vector<DeviceInfo>> qopt::listCUDADevices() {
  Driver driver;
  llvm::Expected<int> count = driver.open();
  if (!count)
    return count.takeError();
  std::vector<DeviceInfo> devices(*count);
  for (int i = 0; i < *count; ++i) {
    int device = 0;
    if (Error error = driver(driver.getDevice, &device, i))
      return error;
    if (Error error = driver.describe(device).moveInto(devices[i]))
      return error;
  }
  return devices;
}

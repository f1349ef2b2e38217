//===- GPU.cpp - Running models on a GPU ----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Execution/GPU.h"

#include "Execution/GPU/Executor.h"
#include "Support/Errors.h"
#include "Support/Text.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Transforms/Passes.h"
#include "qopt/Codegen/GPUBinary.h"
#include "qopt/Dialect/QOpt.h"
#include "qopt/Pipelines/GPUPipeline.h"
#include "qopt/Target/GPUTarget.h"
#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace mlir::qopt;

#ifdef QOPT_NO_VULKAN
static llvm::Error noVulkan() {
  return makeError("qopt was built without Vulkan's headers, which are in "
                   "Debian's libvulkan-dev");
}
llvm::Expected<std::unique_ptr<Device>> qopt::openVulkanDevice() {
  return noVulkan();
}
llvm::Expected<std::vector<DeviceInfo>> qopt::listVulkanDevices() {
  return noVulkan();
}
#endif

FailureOr<LaunchProgram>
qopt::compileForGPU(func::FuncOp entry, StringRef targetName, bool oneModule) {
  GPUTarget target;
  if (failed(report(GPUTarget::parse(targetName).moveInto(target),
                    entry.getLoc())))
    return failure();
  auto module = entry->getParentOfType<ModuleOp>();
  StringAttr name = entry.getSymNameAttr();
  markUnsignedResults(module);
  for (auto function : module.getOps<func::FuncOp>())
    function.setPrivate();
  entry.setPublic();

  GPUPipelineOptions options;
  options.target = target.str();
  options.stopAfter = GPUStage::Outline;
  PassManager manager(module.getContext());
  manager.addPass(createSymbolDCEPass());
  buildGPUPipeline(manager, options);
  if (failed(manager.run(module)))
    return failure();

  SymbolTable symbols(module);
  FailureOr<LaunchProgram> program =
      buildLaunchProgram(symbols.lookup<func::FuncOp>(name));
  if (failed(program))
    return failure();
  program->target = target.str();
  std::vector<SmallVector<gpu::GPUModuleOp>> groups(oneModule ? 1 : 0);
  for (LaunchProgram::Kernel &kernel : program->kernels) {
    if (!oneModule)
      groups.emplace_back();
    kernel.module = groups.size() - 1;
    groups.back().push_back(symbols.lookup<gpu::GPUModuleOp>(kernel.name));
  }
  for (ArrayRef<gpu::GPUModuleOp> group : groups) {
    FailureOr<std::string> code = compileKernels(group, target);
    if (failed(code))
      return failure();
    program->modules.push_back({"", std::move(*code)});
  }
  return program;
}

/// Returns what to compile for when the user asks for `name` on `device`.
static llvm::Expected<GPUTarget> narrow(GPUTarget wanted, StringRef name,
                                        const DeviceInfo &device) {
  GPUTarget offered = llvm::cantFail(GPUTarget::parse(device.target));
  if (name == "cuda")
    return offered;
  if (StringRef(wanted.chip).compare_numeric(offered.chip) > 0)
    return makeError("cannot run code for {0} on '{1}'; use cuda or {2}", name,
                     device.name, device.target);
  wanted.hasFloat64 &= offered.hasFloat64;
  wanted.hasInt64 &= offered.hasInt64;
  wanted.hasSubgroups &= offered.hasSubgroups;
  wanted.demandsSubnormals |= wanted.isVulkan() && device.keepsSubnormals;
  if (int64_t loops = offered.maxLoopIterations;
      loops != 0 &&
      (wanted.maxLoopIterations == 0 || loops < wanted.maxLoopIterations))
    wanted.maxLoopIterations = loops;
  return wanted;
}

FailureOr<std::unique_ptr<Executable>> qopt::loadOnGPU(func::FuncOp entry,
                                                       StringRef name) {
  Location location = entry.getLoc();
  // A machine's lack of a device is no fault of the model.
  Location nowhere = UnknownLoc::get(entry.getContext());
  GPUTarget target;
  if (failed(report(GPUTarget::parse(name).moveInto(target), nowhere)))
    return failure();
  if (target.kind == GPUTarget::Kind::AMD)
    return emitError(nowhere) << "cannot run code for " << name
                              << "; use the target vulkan on an AMD GPU";
  std::unique_ptr<Device> device;
  if (failed(report((target.isVulkan() ? openVulkanDevice() : openCUDADevice())
                        .moveInto(device),
                    nowhere)) ||
      failed(report(narrow(target, name, device->getInfo()).moveInto(target),
                    nowhere)))
    return failure();
  FailureOr<LaunchProgram> program =
      compileForGPU(entry, target.str(), /*oneModule=*/!target.isVulkan());
  if (failed(program))
    return failure();
  return createExecutor(std::move(*program), std::move(device), location);
}

static void print(const DeviceInfo &device, llvm::json::OStream &json) {
  json.attribute("name", toUTF8(device.name));
  json.attribute("target", device.target);
  json.attribute("memory_bytes", device.memoryBytes);
  json.attribute("max_buffer_bytes", device.maxBufferBytes);
  json.attribute("max_blocks", device.maxBlocks);
  json.attribute("max_threads", device.maxThreads);
  json.attribute("subgroup_size", device.subgroupSize);
  json.attribute("keeps_subnormals", device.keepsSubnormals);
}

void qopt::printDevices(raw_ostream &os) {
  llvm::json::OStream json(os, /*IndentSize=*/2);
  auto printAPI = [&](StringRef api,
                      llvm::Expected<std::vector<DeviceInfo>> devices) {
    json.attributeObject(api, [&] {
      json.attributeArray("devices", [&] {
        if (devices)
          for (const DeviceInfo &device : *devices)
            json.object([&] { print(device, json); });
      });
      if (!devices)
        json.attribute("error", llvm::toString(devices.takeError()));
    });
  };
  json.object([&] {
    json.attribute("version", 1);
    printAPI("vulkan", listVulkanDevices());
    printAPI("cuda", listCUDADevices());
  });
  os << '\n';
}

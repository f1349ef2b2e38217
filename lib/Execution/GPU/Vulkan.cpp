//===- Vulkan.cpp - The Vulkan loader and its devices ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Execution/GPU/Vulkan.h"

#include "Support/Errors.h"
#include "mlir/Dialect/SPIRV/IR/SPIRVEnums.h"
#include "qopt/Target/GPUTarget.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/DynamicLibrary.h"

#include <cstdlib>

using namespace mlir;
using namespace mlir::qopt;
using llvm::Error;

//===----------------------------------------------------------------------===//
// The instance
//===----------------------------------------------------------------------===//

Error qopt::checkVulkan(StringRef function, VkResult result) {
  switch (result) {
  case VK_SUCCESS:
    return Error::success();
#define CASE(NAME)                                                             \
  case NAME:                                                                   \
    return makeError("{0} failed with " #NAME, function);
    CASE(VK_ERROR_OUT_OF_HOST_MEMORY)
    CASE(VK_ERROR_OUT_OF_DEVICE_MEMORY)
    CASE(VK_ERROR_INITIALIZATION_FAILED)
    CASE(VK_ERROR_DEVICE_LOST)
    CASE(VK_ERROR_MEMORY_MAP_FAILED)
    CASE(VK_ERROR_LAYER_NOT_PRESENT)
    CASE(VK_ERROR_FEATURE_NOT_PRESENT)
    CASE(VK_ERROR_TOO_MANY_OBJECTS)
#undef CASE
  default:
    return makeError("{0} failed with Vulkan error {1}", function,
                     static_cast<int>(result));
  }
}

static Error noDriver() {
  return makeError("no Vulkan driver is installed; Debian's "
                   "mesa-vulkan-drivers has one that runs on the CPU");
}

Error VulkanInstance::open() {
  std::string message;
  auto library =
      llvm::sys::DynamicLibrary::getLibrary("libvulkan.so.1", &message);
  if (!library.isValid())
    return makeError("no Vulkan loader is installed: {0}", message);
  auto lookup = reinterpret_cast<PFN_vkGetInstanceProcAddr>(
      library.getAddressOfSymbol("vkGetInstanceProcAddr"));
  if (!lookup || !lookup(nullptr, "vkEnumerateInstanceVersion"))
    return makeError("the Vulkan loader is too old: it lacks Vulkan 1.1");

  VkApplicationInfo application = {};
  application.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO;
  application.pEngineName = "qopt";
  application.apiVersion = VK_API_VERSION_1_3;
  VkInstanceCreateInfo create = {};
  create.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO;
  create.pApplicationInfo = &application;
  VkInstance created = VK_NULL_HANDLE;
  VkResult result = reinterpret_cast<PFN_vkCreateInstance>(
      lookup(nullptr, "vkCreateInstance"))(&create, nullptr, &created);
  if (result == VK_ERROR_INCOMPATIBLE_DRIVER)
    return noDriver();
  if (Error error = checkVulkan("vkCreateInstance", result))
    return error;
  instance = created;
  const char *missing = nullptr;
#define BIND(NAME)                                                             \
  vk##NAME = reinterpret_cast<PFN_vk##NAME>(lookup(instance, "vk" #NAME));     \
  missing = vk##NAME ? missing : "vk" #NAME;
  QOPT_VULKAN_FUNCTIONS(BIND)
#undef BIND
  return missing ? makeError("the Vulkan loader lacks {0}", missing)
                 : Error::success();
}

VulkanInstance::~VulkanInstance() {
  if (instance && vkDestroyInstance)
    vkDestroyInstance(instance, nullptr);
}

//===----------------------------------------------------------------------===//
// Finding devices
//===----------------------------------------------------------------------===//

/// Links the structures that a device of `version` knows, and returns the head.
static VkPhysicalDeviceFeatures2 chain(uint32_t version,
                                       VkPhysicalDeviceVulkan11Features &v11,
                                       VkPhysicalDeviceVulkan12Features &v12,
                                       VkPhysicalDeviceVulkan13Features &v13) {
  v11.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES;
  v12.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES;
  v13.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES;
  v11.pNext = &v12;
  v12.pNext = version >= VK_API_VERSION_1_3 ? &v13 : nullptr;
  return {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, &v11, {}};
}

static bool hasSubgroupOps(const VulkanAdapter &adapter,
                           VkSubgroupFeatureFlags ops) {
  const VkPhysicalDeviceVulkan11Properties &has = adapter.properties11;
  return (has.subgroupSupportedStages & VK_SHADER_STAGE_COMPUTE_BIT) &&
         (has.subgroupSupportedOperations & ops) == ops;
}

static DeviceInfo describe(const VulkanAdapter &adapter) {
  GPUTarget target;
  target.hasFloat64 = adapter.features.shaderFloat64;
  target.hasInt64 = adapter.features.shaderInt64;
  target.hasSubgroups = hasSubgroupOps(
      adapter, VK_SUBGROUP_FEATURE_BASIC_BIT | VK_SUBGROUP_FEATURE_SHUFFLE_BIT |
                   VK_SUBGROUP_FEATURE_ARITHMETIC_BIT);
  // llvmpipe guards against endless loops, and no limit tells of it.
  if (adapter.properties12.driverID == VK_DRIVER_ID_MESA_LLVMPIPE)
    target.maxLoopIterations = 65535;

  const VkPhysicalDeviceLimits &limits = adapter.properties.limits;
  DeviceInfo info;
  info.name = adapter.properties.deviceName;
  info.target = target.str();
  for (VkMemoryHeap heap :
       ArrayRef(adapter.memory.memoryHeaps, adapter.memory.memoryHeapCount))
    if (heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT)
      info.memoryBytes = std::max<uint64_t>(info.memoryBytes, heap.size);
  info.maxBufferBytes =
      std::min<uint64_t>(limits.maxStorageBufferRange,
                         adapter.properties11.maxMemoryAllocationSize);
  info.maxBlocks = limits.maxComputeWorkGroupCount[0];
  info.maxThreads = std::min(limits.maxComputeWorkGroupSize[0],
                             limits.maxComputeWorkGroupInvocations);
  info.subgroupSize = adapter.properties11.subgroupSize;
  info.keepsSubnormals = adapter.properties12.shaderDenormPreserveFloat32;
  return info;
}

static llvm::Expected<VulkanAdapter> query(const VulkanInstance &api,
                                           VkPhysicalDevice handle) {
  VulkanAdapter a;
  a.handle = handle;
  api.vkGetPhysicalDeviceProperties(handle, &a.properties);
  uint32_t version = a.properties.apiVersion;
  if (version < VK_API_VERSION_1_2)
    return makeError("'{0}' has Vulkan {1}.{2}, and 1.2 is needed",
                     StringRef(a.properties.deviceName),
                     VK_API_VERSION_MAJOR(version),
                     VK_API_VERSION_MINOR(version));

  uint32_t count = 0;
  api.vkGetPhysicalDeviceQueueFamilyProperties(handle, &count, nullptr);
  std::vector<VkQueueFamilyProperties> families(count);
  api.vkGetPhysicalDeviceQueueFamilyProperties(handle, &count, families.data());
  while (a.queueFamily < count &&
         !(families[a.queueFamily].queueFlags & VK_QUEUE_COMPUTE_BIT))
    ++a.queueFamily;
  if (a.queueFamily == count)
    return makeError("'{0}' has no compute queue",
                     StringRef(a.properties.deviceName));

  a.properties11.sType =
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES;
  a.properties12.sType =
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES;
  a.properties13.sType =
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES;
  a.properties11.pNext = &a.properties12;
  if (version >= VK_API_VERSION_1_3)
    a.properties12.pNext = &a.properties13;
  VkPhysicalDeviceProperties2 properties = {
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &a.properties11, {}};
  api.vkGetPhysicalDeviceProperties2(handle, &properties);
  VkPhysicalDeviceFeatures2 features =
      chain(version, a.features11, a.features12, a.features13);
  api.vkGetPhysicalDeviceFeatures2(handle, &features);
  a.features = features.features;
  api.vkGetPhysicalDeviceMemoryProperties(handle, &a.memory);
  a.info = describe(a);
  return a;
}

/// Returns one or more usable devices, the likeliest to be fast first.
static llvm::Expected<std::vector<VulkanAdapter>>
findAdapters(const VulkanInstance &api) {
  uint32_t count = 0;
  VkResult result =
      api.vkEnumeratePhysicalDevices(api.instance, &count, nullptr);
  std::vector<VkPhysicalDevice> handles(count);
  if (result == VK_SUCCESS && count > 0)
    result =
        api.vkEnumeratePhysicalDevices(api.instance, &count, handles.data());
  // This is what the loader returns when no driver finds its hardware.
  if (result == VK_ERROR_INITIALIZATION_FAILED)
    count = 0;
  else if (Error error = checkVulkan("vkEnumeratePhysicalDevices", result))
    return error;

  std::vector<VulkanAdapter> adapters;
  std::string reasons;
  for (VkPhysicalDevice handle : ArrayRef(handles).take_front(count)) {
    if (llvm::Expected<VulkanAdapter> adapter = query(api, handle))
      adapters.push_back(*adapter);
    else
      reasons += "; " + llvm::toString(adapter.takeError());
  }
  if (adapters.empty())
    return makeError("the Vulkan drivers find no usable device{0}", reasons);
  auto rank = [](const VulkanAdapter &adapter) {
    VkPhysicalDeviceType type = adapter.properties.deviceType;
    return type == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU ? 0
           : type == VK_PHYSICAL_DEVICE_TYPE_CPU        ? 2
                                                        : 1;
  };
  llvm::sort(adapters, [&](const VulkanAdapter &a, const VulkanAdapter &b) {
    return std::pair(rank(a), llvm::find(handles, a.handle)) <
           std::pair(rank(b), llvm::find(handles, b.handle));
  });
  return adapters;
}

llvm::Expected<VulkanAdapter> VulkanAdapter::choose(const VulkanInstance &api) {
  llvm::Expected<std::vector<VulkanAdapter>> adapters = findAdapters(api);
  if (!adapters)
    return adapters.takeError();
  StringRef wanted = std::getenv("QOPT_VULKAN_DEVICE");
  size_t position = 0;
  bool isPosition = !wanted.getAsInteger(10, position);
  SmallVector<std::string> names;
  for (auto [i, adapter] : llvm::enumerate(*adapters)) {
    if (isPosition ? i == position
                   : StringRef(adapter.info.name).contains_insensitive(wanted))
      return adapter;
    names.push_back(llvm::formatv("{0} is '{1}'", i, adapter.info.name));
  }
  return makeError("QOPT_VULKAN_DEVICE is '{0}', which is neither the position "
                   "nor part of the name of a device: {1}",
                   wanted, llvm::join(names, ", "));
}

llvm::Expected<std::vector<DeviceInfo>> qopt::listVulkanDevices() {
  VulkanInstance api;
  if (Error error = api.open())
    return error;
  llvm::Expected<std::vector<VulkanAdapter>> adapters = findAdapters(api);
  if (!adapters)
    return adapters.takeError();
  std::vector<DeviceInfo> devices;
  for (const VulkanAdapter &adapter : *adapters)
    devices.push_back(adapter.info);
  return devices;
}

//===----------------------------------------------------------------------===//
// Features
//===----------------------------------------------------------------------===//

llvm::Expected<VkDevice>
VulkanAdapter::createDevice(const VulkanInstance &api) const {
  VkPhysicalDeviceVulkan11Features v11 = {};
  VkPhysicalDeviceVulkan12Features v12 = {};
  VkPhysicalDeviceVulkan13Features v13 = {};
  VkPhysicalDeviceFeatures2 v10 = chain(properties.apiVersion, v11, v12, v13);
  v10.features.shaderFloat64 = features.shaderFloat64;
  v10.features.shaderInt16 = features.shaderInt16;
  v10.features.shaderInt64 = features.shaderInt64;
  v11.storageBuffer16BitAccess = features11.storageBuffer16BitAccess;
  v12.shaderFloat16 = features12.shaderFloat16;
  v12.shaderInt8 = features12.shaderInt8;
  v12.shaderSubgroupExtendedTypes = features12.shaderSubgroupExtendedTypes;
  v12.storageBuffer8BitAccess = features12.storageBuffer8BitAccess;
  v13.computeFullSubgroups = features13.computeFullSubgroups;

  float priority = 1;
  VkDeviceQueueCreateInfo queue = {};
  queue.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO;
  queue.queueFamilyIndex = queueFamily;
  queue.queueCount = 1;
  queue.pQueuePriorities = &priority;
  VkDeviceCreateInfo create = {};
  create.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO;
  create.pNext = &v10;
  create.queueCreateInfoCount = 1;
  create.pQueueCreateInfos = &queue;
  VkDevice device = VK_NULL_HANDLE;
  if (Error error =
          checkVulkan("vkCreateDevice",
                      api.vkCreateDevice(handle, &create, nullptr, &device)))
    return error;
  return device;
}

/// Returns what a capability needs, unless the device has it. The rules are
/// those of "Vulkan Environment for SPIR-V" in the specification.
static std::string findLack(const VulkanAdapter &a, spirv::Capability wanted) {
  using spirv::Capability;
  switch (wanted) {
#define FEATURE(CAPABILITY, OWNER, NAME)                                       \
  case Capability::CAPABILITY:                                                 \
    return a.OWNER.NAME ? "" : #NAME;
#define SUBGROUP(CAPABILITY, NAME)                                             \
  case Capability::CAPABILITY:                                                 \
    return hasSubgroupOps(a, NAME) ? "" : #NAME;
    FEATURE(Float16, features12, shaderFloat16)
    FEATURE(Float64, features, shaderFloat64)
    FEATURE(Int8, features12, shaderInt8)
    FEATURE(Int16, features, shaderInt16)
    FEATURE(Int64, features, shaderInt64)
    FEATURE(StorageBuffer8BitAccess, features12, storageBuffer8BitAccess)
    FEATURE(StorageBuffer16BitAccess, features11, storageBuffer16BitAccess)
    FEATURE(DenormPreserve, properties12, shaderDenormPreserveFloat32)
    FEATURE(RoundingModeRTE, properties12, shaderRoundingModeRTEFloat32)
    FEATURE(SignedZeroInfNanPreserve, properties12,
            shaderSignedZeroInfNanPreserveFloat32)
    SUBGROUP(GroupNonUniform, VK_SUBGROUP_FEATURE_BASIC_BIT)
    SUBGROUP(GroupNonUniformArithmetic, VK_SUBGROUP_FEATURE_ARITHMETIC_BIT)
    SUBGROUP(GroupNonUniformShuffle, VK_SUBGROUP_FEATURE_SHUFFLE_BIT)
#undef SUBGROUP
#undef FEATURE
  case Capability::Matrix:
  case Capability::Shader:
    return "";
  default:
    return "the capability " + stringifyCapability(wanted).str();
  }
}

llvm::Expected<bool>
VulkanAdapter::checkKernel(const LaunchProgram::Kernel &kernel,
                           ArrayRef<uint32_t> spirv) const {
  const VkPhysicalDeviceLimits &limits = properties.limits;
  size_t maxBuffers = std::min({limits.maxPerStageDescriptorStorageBuffers,
                                limits.maxDescriptorSetStorageBuffers,
                                limits.maxPerStageResources});
  if (kernel.written.size() > maxBuffers)
    return makeError("kernel '{0}' takes {1} buffers, but '{2}' allows {3}",
                     kernel.name, kernel.written.size(), info.name, maxBuffers);
  if (size_t bytes = kernel.numScalars * sizeof(int32_t);
      bytes > limits.maxPushConstantsSize)
    return makeError("kernel '{0}' takes {1} bytes of push constants, but "
                     "'{2}' allows {3}",
                     kernel.name, bytes, info.name,
                     limits.maxPushConstantsSize);

  // A module opens with five words, and then declares its capabilities.
  constexpr uint32_t declaration =
      2 << 16 | static_cast<uint32_t>(spirv::Opcode::OpCapability);
  bool usesSubgroups = false;
  for (size_t i = 5; i + 1 < spirv.size() && spirv[i] == declaration; i += 2) {
    auto capability = static_cast<spirv::Capability>(spirv[i + 1]);
    if (std::string lack = findLack(*this, capability); !lack.empty())
      return makeError("kernel '{0}' needs {1}, which '{2}' does not offer",
                       kernel.name, lack, info.name);
    usesSubgroups |=
        stringifyCapability(capability).starts_with("GroupNonUniform");
  }
  return usesSubgroups;
}

//===- VulkanDevice.cpp - Launching SPIR-V --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Execution/GPU/Vulkan.h"
#include "Support/Errors.h"
#include "llvm/ADT/ScopeExit.h"

#include <cstring>

using namespace mlir;
using namespace mlir::qopt;
using llvm::Error;

/// Calls a function of the API, and returns the error if it fails.
#define TRY_VULKAN(FUNCTION, ...)                                              \
  if (Error error = checkVulkan(#FUNCTION, api.FUNCTION(__VA_ARGS__)))         \
  return error

/// Transfers go through a host buffer of this size, in pieces if need be.
static constexpr uint64_t kStagingBytes = 16 << 20;
/// Work is submitted when it has this many launches. That bounds the pool of
/// descriptors, and the time for which a display's watchdog sees one job.
static constexpr uint32_t kLaunchesPerSubmit = 64;

namespace {
class VulkanDevice : public Device {
public:
  ~VulkanDevice() override {
    if (!device)
      return;
    api.vkDestroyCommandPool(device, commandPool, nullptr);
    api.vkDestroyDescriptorPool(device, descriptorPool, nullptr);
    for (const Kernel &kernel : kernels) {
      api.vkDestroyPipeline(device, kernel.pipeline, nullptr);
      api.vkDestroyPipelineLayout(device, kernel.layout, nullptr);
      api.vkDestroyDescriptorSetLayout(device, kernel.setLayout, nullptr);
    }
    destroy(staging);
    for (const auto &[handle, allocation] : allocations)
      destroy(allocation);
    api.vkDestroyDevice(device, nullptr);
  }

  Error open() {
    if (Error error = api.open())
      return error;
    if (Error error = VulkanAdapter::choose(api).moveInto(adapter))
      return error;
    if (Error error = adapter.createDevice(api).moveInto(device))
      return error;
    api.vkGetDeviceQueue(device, adapter.queueFamily, 0, &queue);

    VkCommandPoolCreateInfo pool = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                    nullptr, 0, adapter.queueFamily};
    TRY_VULKAN(vkCreateCommandPool, device, &pool, nullptr, &commandPool);
    VkCommandBufferAllocateInfo buffer = {
        VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, nullptr, commandPool,
        VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1};
    TRY_VULKAN(vkAllocateCommandBuffers, device, &buffer, &commands);

    if (Error error = create(kStagingBytes,
                             VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT |
                                 VK_MEMORY_PROPERTY_HOST_COHERENT_BIT,
                             VK_MEMORY_PROPERTY_HOST_CACHED_BIT)
                          .moveInto(staging))
      return error;
    void *address = nullptr;
    TRY_VULKAN(vkMapMemory, device, staging.memory, 0, VK_WHOLE_SIZE, 0,
               &address);
    mapped = static_cast<char *>(address);
    return Error::success();
  }

  const DeviceInfo &getInfo() const override { return adapter.info; }

  Error load(const LaunchProgram &program) override {
    uint32_t maxBuffers = 1;
    for (const LaunchProgram::Kernel &kernel : program.kernels) {
      if (Error error = load(kernel, program.modules[kernel.module].code))
        return error;
      maxBuffers = std::max<uint32_t>(maxBuffers, kernel.written.size());
    }
    VkDescriptorPoolSize size = {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                 kLaunchesPerSubmit * maxBuffers};
    VkDescriptorPoolCreateInfo pool = {};
    pool.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO;
    pool.maxSets = kLaunchesPerSubmit;
    pool.poolSizeCount = 1;
    pool.pPoolSizes = &size;
    TRY_VULKAN(vkCreateDescriptorPool, device, &pool, nullptr, &descriptorPool);
    return Error::success();
  }

  llvm::Expected<DeviceBuffer> allocate(uint64_t bytes) override {
    // One allocation is the staging buffer.
    uint32_t limit = adapter.properties.limits.maxMemoryAllocationCount;
    if (allocations.size() + 1 >= limit)
      return makeError("the device allows only {0} allocations", limit);
    llvm::Expected<Allocation> allocation =
        create(bytes, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, 0);
    if (!allocation)
      return allocation.takeError();
    allocations[++lastHandle] = *allocation;
    return DeviceBuffer{lastHandle, bytes};
  }

  void release(DeviceBuffer buffer) override {
    destroy(allocations.at(buffer.handle));
    allocations.erase(buffer.handle);
  }

  Error upload(ArrayRef<char> data, DeviceBuffer buffer) override {
    return transfer(data.size(), [&](uint64_t done, uint64_t size) {
      std::memcpy(mapped + staged, data.data() + done, size);
      VkBufferCopy region = {staged, done, size};
      api.vkCmdCopyBuffer(commands, staging.buffer, get(buffer), 1, &region);
    });
  }

  Error download(DeviceBuffer buffer, MutableArrayRef<char> data) override {
    return transfer(data.size(), [&](uint64_t done, uint64_t size) {
      VkBufferCopy region = {done, staged, size};
      api.vkCmdCopyBuffer(commands, get(buffer), staging.buffer, 1, &region);
      downloads.emplace_back(staged, data.slice(done, size));
    });
  }

  Error launch(unsigned index, unsigned blocks, ArrayRef<DeviceBuffer> buffers,
               ArrayRef<int64_t> scalars) override {
    if (launches == kLaunchesPerSubmit)
      if (Error error = finish())
        return error;
    if (Error error = beginCommand())
      return error;
    ++launches;
    const Kernel &kernel = kernels[index];
    VkDescriptorSetAllocateInfo request = {
        VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, nullptr, descriptorPool,
        1, &kernel.setLayout};
    VkDescriptorSet set = VK_NULL_HANDLE;
    TRY_VULKAN(vkAllocateDescriptorSets, device, &request, &set);
    for (auto [binding, buffer] : llvm::enumerate(buffers)) {
      VkDescriptorBufferInfo range = {get(buffer), 0, buffer.bytes};
      VkWriteDescriptorSet write = {};
      write.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET;
      write.dstSet = set;
      write.dstBinding = binding;
      write.descriptorCount = 1;
      write.descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
      write.pBufferInfo = &range;
      api.vkUpdateDescriptorSets(device, 1, &write, 0, nullptr);
    }
    api.vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE,
                          kernel.pipeline);
    api.vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE,
                                kernel.layout, 0, 1, &set, 0, nullptr);
    SmallVector<int32_t> words(scalars.begin(), scalars.end());
    if (!words.empty())
      api.vkCmdPushConstants(commands, kernel.layout,
                             VK_SHADER_STAGE_COMPUTE_BIT, 0,
                             words.size_in_bytes(), words.data());
    api.vkCmdDispatch(commands, blocks, 1, 1);
    return Error::success();
  }

  Error finish() override {
    if (!isRecording)
      return Error::success();
    llvm::scope_exit reset([&] {
      api.vkResetCommandPool(device, commandPool, 0);
      if (launches > 0)
        api.vkResetDescriptorPool(device, descriptorPool, 0);
      downloads.clear();
      staged = launches = 0;
      isRecording = false;
    });
    waitForWrites(VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT);
    TRY_VULKAN(vkEndCommandBuffer, commands);
    VkSubmitInfo submit = {};
    submit.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO;
    submit.commandBufferCount = 1;
    submit.pCommandBuffers = &commands;
    TRY_VULKAN(vkQueueSubmit, queue, 1, &submit, VK_NULL_HANDLE);
    TRY_VULKAN(vkQueueWaitIdle, queue);
    for (auto [offset, data] : downloads)
      std::memcpy(data.data(), mapped + offset, data.size());
    return Error::success();
  }

private:
  struct Allocation {
    VkBuffer buffer = VK_NULL_HANDLE;
    VkDeviceMemory memory = VK_NULL_HANDLE;
  };
  struct Kernel {
    VkDescriptorSetLayout setLayout = VK_NULL_HANDLE;
    VkPipelineLayout layout = VK_NULL_HANDLE;
    VkPipeline pipeline = VK_NULL_HANDLE;
  };

  static constexpr VkPipelineStageFlags kStages =
      VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
  static constexpr VkAccessFlags kWrites =
      VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;

  VkBuffer get(DeviceBuffer buffer) const {
    return allocations.at(buffer.handle).buffer;
  }

  std::optional<uint32_t> findMemoryType(const VkMemoryRequirements &needs,
                                         VkMemoryPropertyFlags flags) const {
    for (uint32_t i = 0; i < adapter.memory.memoryTypeCount; ++i) {
      VkMemoryType type = adapter.memory.memoryTypes[i];
      if ((needs.memoryTypeBits >> i & 1) &&
          (type.propertyFlags & flags) == flags &&
          needs.size <= adapter.memory.memoryHeaps[type.heapIndex].size)
        return i;
    }
    return std::nullopt;
  }

  llvm::Expected<Allocation> create(uint64_t bytes,
                                    VkMemoryPropertyFlags required,
                                    VkMemoryPropertyFlags preferred) {
    Allocation made;
    llvm::scope_exit undo([&] { destroy(made); });
    VkBufferCreateInfo buffer = {};
    buffer.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO;
    buffer.size = bytes;
    buffer.usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                   VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                   VK_BUFFER_USAGE_TRANSFER_DST_BIT;
    TRY_VULKAN(vkCreateBuffer, device, &buffer, nullptr, &made.buffer);
    VkMemoryRequirements needs;
    api.vkGetBufferMemoryRequirements(device, made.buffer, &needs);
    std::optional<uint32_t> type = findMemoryType(needs, required | preferred);
    if (!type)
      type = findMemoryType(needs, required);
    if (!type)
      return makeError("the device has no suitable heap of that size");
    VkMemoryAllocateInfo memory = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                   nullptr, needs.size, *type};
    TRY_VULKAN(vkAllocateMemory, device, &memory, nullptr, &made.memory);
    TRY_VULKAN(vkBindBufferMemory, device, made.buffer, made.memory, 0);
    undo.release();
    return made;
  }

  void destroy(Allocation allocation) const {
    api.vkDestroyBuffer(device, allocation.buffer, nullptr);
    api.vkFreeMemory(device, allocation.memory, nullptr);
  }

  Error createLayouts(const LaunchProgram::Kernel &source, Kernel &kernel) {
    SmallVector<VkDescriptorSetLayoutBinding> bindings;
    for (uint32_t i = 0; i < source.written.size(); ++i)
      bindings.push_back({i, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1,
                          VK_SHADER_STAGE_COMPUTE_BIT, nullptr});
    VkDescriptorSetLayoutCreateInfo set = {
        VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO, nullptr, 0,
        static_cast<uint32_t>(bindings.size()), bindings.data()};
    TRY_VULKAN(vkCreateDescriptorSetLayout, device, &set, nullptr,
               &kernel.setLayout);
    VkPushConstantRange range = {VK_SHADER_STAGE_COMPUTE_BIT, 0,
                                 source.numScalars * 4};
    VkPipelineLayoutCreateInfo layout = {};
    layout.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO;
    layout.setLayoutCount = 1;
    layout.pSetLayouts = &kernel.setLayout;
    layout.pushConstantRangeCount = source.numScalars > 0;
    layout.pPushConstantRanges = &range;
    TRY_VULKAN(vkCreatePipelineLayout, device, &layout, nullptr,
               &kernel.layout);
    return Error::success();
  }

  Error load(const LaunchProgram::Kernel &source, StringRef code) {
    std::vector<uint32_t> words(code.size() / 4);
    std::memcpy(words.data(), code.data(), words.size() * 4);
    llvm::Expected<bool> usesSubgroups = adapter.checkKernel(source, words);
    if (!usesSubgroups)
      return usesSubgroups.takeError();
    Kernel &kernel = kernels.emplace_back();
    if (Error error = createLayouts(source, kernel))
      return error;

    VkComputePipelineCreateInfo pipeline = {};
    pipeline.sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO;
    pipeline.layout = kernel.layout;
    VkPipelineShaderStageCreateInfo &stage = pipeline.stage;
    stage.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO;
    stage.stage = VK_SHADER_STAGE_COMPUTE_BIT;
    stage.pName = source.name.c_str();
    // Otherwise a driver may leave lanes idle that a shuffle reads.
    if (*usesSubgroups && adapter.features13.computeFullSubgroups &&
        source.threads % adapter.info.subgroupSize == 0)
      stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
    VkShaderModuleCreateInfo shader = {
        VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, nullptr, 0,
        words.size() * 4, words.data()};
    TRY_VULKAN(vkCreateShaderModule, device, &shader, nullptr, &stage.module);
    VkResult result = api.vkCreateComputePipelines(
        device, VK_NULL_HANDLE, 1, &pipeline, nullptr, &kernel.pipeline);
    api.vkDestroyShaderModule(device, stage.module, nullptr);
    return withContext("kernel '" + source.name + "'",
                       checkVulkan("vkCreateComputePipelines", result));
  }

  void waitForWrites(VkPipelineStageFlags stages, VkAccessFlags access) {
    VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr,
                               kWrites, access};
    api.vkCmdPipelineBarrier(commands, kStages, stages, 0, 1, &barrier, 0,
                             nullptr, 0, nullptr);
  }

  /// Makes the next command follow all earlier ones.
  Error beginCommand() {
    if (!isRecording) {
      VkCommandBufferBeginInfo begin = {
          VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO, nullptr,
          VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT, nullptr};
      TRY_VULKAN(vkBeginCommandBuffer, commands, &begin);
      isRecording = true;
    }
    waitForWrites(kStages, kWrites | VK_ACCESS_SHADER_READ_BIT |
                               VK_ACCESS_TRANSFER_READ_BIT);
    return Error::success();
  }

  /// Calls `copy` for pieces of `bytes` that fit in the staging buffer, at
  /// `staged`.
  Error transfer(uint64_t bytes,
                 function_ref<void(uint64_t done, uint64_t size)> copy) {
    for (uint64_t done = 0; done < bytes;) {
      if (staged == kStagingBytes)
        if (Error error = finish())
          return error;
      if (Error error = beginCommand())
        return error;
      uint64_t size = std::min(bytes - done, kStagingBytes - staged);
      copy(done, size);
      done += size;
      staged += llvm::alignTo(size, LaunchProgram::kAlignment);
    }
    return Error::success();
  }

  VulkanInstance api;
  VulkanAdapter adapter;
  VkDevice device = VK_NULL_HANDLE;
  VkQueue queue = VK_NULL_HANDLE;
  VkCommandPool commandPool = VK_NULL_HANDLE;
  VkCommandBuffer commands = VK_NULL_HANDLE;
  VkDescriptorPool descriptorPool = VK_NULL_HANDLE;
  std::vector<Kernel> kernels;
  DenseMap<uint64_t, Allocation> allocations;
  uint64_t lastHandle = 0;
  Allocation staging;
  char *mapped = nullptr;

  /// The pending work, and where in the staging buffer its results will be.
  bool isRecording = false;
  uint32_t launches = 0;
  uint64_t staged = 0;
  std::vector<std::pair<uint64_t, MutableArrayRef<char>>> downloads;
};
} // namespace

llvm::Expected<std::unique_ptr<Device>> qopt::openVulkanDevice() {
  auto device = std::make_unique<VulkanDevice>();
  if (Error error = device->open())
    return error;
  return device;
}

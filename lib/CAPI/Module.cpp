//===- Module.cpp - Reading, copying and writing modules ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "CAPI/Module.h"

#include "CAPI/Job.h"
#include "Execution/EntryPoint.h"
#include "Model/PrivateContext.h"
#include "Support/Errors.h"
#include "Support/ModelFile.h"
#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/IR/BuiltinDialect.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/Parser/Parser.h"
#include "qopt/Execution/JIT.h"
#include "qopt/Model/Layers.h"
#include "qopt/Pipelines/Registration.h"
#include "qopt/Support/OutputFile.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::capi;

//===----------------------------------------------------------------------===//
// Contexts and copies
//===----------------------------------------------------------------------===//

static const DialectRegistry &getRegistry() {
  // Never destroyed, since another thread may be at work when the process ends.
  static const DialectRegistry *registry = [] {
    auto *all = new DialectRegistry;
    qopt::registerAllDialects(*all);
    registerJITEvaluator(*all);
    qopt::registerAllPasses();
    return all;
  }();
  return *registry;
}

QOptModule::QOptModule()
    : context(getRegistry(), MLIRContext::Threading::DISABLED) {
  context.printOpOnDiagnostic(false);
}

static SmallVector<AsmResourceBlob *> getBlobs(MLIRContext &context) {
  DialectResourceBlobManager &manager =
      DenseResourceElementsHandle::getManagerInterface(&context)
          .getBlobManager();
  SmallVector<StringRef> names;
  manager.getBlobMap(
      [&](const auto &entries) { llvm::append_range(names, entries.keys()); });
  SmallVector<AsmResourceBlob *> blobs;
  for (StringRef name : names)
    if (AsmResourceBlob *blob = manager.lookup(name)->getBlob();
        blob && !blob->getData().empty())
      blobs.push_back(blob);
  return blobs;
}

std::unique_ptr<QOptModule> QOptModule::clone(QOptJob *job) {
  auto copy = std::make_unique<QOptModule>();
  std::scoped_lock lock(mutex);
  {
    JobScope original(job, context), copied(job, copy->context);
    if (original.goesOn())
      copy->op = copyInto(copy->context, *op);
  }
  if (!copy->op)
    return nullptr;

  // The memory moves to `weights`, and this context borrows it as the copy
  // does.
  for (AsmResourceBlob *blob : getBlobs(context)) {
    std::shared_ptr<AsmResourceBlob> &owner = weights[blob->getData().data()];
    if (owner)
      continue;
    owner = std::make_shared<AsmResourceBlob>(std::move(*blob));
    *blob = UnmanagedAsmResourceBlob::allocateWithAlign(
        owner->getData(), owner->getDataAlignment());
  }
  for (AsmResourceBlob *blob : getBlobs(copy->context)) {
    const char *address = blob->getData().data();
    copy->weights[address] = weights.at(address);
  }
  return copy;
}

void qoptModuleDestroy(QOptModule *module) { delete module; }

//===----------------------------------------------------------------------===//
// Reading
//===----------------------------------------------------------------------===//

static QOptModule *
parseModule(QOptJob *job,
            llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>> buffer) {
  auto module = std::make_unique<QOptModule>();
  JobScope scope(job, module->context);
  if (!scope.check(buffer.takeError()) || !scope.goesOn())
    return nullptr;
  // With sources that are not shared, the parser copies the weights. They must
  // not change if the file is overwritten.
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(std::move(*buffer), llvm::SMLoc());
  module->op = parseSourceFile<ModuleOp>(sources, &module->context);
  return module->op ? module.release() : nullptr;
}

QOptModule *qoptModuleLoad(QOptJob *job, const char *path) {
  return parseModule(job, openModel(path));
}

QOptModule *qoptModuleParse(QOptJob *job, const void *data, size_t size,
                            const char *name) {
  // Text must end with a null, and bytecode must be aligned.
  std::unique_ptr<llvm::WritableMemoryBuffer> buffer =
      llvm::WritableMemoryBuffer::getNewUninitMemBuffer(size, orEmpty(name),
                                                        llvm::Align(4096));
  if (!buffer)
    return parseModule(job, makeError("cannot allocate {0} bytes", size));
  std::copy_n(static_cast<const char *>(data), size, buffer->getBufferStart());
  return parseModule(job, prepareModel(std::move(buffer)));
}

//===----------------------------------------------------------------------===//
// Writing
//===----------------------------------------------------------------------===//

static bool printModule(ModuleOp module, QOptFormat format, raw_ostream &os) {
  if (format == QOPT_BYTECODE)
    return succeeded(writeBytecodeToFile(module, os));
  // Layers may have their names from their locations.
  module.print(os, OpPrintingFlags().enableDebugInfo());
  return true;
}

bool qoptModuleSave(QOptJob *job, QOptModule *module, QOptFormat format,
                    const char *path) {
  std::scoped_lock lock(module->mutex);
  JobScope scope(job, module->context);
  std::unique_ptr<OutputFile> file;
  return scope.check(OutputFile::create(path).moveInto(file)) &&
         printModule(*module->op, format, file->os()) && scope.goesOn() &&
         scope.check(file->commit());
}

namespace {
class CallbackStream : public raw_ostream {
public:
  using Write = void (*)(void *, const void *, size_t);
  CallbackStream(Write callback, void *userData)
      : callback(callback), userData(userData) {
    SetBufferSize(1 << 16);
  }
  ~CallbackStream() override { flush(); }

private:
  void write_impl(const char *data, size_t size) override {
    callback(userData, data, size);
    position += size;
  }
  uint64_t current_pos() const override { return position; }

  Write callback;
  void *userData;
  uint64_t position = 0;
};
} // namespace

bool qoptModuleWrite(QOptJob *job, QOptModule *module, QOptFormat format,
                     CallbackStream::Write write, void *userData) {
  std::scoped_lock lock(module->mutex);
  JobScope scope(job, module->context);
  CallbackStream os(write, userData);
  return scope.goesOn() && printModule(*module->op, format, os);
}

//===----------------------------------------------------------------------===//
// Describing
//===----------------------------------------------------------------------===//

Description::Description(StringRef function, Signature types)
    : name(function), signature(std::move(types)),
      inputs(describeForC(signature.arguments)),
      results(describeForC(signature.results)),
      model{QOPT_ABI_VERSION,
            static_cast<int32_t>(inputs.size()),
            static_cast<int32_t>(results.size()),
            name.c_str(),
            inputs.data(),
            results.data()} {}

const QOptModel *qoptModuleDescribe(QOptJob *job, QOptModule *module,
                                    const char *entry) {
  std::scoped_lock lock(module->mutex);
  JobScope scope(job, module->context);
  FailureOr<func::FuncOp> function = findEntry(*module->op, orEmpty(entry));
  if (failed(function))
    return nullptr;
  FailureOr<Signature> signature = getSignature(*function);
  if (failed(signature) || failed(checkRanks(*signature, function->getLoc())))
    return nullptr;
  StringRef name = function->getName();
  return module->descriptions
      .try_emplace(name.str(), name, std::move(*signature))
      .first->second.get();
}

const char *const *qoptModuleGetLayers(QOptModule *module) {
  std::scoped_lock lock(module->mutex);
  if (module->layerList.empty()) {
    for (const Layer &layer : findLayers(*module->op).layers)
      module->layerNames.push_back(layer.name);
    for (const std::string &name : module->layerNames)
      module->layerList.push_back(name.c_str());
    module->layerList.push_back(nullptr);
  }
  return module->layerList.data();
}

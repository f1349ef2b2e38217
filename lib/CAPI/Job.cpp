//===- Job.cpp - One call of the C API ------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "CAPI/Job.h"

#include "Support/Errors.h"
#include "mlir/IR/BuiltinAttributes.h"
#include "llvm/Support/Parallel.h"

#include <pthread.h>

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::capi;

uint32_t qoptGetAPIVersion() {
  return QOPT_API_VERSION_MAJOR << 16 | QOPT_API_VERSION_MINOR;
}

const char *qoptGetVersion() { return QOPT_VERSION; }

QOptJob *qoptJobCreate(const QOptCallbacks *callbacks) {
  // A forked child lacks the threads of LLVM's pool, and would wait for them
  // forever.
  [[maybe_unused]] static int once = pthread_atfork(nullptr, nullptr, [] {
    llvm::parallel::strategy = llvm::hardware_concurrency(1);
  });
  auto *job = new QOptJob;
  if (callbacks)
    job->callbacks = *callbacks;
  return job;
}

void qoptJobCancel(QOptJob *job) { job->isCancelled = true; }

void qoptJobDestroy(QOptJob *job) { delete job; }

SmallVector<StringRef> capi::readList(const char *const *list) {
  SmallVector<StringRef> items;
  for (; list && *list; ++list)
    items.push_back(*list);
  return items;
}

JobScope::JobScope(QOptJob *job, MLIRContext &context)
    : job(*job), context(context),
      handler(&context, [this](Diagnostic &diagnostic) {
        forward(diagnostic);
        return success();
      }) {
  context.enableMultithreading();
}

JobScope::~JobScope() { context.disableMultithreading(); }

bool JobScope::check(llvm::Error error) {
  return succeeded(report(std::move(error), UnknownLoc::get(&context)));
}

static QOptSeverity getSeverity(const Diagnostic &diagnostic) {
  switch (diagnostic.getSeverity()) {
  case DiagnosticSeverity::Note:
    return QOPT_NOTE;
  case DiagnosticSeverity::Remark:
    return QOPT_REMARK;
  case DiagnosticSeverity::Warning:
    return QOPT_WARNING;
  case DiagnosticSeverity::Error:
    return QOPT_ERROR;
  }
  llvm_unreachable("unknown severity");
}

void JobScope::forward(Diagnostic &diagnostic) {
  if (!job.callbacks.diagnostic)
    return;
  auto send = [&](const Diagnostic &part) {
    std::string location;
    if (auto file = part.getLocation()->findInstanceOf<FileLineColLoc>())
      location = llvm::formatv("{0}:{1}:{2}", file.getFilename().strref(),
                               file.getLine(), file.getColumn());
    job.callbacks.diagnostic(job.callbacks.userData, getSeverity(part),
                             location.c_str(), part.str().c_str());
  };
  std::scoped_lock lock(mutex);
  send(diagnostic);
  llvm::for_each(diagnostic.getNotes(), send);
}

void JobScope::updateTask(const void *task, StringRef title, int64_t done,
                          int64_t total) {
  auto depth = static_cast<int32_t>(llvm::find(tasks, task) - tasks.begin());
  if (static_cast<size_t>(depth) == tasks.size())
    tasks.push_back(task);
  std::scoped_lock lock(mutex);
  if (job.callbacks.progress)
    job.callbacks.progress(job.callbacks.userData, depth, title.str().c_str(),
                           done, total);
}

void JobScope::endTask([[maybe_unused]] const void *task) {
  assert(tasks.back() == task && "tasks must nest");
  tasks.pop_back();
  std::scoped_lock lock(mutex);
  if (job.callbacks.progress)
    job.callbacks.progress(job.callbacks.userData,
                           static_cast<int32_t>(tasks.size()), nullptr, 0, 0);
}

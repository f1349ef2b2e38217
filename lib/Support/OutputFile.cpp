//===- OutputFile.cpp - Files written whole or not at all -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Support/OutputFile.h"

#include "qopt/Support/Errors.h"
#include "qopt/Support/Job.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Signals.h"

#include <mutex>

using namespace mlir;
using namespace mlir::qopt;
namespace fs = llvm::sys::fs;

static llvm::Error cannotWrite(StringRef path, std::error_code code) {
  if (!code)
    return llvm::Error::success();
  return makeError("cannot write '{0}': {1}", path, describe(code));
}

llvm::Expected<std::unique_ptr<OutputFile>> OutputFile::create(StringRef path) {
  std::unique_ptr<OutputFile> file(new OutputFile(path));
  fs::file_status status;
  bool exists = !fs::status(path, status);
  if (path == "-" || path.empty() || (exists && !fs::is_regular_file(status))) {
    std::error_code code;
    file->stream.emplace(path, code);
    if (code)
      return cannotWrite(path, code);
    return file;
  }

  SmallString<256> name;
  if (!exists || fs::real_path(path, name))
    name = path;
  file->destination = name.str();
  // llvm::sys::fs::TempFile would take a '%' in the folder's name for a
  // pattern.
  llvm::sys::path::remove_filename(name);
  llvm::sys::path::append(name,
                          llvm::formatv(".qopt-{0}-{1:x-}.tmp",
                                        llvm::sys::Process::getProcessId(),
                                        llvm::sys::Process::GetRandomNumber())
                              .str());
  std::error_code code;
  file->stream.emplace(name, code, fs::CD_CreateNew);
  if (code)
    return cannotWrite(path, code);
  file->temporary = name.str();
  // This installs handlers, which would displace those of a host program.
  if (!JobMonitor::getCurrent())
    llvm::sys::RemoveFileOnSignal(name);
  if (exists)
    code = fs::setPermissions(name, status.permissions());
  if (code)
    return cannotWrite(path, code);
  return file;
}

OutputFile::~OutputFile() {
  // A stream that is destroyed with an error pending ends the process.
  stream->flush();
  stream->clear_error();
  if (temporary.empty())
    return;
  std::ignore = fs::remove(temporary);
  llvm::sys::DontRemoveFileOnSignal(temporary);
}

llvm::Error OutputFile::flush() {
  stream->flush();
  return cannotWrite(path, stream->error());
}

llvm::Error OutputFile::commit() {
  if (temporary.empty())
    return flush();
  stream->close();
  if (llvm::Error error = flush())
    return error;
  if (std::error_code code = fs::rename(temporary, destination))
    return cannotWrite(path, code);
  llvm::sys::DontRemoveFileOnSignal(temporary);
  temporary.clear();
  return llvm::Error::success();
}

llvm::Error OutputFile::commitAll(ArrayRef<std::unique_ptr<OutputFile>> files) {
  for (const auto &file : files)
    if (llvm::Error error = file->flush())
      return error;
  for (const auto &file : files)
    if (llvm::Error error = file->commit())
      return error;
  return llvm::Error::success();
}

llvm::Error qopt::writeFile(StringRef path,
                            function_ref<void(raw_ostream &)> write) {
  // Passes on sibling modules take turns at the standard output.
  static std::mutex standardOutput;
  std::unique_lock<std::mutex> turn(standardOutput, std::defer_lock);
  if (path == "-")
    turn.lock();
  auto file = OutputFile::create(path);
  if (!file)
    return file.takeError();
  write((*file)->os());
  return (*file)->commit();
}

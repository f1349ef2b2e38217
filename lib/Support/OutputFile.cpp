//===- OutputFile.cpp - Files written whole or not at all -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Support/OutputFile.h"

#include "Support/Errors.h"
#include "qopt/Support/Job.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Signals.h"

#include <fcntl.h>
#include <filesystem>
#include <map>
#include <mutex>
#include <thread>
#include <unistd.h>

using namespace mlir;
using namespace mlir::qopt;
namespace fs = llvm::sys::fs;

static llvm::Error cannotWrite(StringRef path, std::error_code code) {
  if (!code)
    return llvm::Error::success();
  return makeError("cannot write '{0}': {1}", path, describe(code));
}

static constexpr llvm::StringLiteral kOwnDescriptors = "/proc/self/fd/";

/// Whether `path` stands for a file that the process was given open.
static bool isDescriptor(StringRef path) {
  return path == "/dev/stdout" || path == "/dev/stderr" ||
         path.starts_with("/dev/fd/") || path.starts_with(kOwnDescriptors);
}

/// Finds the absolute path, free of links, at which opening `path` would create
/// a file or find one.
static std::error_code resolveLinks(StringRef path, std::string &result) {
  // The most links that Linux follows.
  constexpr int kMaxLinks = 40;
  std::error_code code;
  std::filesystem::path place = std::filesystem::absolute(path.str(), code);
  for (int links = 0; !code && fs::is_symlink_file(place.string()); ++links) {
    if (links == kMaxLinks)
      return std::make_error_code(std::errc::too_many_symbolic_link_levels);
    place = place.parent_path() / std::filesystem::read_symlink(place, code);
  }
  if (!code)
    result = std::filesystem::canonical(place.parent_path(), code) /
             place.filename();
  return code;
}

/// llvm::sys::fs::TempFile would take a '%' in the folder's name for a pattern.
static std::string getTemporaryName(StringRef destination) {
  return llvm::formatv("{0}/.qopt-{1}-{2:x-}.tmp",
                       llvm::sys::path::parent_path(destination),
                       llvm::sys::Process::getProcessId(),
                       llvm::sys::Process::GetRandomNumber());
}

static std::string getDescriptorPath(int descriptor) {
  return (kOwnDescriptors + Twine(descriptor)).str();
}

/// Opens a file in `folder` that has no name, so that not even SIGKILL leaves
/// it behind. Returns -1 if the file system has no such files.
static int openUnnamed(StringRef folder) {
  int descriptor =
      open(folder.str().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
  if (descriptor < 0 || fs::exists(getDescriptorPath(descriptor)))
    return descriptor;
  close(descriptor);
  return -1;
}

namespace {
/// The destinations of the files that are open. Of two outputs of one job with
/// the same destination, one would be lost. Separate jobs run on separate
/// threads, and may share one, as they do in a cache.
class Claims {
public:
  static Claims &get() {
    // Never destroyed, since a thread may be writing when the process exits.
    static auto *claims = new Claims;
    return *claims;
  }

  bool add(const OutputFile *file, StringRef destination) {
    std::scoped_lock lock(mutex);
    Claim claim(std::this_thread::get_id(), destination);
    return !llvm::is_contained(llvm::make_second_range(claims), claim) &&
           claims.try_emplace(file, claim).second;
  }

  void remove(const OutputFile *file) {
    std::scoped_lock lock(mutex);
    claims.erase(file);
  }

private:
  using Claim = std::pair<std::thread::id, std::string>;
  std::mutex mutex;
  std::map<const OutputFile *, Claim> claims;
};
} // namespace

llvm::Expected<std::unique_ptr<OutputFile>> OutputFile::create(StringRef path) {
  std::unique_ptr<OutputFile> file(new OutputFile(path));
  fs::file_status status;
  bool exists = !fs::status(path, status);
  std::error_code code;
  if (path == "-" || path.empty() || isDescriptor(path) ||
      (exists && !fs::is_regular_file(status))) {
    file->stream.emplace(path, code,
                         isDescriptor(path) ? fs::OF_Append : fs::OF_None);
    if (code)
      return cannotWrite(path, code);
    return file;
  }

  code = resolveLinks(path, file->destination);
  if (code)
    return cannotWrite(path, code);
  if (!Claims::get().add(file.get(), file->destination))
    return makeError("'{0}' is given for more than one output", path);
  int descriptor = openUnnamed(llvm::sys::path::parent_path(file->destination));
  if (descriptor >= 0) {
    file->temporary = getDescriptorPath(descriptor);
  } else {
    std::string name = getTemporaryName(file->destination);
    code = fs::openFileForWrite(name, descriptor, fs::CD_CreateNew);
    if (code)
      return cannotWrite(path, code);
    file->temporary = name;
    // This installs handlers, which would displace those of a host program.
    if (!JobMonitor::getCurrent())
      llvm::sys::RemoveFileOnSignal(name);
  }
  file->stream.emplace(descriptor, /*shouldClose=*/true);
  if (exists)
    code = fs::setPermissions(descriptor, status.permissions());
  if (code)
    return cannotWrite(path, code);
  return file;
}

OutputFile::~OutputFile() {
  Claims::get().remove(this);
  if (stream) {
    // A stream that is destroyed with an error pending ends the process.
    if (temporary.empty())
      stream->flush();
    else
      stream->close();
    stream->clear_error();
  }
  if (temporary.empty() || isDescriptor(temporary))
    return;
  std::ignore = fs::remove(temporary);
  llvm::sys::DontRemoveFileOnSignal(temporary);
}

/// Does all that a full disk can make fail, and leaves only the renaming.
llvm::Error OutputFile::flush() {
  if (!stream)
    return llvm::Error::success();
  stream->flush();
  if (stream->has_error() || temporary.empty())
    return cannotWrite(path, stream->error());
  if (isDescriptor(temporary)) {
    std::string name = getTemporaryName(destination);
    if (linkat(AT_FDCWD, temporary.c_str(), AT_FDCWD, name.c_str(),
               AT_SYMLINK_FOLLOW) != 0)
      return cannotWrite(path, llvm::errnoAsErrorCode());
    temporary = name;
  }
  // A network file system may report a failed write only now.
  stream->close();
  std::error_code code = stream->error();
  stream->clear_error();
  stream.reset();
  return cannotWrite(path, code);
}

llvm::Error OutputFile::commit() {
  if (llvm::Error error = flush())
    return error;
  if (temporary.empty())
    return llvm::Error::success();
  if (std::error_code code = fs::rename(temporary, destination))
    return cannotWrite(path, code);
  llvm::sys::DontRemoveFileOnSignal(temporary);
  temporary.clear();
  Claims::get().remove(this);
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

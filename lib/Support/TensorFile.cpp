//===- TensorFile.cpp - Arrays in files and ZIP archives ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Support/TensorFile.h"

#include "Support/ByteSource.h"
#include "Support/Errors.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FileSystem.h"

#include <algorithm>
#include <zip.h>

using namespace mlir;
using namespace mlir::qopt;
namespace fs = llvm::sys::fs;

static llvm::Error endsEarly() { return makeError("the file ends early"); }

static llvm::Error damagedArchive(zip_error_t *error) {
  return makeError("cannot read the archive: {0}",
                   StringRef(zip_error_strerror(error)).lower());
}

namespace {
/// Reads a file rather than mapping it, so that memory does not grow with it.
class FileSource : public qopt::detail::ByteSource {
public:
  static llvm::Expected<std::unique_ptr<FileSource>> open(StringRef path) {
    auto cannotOpen = [&](StringRef cause) {
      return makeError("cannot open '{0}': {1}", path, cause);
    };
    fs::file_status status;
    if (std::error_code code = fs::status(path, status))
      return cannotOpen(describe(code));
    if (!fs::is_regular_file(status))
      return cannotOpen("not a regular file");
    llvm::Expected<fs::file_t> file = fs::openNativeFileForRead(path);
    if (!file)
      return cannotOpen(describe(llvm::errorToErrorCode(file.takeError())));
    return std::make_unique<FileSource>(*file, status.getSize());
  }

  FileSource(fs::file_t file, uint64_t size) : ByteSource(size), file(file) {}
  ~FileSource() override { std::ignore = fs::closeFile(file); }

  llvm::Error read(uint64_t offset, MutableArrayRef<char> buffer) override {
    while (!buffer.empty()) {
      llvm::Expected<size_t> count =
          fs::readNativeFileSlice(file, buffer, offset);
      if (!count)
        return count.takeError();
      if (*count == 0)
        return endsEarly();
      offset += *count;
      buffer = buffer.drop_front(*count);
    }
    return llvm::Error::success();
  }

private:
  fs::file_t file;
};

/// Decompresses a member of an archive. Going back starts again.
class MemberSource : public qopt::detail::ByteSource {
public:
  MemberSource(std::shared_ptr<void> archive, uint64_t index, uint64_t size)
      : ByteSource(size), archive(std::move(archive)), index(index) {}

  llvm::Error read(uint64_t offset, MutableArrayRef<char> buffer) override {
    if (!member || offset < position) {
      auto *zip = static_cast<zip_t *>(archive.get());
      member.reset(zip_fopen_index(zip, index, 0));
      if (!member)
        return damagedArchive(zip_get_error(zip));
      position = 0;
    }
    char skipped[1 << 14];
    while (position < offset)
      if (llvm::Error error = readNext(
              {skipped, std::min<size_t>(sizeof(skipped), offset - position)}))
        return error;
    if (llvm::Error error = readNext(buffer))
      return error;
    // The checksum is only compared by a read that meets the end.
    zip_int64_t extra =
        position == getSize() ? zip_fread(member.get(), skipped, 1) : 0;
    if (extra < 0)
      return damagedArchive(zip_file_get_error(member.get()));
    if (extra > 0)
      return makeError("it is longer than the archive says");
    return llvm::Error::success();
  }

private:
  llvm::Error readNext(MutableArrayRef<char> buffer) {
    while (!buffer.empty()) {
      zip_int64_t count = zip_fread(member.get(), buffer.data(),
                                    std::min<size_t>(buffer.size(), 1 << 30));
      if (count < 0)
        return damagedArchive(zip_file_get_error(member.get()));
      if (count == 0)
        return endsEarly();
      position += count;
      buffer = buffer.drop_front(count);
    }
    return llvm::Error::success();
  }

  std::shared_ptr<void> archive;
  uint64_t index;
  std::unique_ptr<zip_file_t, int (*)(zip_file_t *)> member{nullptr,
                                                            zip_fclose};
  uint64_t position = 0;
};
} // namespace

llvm::Error TensorFile::openArchive() {
  int code = 0;
  zip_t *zip = zip_open(path.c_str(), ZIP_RDONLY, &code);
  if (!zip) {
    zip_error_t error;
    zip_error_init_with_code(&error, code);
    llvm::Error result = damagedArchive(&error);
    zip_error_fini(&error);
    return result;
  }
  archive = std::shared_ptr<zip_t>(zip, zip_discard);
  llvm::StringSet<> seen;
  for (zip_int64_t i = 0, e = zip_get_num_entries(zip, 0); i < e; ++i) {
    // Archivers add folders, and macOS a shadow of each file.
    StringRef name = zip_get_name(zip, i, ZIP_FL_ENC_GUESS);
    if (name.starts_with("__MACOSX/") || !name.consume_back(".npy"))
      continue;
    if (!seen.insert(name).second)
      return makeError("the archive holds two arrays named '{0}'", name);
    names.push_back(name.str());
    members.push_back(i);
  }
  if (names.empty())
    return makeError("the archive holds no .npy arrays");
  return llvm::Error::success();
}

llvm::Expected<TensorFile> TensorFile::open(StringRef path) {
  auto source = FileSource::open(path);
  if (!source)
    return source.takeError();
  char start[2] = {};
  if ((*source)->getSize() >= sizeof(start))
    if (llvm::Error error = (*source)->read(0, start))
      return withContext("'" + path + "'", std::move(error));

  TensorFile file;
  file.path = path.str();
  if (StringRef(start, sizeof(start)) != "PK")
    file.names.emplace_back();
  else if (llvm::Error error = file.openArchive())
    return withContext("'" + path + "'", std::move(error));
  return file;
}

llvm::Expected<ArrayReader> TensorFile::openArray(size_t index) const {
  std::string origin = "'" + path + "'";
  if (!archive) {
    auto source = FileSource::open(path);
    if (!source)
      return source.takeError();
    return ArrayReader::open(std::move(*source), origin);
  }
  origin = "array '" + names[index] + "' of " + origin;
  auto *zip = static_cast<zip_t *>(archive.get());
  zip_stat_t status;
  if (zip_stat_index(zip, members[index], 0, &status) != 0)
    return withContext(origin, damagedArchive(zip_get_error(zip)));
  return ArrayReader::open(
      std::make_unique<MemberSource>(archive, members[index], status.size),
      origin);
}

llvm::Expected<Tensor> qopt::readTensor(StringRef path) {
  llvm::Expected<TensorFile> file = TensorFile::open(path);
  if (!file)
    return file.takeError();
  if (file->getNames().size() != 1)
    return makeError("'{0}': expected one array, but the archive holds {1}",
                     path, file->getNames().size());
  llvm::Expected<ArrayReader> reader = file->openArray(0);
  if (!reader)
    return reader.takeError();
  return reader->readAll();
}

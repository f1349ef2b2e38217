//===- ShardFile.cpp - The results of one shard as a file -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Model/ShardFile.h"

#include "Support/Digest.h"
#include "Support/Errors.h"
#include "llvm/Support/LEB128.h"

using namespace mlir;
using namespace mlir::qopt;

static constexpr StringLiteral kShardMagic = "qopt-shard ";
/// Covers the meaning of each pass's words too.
static constexpr int64_t kShardVersion = 1;
static constexpr size_t kMaxWordBytes = 10;

bool qopt::parseShardPosition(StringRef text, int64_t &index, int64_t &count) {
  auto [first, second] = text.split('/');
  if (first.getAsInteger(10, index) || second.getAsInteger(10, count) ||
      index < 1 || index > count || count > ShardFile::kMaxCount)
    return false;
  --index;
  return true;
}

/// Returns what follows the first line of `text`, if that line vouches for it.
static llvm::Expected<StringRef> getCheckedBody(StringRef text) {
  auto [line, body] = text.split('\n');
  if (!line.consume_front(kShardMagic))
    return makeError("it is not a file that save-shard= wrote");
  auto [spelled, checksum] = line.split(' ');
  int64_t version = 0;
  if (!spelled.getAsInteger(10, version) && version > kShardVersion)
    return makeError("it has version {0}, and this qopt reads up to {1}; "
                     "use a newer qopt",
                     version, kShardVersion);
  if (version != kShardVersion || checksum != getDigest(body))
    return makeError("it is damaged or incomplete; copy it again, or run its "
                     "shard again");
  return body;
}

llvm::Expected<ShardFile> qopt::parseShard(StringRef bytes) {
  llvm::Expected<StringRef> body = getCheckedBody(bytes);
  if (!body)
    return body.takeError();
  ShardFile file;
  StringRef position, round;
  auto [lines, payload] = body->split("\n\n");
  for (StringRef line : llvm::split(lines, '\n')) {
    auto [key, value] = line.split('=');
    if (key == "shard")
      position = value;
    else if (key == "round")
      round = value;
    else
      file.header[key.str()] = value;
  }
  if (!parseShardPosition(position, file.index, file.count) ||
      !llvm::to_integer(round, file.round, 10) || file.round < 1 ||
      file.round > ShardFile::kLastRound)
    return makeError("its header does not say which shard it is");

  const char *problem = nullptr;
  while (!payload.empty() && !problem) {
    // Given more than the longest word, LLVM's decoder may shift too far.
    StringRef word = payload.take_front(kMaxWordBytes);
    unsigned size = 0;
    file.words.push_back(llvm::decodeSLEB128(word.bytes_begin(), &size,
                                             word.bytes_end(), &problem));
    payload = payload.drop_front(size);
  }
  if (problem)
    return llvm::createStringError(problem);
  return file;
}

void qopt::printShard(const ShardFile &file, raw_ostream &os) {
  std::string body;
  llvm::raw_string_ostream buffer(body);
  buffer << "shard=" << file.index + 1 << '/' << file.count << '\n'
         << "round=" << file.round << '\n';
  for (const auto &[key, value] : file.header)
    buffer << key << '=' << value << '\n';
  buffer << '\n';
  for (int64_t word : file.words)
    llvm::encodeSLEB128(word, buffer);
  os << kShardMagic << kShardVersion << ' ' << getDigest(body) << '\n' << body;
}

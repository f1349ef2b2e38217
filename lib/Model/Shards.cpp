//===- Shards.cpp - Results of one job from many machines -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Model/Shards.h"

#include "Model/CacheKeys.h"
#include "Support/Digest.h"
#include "Support/Errors.h"
#include "Support/Folder.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/TargetParser/Host.h"

#include <set>

using namespace mlir;
using namespace mlir::qopt;

llvm::Expected<ShardOptions> ShardOptions::parse(StringRef shard,
                                                 StringRef output,
                                                 ArrayRef<std::string> merge) {
  ShardOptions options;
  options.output = output;
  options.merge = merge;
  if (!shard.empty() &&
      !parseShardPosition(shard, options.index, options.count))
    return makeError("shard= must be K/N with 1 <= K <= N <= {0}, got '{1}'",
                     ShardFile::kMaxCount, shard);
  if (!shard.empty() && output.empty())
    return makeError("shard= needs save-shard=FILE for its results");
  if (shard.empty() && !output.empty())
    return makeError("save-shard= needs shard=K/N");
  return options;
}

//===----------------------------------------------------------------------===//
// Reading files
//===----------------------------------------------------------------------===//

static llvm::Expected<ShardFile> readShard(StringRef path) {
  auto buffer = llvm::MemoryBuffer::getFile(path);
  if (!buffer)
    return llvm::createStringError(describe(buffer.getError()));
  return parseShard((*buffer)->getBuffer());
}

static llvm::Error inShard(const ShardFile &file, llvm::Error error) {
  return withContext("cannot merge '" + file.path + "'", std::move(error));
}

static llvm::Expected<std::vector<ShardFile>>
readShards(ArrayRef<std::string> sources) {
  std::vector<ShardFile> files;
  for (StringRef source : sources) {
    llvm::Expected<std::vector<std::string>> paths =
        listFiles(source, {".shard"});
    if (!paths)
      return paths.takeError();
    for (const std::string &path : *paths) {
      ShardFile &file = files.emplace_back();
      llvm::Error error = readShard(path).moveInto(file);
      file.path = path;
      if (error)
        return inShard(file, std::move(error));
    }
  }
  return files;
}

//===----------------------------------------------------------------------===//
// The job
//===----------------------------------------------------------------------===//

FailureOr<Shards> Shards::open(const ShardOptions &options, StringRef pass,
                               const ModelRunner &runner) {
  auto module = runner.getEntry()->getParentOfType<ModuleOp>();
  Shards shards(options, module.getLoc());
  // A path that cannot be written is reported before hours of measuring.
  if (options.isShard() &&
      failed(report(OutputFile::create(options.output).moveInto(shards.output),
                    shards.loc)))
    return failure();
  if (failed(
          report(readShards(options.merge).moveInto(shards.files), shards.loc)))
    return failure();
  FailureOr<uint64_t> data = hashData(runner);
  if (failed(data))
    return failure();

  const EvaluatorOptions &evaluator = runner.getOptions().evaluator;
  if (evaluator.target == "host" || evaluator.target == "cpu")
    shards.cpu = llvm::sys::getHostCPUName();
  std::string model;
  llvm::raw_string_ostream os(model);
  describeModel(module, os);
  shards.require("pass", pass);
  shards.requireDigest("model", model, "another model");
  shards.require("entry", evaluator.entry);
  shards.require("data", llvm::utohexstr(*data, /*LowerCase=*/true),
                 "other samples, labels, mask or batch size");
  shards.require("evaluator", evaluator.target);
  shards.require("lower", evaluator.lower);
  std::string attributes;
  llvm::raw_string_ostream lowered(attributes);
  describeForLowering(runner, lowered);
  shards.requireDigest("attributes", attributes,
                       "other attributes, which lower= may read");
  return shards;
}

void Shards::require(StringRef key, StringRef value, StringRef difference) {
  llvm::erase_if(requirements,
                 [&](const Requirement &old) { return old.key == key; });
  std::string escaped;
  llvm::raw_string_ostream os(escaped);
  llvm::printEscapedString(value, os);
  requirements.push_back({key.str(), escaped, difference.str()});
}

void Shards::requireDigest(StringRef key, StringRef text,
                           StringRef difference) {
  require(key, getDigest(text), difference);
}

llvm::Error Shards::check(const ShardFile &file) const {
  for (const Requirement &wanted : requirements) {
    std::string value = file.header.lookup(wanted.key);
    if (value == wanted.value)
      continue;
    if (!wanted.difference.empty())
      return makeError("it was made with {0}", wanted.difference);
    return makeError("it was made with {0} '{1}', but this run has '{2}'",
                     wanted.key, value, wanted.value);
  }
  return llvm::Error::success();
}

bool Shards::hasRound(int64_t round) const {
  return llvm::any_of(
      files, [&](const ShardFile &file) { return file.round == round; });
}

/// Names the first few of the shards that are null.
static llvm::Error checkComplete(ArrayRef<const ShardFile *> shards,
                                 int64_t round) {
  constexpr size_t kMaxNamed = 10;
  size_t total = llvm::count(shards, nullptr);
  if (total == 0)
    return llvm::Error::success();
  SmallVector<std::string> named;
  for (auto [index, file] : llvm::enumerate(shards))
    if (!file && named.size() < kMaxNamed)
      named.push_back(llvm::formatv("{0}/{1}", index + 1, shards.size()));
  return makeError("merge= lacks shard{0} {1}{2}{3}", total == 1 ? "" : "s",
                   llvm::join(named, ", "),
                   total > kMaxNamed
                       ? " and " + std::to_string(total - kMaxNamed) + " more"
                       : "",
                   round == 1 ? "" : " of round " + std::to_string(round));
}

FailureOr<std::vector<const ShardFile *>>
Shards::getRound(int64_t round) const {
  std::vector<const ShardFile *> shards;
  const ShardFile *first = nullptr;
  std::set<std::string> cpus, releases = {QOPT_VERSION};
  auto add = [&](const ShardFile &file) -> llvm::Error {
    if (llvm::Error error = check(file))
      return error;
    if (!first) {
      first = &file;
      shards.resize(file.count);
    }
    if (file.count != first->count)
      return makeError("it is one of {0} shards, but '{1}' is one of {2}",
                       file.count, first->path, first->count);
    if (const ShardFile *same = std::exchange(shards[file.index], &file))
      return makeError("shard {0}/{1} was already given as '{2}'",
                       file.index + 1, file.count, same->path);
    cpus.insert(file.header.lookup("cpu"));
    releases.insert(file.header.lookup("qopt"));
    return llvm::Error::success();
  };
  for (const ShardFile &file : files)
    if (file.round == round && failed(report(inShard(file, add(file)), loc)))
      return failure();
  if (!first)
    return emitError(loc) << "merge= lacks the shards of round " << round;
  if (failed(report(checkComplete(shards, round), loc)))
    return failure();
  if (cpus.size() > 1)
    emitWarning(loc) << "the shards ran on different CPUs ("
                     << llvm::join(cpus, ", ")
                     << "), so the last bits may be those of no single run; "
                        "name one CPU with evaluator=, or use "
                        "evaluator=reference";
  if (releases.size() > 1)
    emitWarning(loc) << "the shards and this merge are of different releases "
                        "of qopt ("
                     << llvm::join(releases, ", ")
                     << "), so the results may be those of no single run";
  return shards;
}

LogicalResult Shards::refuseWords(const ShardFile &file) const {
  return report(inShard(file, makeError("its results do not fit its header")),
                loc);
}

LogicalResult Shards::save(int64_t round, ArrayRef<int64_t> words) {
  assert(output && round <= ShardFile::kLastRound &&
         "this run is no such shard");
  ShardFile file;
  file.index = options.index;
  file.count = options.count;
  file.round = round;
  file.header["cpu"] = cpu;
  file.header["qopt"] = QOPT_VERSION;
  for (const Requirement &requirement : requirements)
    file.header[requirement.key] = requirement.value;
  file.words = words;
  printShard(file, output->os());
  return report(output->commit(), loc);
}

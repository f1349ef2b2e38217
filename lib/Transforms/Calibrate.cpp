//===- Calibrate.cpp - Records statistics of values -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Transforms/Calibrate.h"

#include "Numerics/StatisticsTable.h"
#include "Support/Errors.h"
#include "Transforms/Observe.h"
#include "Transforms/RewriteUtils.h"
#include "qopt/Support/OutputFile.h"
#include "qopt/Transforms/Passes.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/JSON.h"

namespace mlir::qopt {
#define GEN_PASS_DEF_CALIBRATEPASS
#include "qopt/Transforms/Passes.h.inc"
} // namespace mlir::qopt

using namespace mlir;
using namespace mlir::qopt;

/// Observers by name. Those that share one, as after inlining, stand for one
/// value and have the same statistics.
using ObserversByName = llvm::MapVector<StringRef, SmallVector<ObserveOp, 1>>;

static ObserversByName groupByName(ArrayRef<ObserveOp> observers) {
  ObserversByName groups;
  for (ObserveOp observer : observers)
    groups[observer.getName()].push_back(observer);
  return groups;
}

static SmallVector<ObserveOp> getObservers(Operation *root) {
  SmallVector<ObserveOp> observers;
  root->walk([&](ObserveOp observer) { observers.push_back(observer); });
  return observers;
}

/// Appends `later` to the statistics of `observers`, which share a name.
static LogicalResult record(ArrayRef<ObserveOp> observers,
                            const Statistics &later) {
  for (ObserveOp observer : observers) {
    StatisticsAttr old = observer.getStatisticsAttr();
    Statistics stats = old ? old.getValue() : Statistics();
    stats.merge(later);
    if (llvm::Error error = stats.verify())
      return emitError(observer.getLoc())
             << "cannot merge the statistics of '" << observer.getName()
             << "': " << toString(std::move(error));
    observer.setStatisticsAttr(
        StatisticsAttr::get(observer.getContext(), stats));
  }
  if (ObserveOp first = observers.front(); later.nonFinite != 0)
    emitWarning(first.getLoc())
        << "'" << first.getName() << "' has " << later.nonFinite
        << (later.nonFinite == 1 ? " value that is" : " values that are")
        << " NaN or infinite, among " << later.nonFinite + later.count
        << "; ranges leave them out";
  return success();
}

SmallVector<ObserveOp> qopt::addObservers(ModuleOp module,
                                          ArrayRef<Layer> layers) {
  llvm::StringSet<> taken;
  module.walk([&](ObserveOp observer) { taken.insert(observer.getName()); });
  SmallVector<ObserveOp> added;
  for (const Layer &layer : layers) {
    if (!layer.floatInput || layer.getObserver())
      continue;
    std::string name = layer.name;
    for (unsigned number = 1; !taken.insert(name).second; ++number)
      name = llvm::formatv("{0}_{1}", layer.name, number);
    OpBuilder builder(layer.floatInput->getOwner());
    added.push_back(ObserveOp::create(builder, layer.op->getLoc(),
                                      layer.floatInput->get(), name,
                                      StatisticsAttr()));
    layer.floatInput->set(added.back());
  }
  return added;
}

//===----------------------------------------------------------------------===//
// Running the model
//===----------------------------------------------------------------------===//

static SmallVector<StringRef> getNames(const ObserversByName &observers) {
  return llvm::to_vector(llvm::make_first_range(observers));
}

static LogicalResult recordAll(const ObserversByName &observers,
                               const FailureOr<Observations> &observations,
                               func::FuncOp entry) {
  if (failed(observations))
    return failure();
  for (const auto &[name, named] : observers) {
    if (auto seen = observations->find(name); seen == observations->end())
      emitWarning(named.front()->getLoc())
          << "'" << name << "' is not calibrated: it is in a loop or a branch, "
          << "or '" << entry.getName() << "' never calls it";
    else if (failed(record(named, seen->second)))
      return failure();
  }
  return success();
}

LogicalResult qopt::calibrate(ModuleOp module, ArrayRef<ObserveOp> observers,
                              const ModelRunnerOptions &options) {
  FailureOr<ModelRunner> runner = ModelRunner::create(module, options);
  if (failed(runner))
    return failure();
  if (observers.empty())
    return success();
  SetVector<ObserveOp> distinct(observers.begin(), observers.end());
  ObserversByName byName = groupByName(distinct.getArrayRef());
  return recordAll(byName, observe(*runner, getNames(byName)),
                   runner->getEntry());
}

/// Spells the name and the place of each observer, which the fingerprint of a
/// model leaves out.
static std::string describeObservers(ModuleOp module) {
  std::string text;
  llvm::raw_string_ostream os(text);
  DenseMap<Value, size_t> numbers;
  auto number = [&](ValueRange values) {
    for (Value value : values)
      numbers.try_emplace(value, numbers.size());
  };
  module.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (!op->hasTrait<OpTrait::ConstantLike>())
      number(op->getResults());
    for (Region &region : op->getRegions())
      for (Block &block : region)
        number(block.getArguments());
    if (auto observer = dyn_cast<ObserveOp>(op))
      os << observer.getName().size() << ':' << observer.getName() << ' '
         << numbers.lookup(op->getOperand(0)) << '\n';
  });
  return text;
}

/// Saves one shard, or records what all of them saw.
static LogicalResult calibrateInShards(ModuleOp module,
                                       const ObserversByName &observers,
                                       const ModelRunnerOptions &options,
                                       const ShardOptions &sharding) {
  FailureOr<ModelRunner> runner = ModelRunner::create(module, options);
  if (failed(runner))
    return failure();
  FailureOr<Shards> shards = Shards::open(sharding, "qopt-calibrate", *runner);
  if (failed(shards))
    return failure();
  shards->requireDigest("observers", describeObservers(module),
                        "other observers");
  SmallVector<StringRef> names = getNames(observers);
  if (sharding.isShard())
    return observeShard(*runner, names, *shards);
  return recordAll(observers, mergeObservations(*runner, names, *shards),
                   runner->getEntry());
}

//===----------------------------------------------------------------------===//
// Tables
//===----------------------------------------------------------------------===//

static LogicalResult loadTable(ModuleOp module, StringRef path,
                               const ObserversByName &observers) {
  auto fail = [&] {
    return emitError(module.getLoc())
           << "cannot load statistics from '" << path << "': ";
  };
  llvm::Expected<StatisticsTable> table = readStatisticsTable(path);
  if (!table)
    return fail() << toString(table.takeError());
  for (const NamedStatistics &entry : *table) {
    const auto *named = observers.find(entry.name);
    // JSON holds a name that is not UTF-8 with replacement characters.
    if (named == observers.end())
      named = llvm::find_if(observers, [&](const auto &known) {
        return llvm::json::fixUTF8(known.first) == entry.name;
      });
    if (named == observers.end())
      return fail() << "the model has no layer or observer '" << entry.name
                    << "'"
                    << suggest(entry.name,
                               llvm::to_vector_of<std::string>(
                                   llvm::make_first_range(observers)));
    if (failed(record(named->second, entry.statistics)))
      return failure();
  }
  return success();
}

static LogicalResult saveTable(ModuleOp module, StringRef path,
                               const ObserversByName &observers) {
  StatisticsTable table;
  for (const auto &[name, named] : observers)
    if (StatisticsAttr stats = ObserveOp(named.front()).getStatisticsAttr())
      table.push_back({name.str(), stats.getValue()});
  if (llvm::Error error = writeFile(
          path, [&](raw_ostream &os) { writeStatisticsTable(table, os); }))
    return emitError(module.getLoc(), toString(std::move(error)));
  return success();
}

namespace {
class CalibratePass
    : public ModelRunningPass<qopt::impl::CalibratePassBase<CalibratePass>> {
public:
  using ModelRunningPass::ModelRunningPass;

  void runOnOperation() override {
    if (failed(run(getOperation())))
      signalPassFailure();
  }

private:
  LogicalResult run(ModuleOp module) const;
};
} // namespace

LogicalResult CalibratePass::run(ModuleOp module) const {
  llvm::Expected<ShardOptions> sharding =
      ShardOptions::parse(shard, saveShard, llvm::to_vector(merge));
  if (!sharding)
    return report(sharding.takeError(), module.getLoc());
  if (sharding->isShard() && !merge.empty())
    return emitError(module.getLoc()) << "give shard= or merge=, not both";

  addObservers(module, exposeLayers(module).layers);
  SmallVector<ObserveOp> observers = getObservers(module);
  if (observers.empty())
    emitWarning(module.getLoc())
        << "nothing to calibrate: the model has no matmul or convolution with "
           "a constant weight, and no 'qopt.observe'";
  if (reset)
    for (ObserveOp observer : observers)
      observer.removeStatisticsAttr();

  ObserversByName byName = groupByName(observers);
  for (const std::string &path : load)
    if (failed(loadTable(module, path, byName)))
      return failure();
  auto hasStatistics = [](ObserveOp op) { return op.getStatisticsAttr(); };
  // With no data, a table can still be loaded, or saved from the IR.
  bool onlyTables = data.empty() && !sharding->isUsed() &&
                    (!load.empty() ||
                     (!save.empty() && llvm::any_of(observers, hasStatistics)));
  if (onlyTables) {
    for (auto &[name, named] : byName)
      if (!hasStatistics(named.front()))
        emitWarning(named.front().getLoc())
            << "'" << name << "' has no statistics";
  } else if (failed(sharding->isUsed()
                        ? calibrateInShards(module, byName, getRunnerOptions(),
                                            *sharding)
                        : calibrate(module, observers, getRunnerOptions()))) {
    return failure();
  }
  if (save.empty() || sharding->isShard())
    return success();
  return saveTable(module, save, byName);
}

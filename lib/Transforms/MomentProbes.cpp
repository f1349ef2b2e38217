//===- MomentProbes.cpp - Runs a model to sum its moments -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/MomentProbes.h"

#include "Support/Progress.h"
#include "Transforms/RewriteUtils.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::qopt;

Arithmetic qopt::chooseArithmetic(const EvaluatorOptions &options) {
  return options.target == "reference" ? Arithmetic::Portable
                                       : Arithmetic::Native;
}

/// How many rows of `width` values are summed at once. The number is fixed, so
/// that the sums do not depend on how samples are batched.
static int64_t getChunkRows(int64_t width) {
  constexpr int64_t kUsualRows = 512, kMostValues = 1 << 23;
  return std::clamp<int64_t>(kMostValues / width, 1, kUsualRows);
}

double MomentProbe::getFullBytes() const {
  auto side = static_cast<double>(columns);
  return input
             ? side * side * static_cast<double>(getNumGroups()) * sizeof(float)
             : 0;
}

int64_t MomentProbe::getBufferBytes() const {
  int64_t width = getNumGroups() * columns;
  return input ? getChunkRows(width) * width * int64_t{sizeof(float)} : 0;
}

static Value getUnobservedInput(const Layer &layer) {
  Value input = layer.input->get();
  while (auto observer = input.getDefiningOp<ObserveOp>())
    input = observer.getInput();
  return input;
}

std::vector<MomentProbe>
qopt::makeProbes(ArrayRef<Layer> layers,
                 SmallVectorImpl<size_t> &probeOfLayer) {
  std::vector<MomentProbe> probes;
  DenseMap<Value, SmallVector<size_t, 1>> probesOfValue;
  for (auto [position, layer] : llvm::enumerate(layers)) {
    MomentProbe probe{position,           layer.name, layer.rows, layer.columns,
                      !layer.contraction, {},         {}};
    if (probe.isLookup)
      probe.lookup = LookupPattern::get(layer);
    else
      probe.input = InputPattern::get(layer);
    if (probe.input) {
      SmallVector<size_t, 1> &known = probesOfValue[getUnobservedInput(layer)];
      const size_t *same = llvm::find_if(
          known, [&](size_t at) { return probes[at].input == probe.input; });
      if (same != known.end()) {
        probeOfLayer.push_back(*same);
        continue;
      }
      known.push_back(probes.size());
    }
    probeOfLayer.push_back(probes.size());
    probes.push_back(std::move(probe));
  }
  return probes;
}

/// Makes `entry` return what `probes` read. Returns the results for each: one
/// for each time that its layer is called.
static std::vector<SmallVector<unsigned>>
returnProbedValues(func::FuncOp entry, ArrayRef<MomentProbe> probes) {
  auto module = entry->getParentOfType<ModuleOp>();
  std::vector<Layer> layers = findLayers(module).layers;
  // Observers mark the values, since calls are yet to be inlined.
  llvm::StringMap<size_t> marks;
  for (auto [position, probe] : llvm::enumerate(probes)) {
    if (!probe.input && !probe.lookup)
      continue;
    const Layer &layer = layers[probe.layer];
    Value value = probe.lookup ? probe.lookup->buildIndices(layer)
                               : getUnobservedInput(layer);
    std::string name = llvm::formatv("qopt.probe.{0}", position);
    marks[name] = position;
    OpBuilder builder(layer.op);
    ObserveOp::create(builder, layer.op->getLoc(), value, name,
                      StatisticsAttr());
  }

  std::vector<SmallVector<unsigned>> resultsOfProbe(probes.size());
  for (auto &[results, names] :
       returnObservedValues(entry, llvm::to_vector(marks.keys())))
    for (StringRef name : names)
      resultsOfProbe[marks.at(name)] = results;
  module.walk([&](ObserveOp observer) {
    if (marks.contains(observer.getName()) && observer->use_empty())
      observer.erase();
  });
  return resultsOfProbe;
}

namespace {
/// Sums the values of one probe, batch by batch.
class ProbeAccumulator {
public:
  ProbeAccumulator(const MomentProbe &probe, bool wantsFull,
                   Arithmetic arithmetic)
      : probe(probe), arithmetic(arithmetic),
        width(probe.getNumGroups() * probe.columns) {
    if (probe.isLookup) {
      sums.reads.resize(probe.rows);
      return;
    }
    sums.diagonal =
        Moments(MomentKind::Diagonal, probe.columns, probe.getNumGroups());
    if (wantsFull)
      sums.full =
          Moments(MomentKind::Full, probe.columns, probe.getNumGroups());
    buffer.resize(probe.getBufferBytes() / sizeof(float));
  }

  LogicalResult add(const Tensor &value, const Batch &batch) {
    if (probe.lookup) {
      probe.lookup->count(value, batch, sums.reads);
      return success();
    }
    return probe.input->gather(value.toFloat(), batch, [&] {
      if (used == buffer.size())
        flush();
      return &buffer[std::exchange(used, used + width)];
    });
  }

  ProbeSums finish() {
    if (used != 0)
      flush();
    return std::move(sums);
  }

private:
  void flush() {
    ArrayRef<float> rows(buffer.data(), std::exchange(used, 0));
    sums.diagonal.add(rows, arithmetic);
    if (sums.full.getKind() == MomentKind::Full)
      sums.full.add(rows, arithmetic);
  }

  const MomentProbe &probe;
  Arithmetic arithmetic;
  size_t width;
  ProbeSums sums;
  std::vector<float> buffer;
  size_t used = 0;
};
} // namespace

FailureOr<std::vector<ProbeSums>> qopt::runProbes(const ModelRunner &runner,
                                                  ArrayRef<MomentProbe> probes,
                                                  ArrayRef<bool> wantsFull,
                                                  StringRef title) {
  std::vector<SmallVector<unsigned>> resultsOfProbe;
  std::optional<ProgressBar> progress(std::in_place, "compiling", 1);
  auto executable = runner.compile([&](func::FuncOp copy) {
    resultsOfProbe = returnProbedValues(copy, probes);
    return success();
  });
  progress.reset();
  if (failed(executable))
    return failure();

  std::vector<ProbeAccumulator> accumulators;
  for (auto [probe, isFull] : llvm::zip_equal(probes, wantsFull))
    accumulators.emplace_back(probe, isFull,
                              chooseArithmetic(runner.getOptions().evaluator));
  auto addBatch = [&](const Batch &batch) -> LogicalResult {
    FailureOr<SmallVector<Tensor>> values = (*executable)->run(batch.inputs);
    if (failed(values))
      return failure();
    for (auto [probe, accumulator, results] :
         llvm::zip_equal(probes, accumulators, resultsOfProbe))
      for (unsigned result : results)
        if (failed(accumulator.add((*values)[result], batch)))
          return emitError(runner.getEntry().getLoc())
                 << "the data gives layer '" << probe.name
                 << "' an input of shape "
                 << formatShape((*values)[result].getShape())
                 << ", which is too small for it";
    return success();
  };
  if (failed(runner.forEachBatch(title, addBatch)))
    return failure();

  std::vector<ProbeSums> sums;
  sums.reserve(probes.size());
  for (ProbeAccumulator &accumulator : accumulators)
    sums.push_back(accumulator.finish());
  return sums;
}

//===- StepRunner.cpp - Runs trials on a model compiled once --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/Sensitivity/Rounding.h"
#include "Analysis/Sensitivity/Steps.h"
#include "Analysis/Sensitivity/TrialRunner.h"

using namespace mlir;
using namespace mlir::qopt;
using Form = Change::Form;

/// The live values of one batch, by slot.
using Slots = DenseMap<unsigned, Tensor>;

/// Returns the scheme that `word` stands for on an `operand` of `product`: as
/// for a layer's input, a row is what one sum reads.
static Scheme getOperandScheme(Operation *product, unsigned operand,
                               const SchemeWord &word,
                               ArrayRef<int64_t> shape) {
  if (word.grain == SchemeWord::Grain::Tensor)
    return {word.format, Granularity::perTensor()};
  auto op = cast<linalg::LinalgOp>(product);
  AffineMap map = op.getMatchingIndexingMap(op.getDpsInputOperand(operand));
  SmallVector<unsigned> reductions;
  op.getReductionDims(reductions);
  SmallVector<int64_t> tile(shape.size(), 1);
  int64_t innermost = 0;
  for (auto [dim, expr] : llvm::enumerate(map.getResults())) {
    auto loop = dyn_cast<AffineDimExpr>(expr);
    if (loop && llvm::is_contained(reductions, loop.getPosition())) {
      tile[dim] = shape[dim];
      innermost = static_cast<int64_t>(dim);
    }
  }
  return {word.format, word.grain == SchemeWord::Grain::Block
                           ? Granularity::perBlock(innermost, word.blockSize)
                           : Granularity::perTile(tile)};
}

/// Relabels the signedness of an integer tensor, which MLIR's types lack.
static Tensor withSignOf(const TensorSpec &spec, const Tensor &tensor) {
  if (isFloat(spec.dtype) ||
      getByteWidth(spec.dtype) != getByteWidth(tensor.getDType()))
    return tensor;
  return tensor.view(spec.dtype, tensor.getShape());
}

namespace {
class CompiledSteps : public StepRunner {
public:
  CompiledSteps(const Subject &subject, StepProgram program,
                Executables functions, TensorSpec resultSpec)
      : subject(subject), steps(std::move(program.steps)),
        result(program.result), resultSpec(std::move(resultSpec)),
        functions(std::move(functions)) {}

  FailureOr<int64_t> add(const Batch &batch) override;
  void clear() override {
    StepRunner::clear();
    prefix.clear();
    position = 0;
  }
  size_t getStart(const Changes &changes) const override;
  LogicalResult run(const Changes &changes, size_t first,
                    Visitor visit) override;
  LogicalResult runLocally(const Changes &changes, size_t first,
                           Visitor visit) override;

private:
  Tensor getResult(const Slots &slots) const {
    return withSignOf(resultSpec, slots.at(result));
  }

  FailureOr<SmallVector<Tensor>> call(const Step::Call &call,
                                      const Slots &slots,
                                      SmallVector<Tensor> arguments = {}) const;
  Tensor passOn(const Step &step, const Changes &changes,
                const Slots &slots) const;
  FailureOr<SmallVector<Tensor>> makeWeights(const Step &step,
                                             const Changes &changes) const;
  FailureOr<SmallVector<Tensor>> callSwapped(const Step &step,
                                             SmallVector<Tensor> weights,
                                             const Slots &slots) const;
  LogicalResult runStep(const Step &step, const Changes &changes,
                        MutableArrayRef<Slots> states) const;
  FailureOr<std::vector<Slots>> fork(size_t start, size_t first);

  const Subject &subject;
  std::vector<Step> steps;
  unsigned result;
  TensorSpec resultSpec;
  Executables functions;
  /// The float values of each batch before the step at `position`.
  std::vector<Slots> prefix;
  size_t position = 0;
};
} // namespace

FailureOr<SmallVector<Tensor>>
CompiledSteps::call(const Step::Call &call, const Slots &slots,
                    SmallVector<Tensor> arguments) const {
  Executable &function = *functions[call.function];
  for (unsigned slot : call.inputs)
    arguments.push_back(withSignOf(
        function.getSignature().arguments[arguments.size()], slots.at(slot)));
  return function.run(arguments);
}

Tensor CompiledSteps::passOn(const Step &step, const Changes &changes,
                             const Slots &slots) const {
  size_t site = step.sites.front();
  auto found = changes.find(site);
  Form form = found == changes.end() ? Form::Float : found->second.input;
  const Tensor &value =
      slots.at(step.call.inputs[form == Form::Stored ? 1 : 0]);
  if (form != Form::Assumed)
    return value;

  const Sites &sites = subject.sites;
  SchemeWord word = found->second.config.getActivationWord();
  Scheme scheme =
      site < sites.numLayers
          ? getInputScheme(subject.parts.getLayers()[site], word)
          : getOperandScheme(sites.products[site - sites.numLayers -
                                            sites.roundTrips.size()],
                             step.operand, word, value.getShape());
  return roundActivation(value, scheme, word.method.value_or(Method()),
                         found->second.range);
}

/// Returns the weights for `step.swapped`, or none if all stay float. One that
/// a decoder gives is null.
FailureOr<SmallVector<Tensor>>
CompiledSteps::makeWeights(const Step &step, const Changes &changes) const {
  auto getForm = [&](size_t site) {
    auto found = changes.find(site);
    return found == changes.end() ? Form::Float : found->second.weight;
  };
  SmallVector<Tensor> weights;
  if (step.kind != Step::Kind::Op || llvm::all_of(step.sites, [&](size_t site) {
        return getForm(site) == Form::Float;
      }))
    return weights;
  for (size_t site : step.sites) {
    const Layer &layer = subject.parts.getLayers()[site];
    Tensor &weight = weights.emplace_back();
    if (getForm(site) == Form::Float) {
      weight = layOutWeight(layer, subject.getFloatMatrix(site));
    } else if (getForm(site) == Form::Assumed) {
      weight = roundWeight(layer, subject.getFloatMatrix(site),
                           changes.at(site).config.weights);
    } else if (getForm(site) == Form::Given) {
      FailureOr<std::vector<float>> values =
          changes.at(site).given->getValues();
      if (failed(values))
        return failure();
      weight = layOutWeight(layer, viewAsMatrix(layer, *values));
    }
  }
  return weights;
}

FailureOr<SmallVector<Tensor>>
CompiledSteps::callSwapped(const Step &step, SmallVector<Tensor> weights,
                           const Slots &slots) const {
  for (auto [weight, decoder] : llvm::zip_equal(weights, step.decoders)) {
    if (weight)
      continue;
    FailureOr<SmallVector<Tensor>> decoded = call(*decoder, slots);
    if (failed(decoded))
      return failure();
    weight = decoded->front();
  }
  return call(step.swapped, slots, std::move(weights));
}

/// All the batches take a step together, so each weight is rounded once and
/// only one is held.
LogicalResult CompiledSteps::runStep(const Step &step, const Changes &changes,
                                     MutableArrayRef<Slots> states) const {
  FailureOr<SmallVector<Tensor>> weights = makeWeights(step, changes);
  if (failed(weights))
    return failure();
  for (Slots &slots : states) {
    FailureOr<SmallVector<Tensor>> outputs;
    if (step.kind == Step::Kind::Operand || step.kind == Step::Kind::RoundTrip)
      outputs = SmallVector<Tensor>{passOn(step, changes, slots)};
    else if (weights->empty())
      outputs = call(step.call, slots);
    else
      outputs = callSwapped(step, *weights, slots);
    if (failed(outputs))
      return failure();
    for (unsigned slot : step.lastUses)
      slots.erase(slot);
    for (auto [slot, output] : llvm::zip_equal(step.outputs, *outputs))
      slots[slot] = std::move(output);
  }
  return success();
}

FailureOr<int64_t> CompiledSteps::add(const Batch &batch) {
  Slots slots;
  for (auto [slot, input] : llvm::enumerate(batch.inputs))
    slots[slot] = input;
  Slots start = slots;
  size_t peak = 0;
  for (const Step &step : steps) {
    if (failed(runStep(step, {}, slots)))
      return failure();
    size_t live = 0;
    for (const Tensor &value : llvm::make_second_range(slots))
      live += value.getNumBytes();
    peak = std::max(peak, live);
  }
  batches.push_back(batch);
  prefix.push_back(std::move(start));
  expected.push_back(getResult(slots));
  // The prefix and the trial each hold their live values.
  size_t bytes = 2 * peak + expected.back().getNumBytes();
  for (const Tensor &input : batch.inputs)
    bytes += input.getNumBytes();
  return static_cast<int64_t>(bytes);
}

size_t CompiledSteps::getStart(const Changes &changes) const {
  auto isChanged = [&](size_t site) { return changes.count(site) != 0; };
  return llvm::find_if(steps,
                       [&](const Step &step) {
                         return llvm::any_of(step.sites, isChanged);
                       }) -
         steps.begin();
}

/// Returns the float values before step `start` of the batches from `first` on.
FailureOr<std::vector<Slots>> CompiledSteps::fork(size_t start, size_t first) {
  assert(position <= start && "trials run in the order of their starts");
  for (; position < start; ++position)
    if (failed(runStep(steps[position], {}, prefix)))
      return failure();
  return ArrayRef(prefix).drop_front(first).vec();
}

LogicalResult CompiledSteps::run(const Changes &changes, size_t first,
                                 Visitor visit) {
  FailureOr<std::vector<Slots>> states = fork(getStart(changes), first);
  if (failed(states))
    return failure();
  for (const Step &step : ArrayRef(steps).drop_front(position))
    if (failed(runStep(step, changes, *states)))
      return failure();
  for (auto [i, slots] : llvm::enumerate(*states))
    if (failed(visit(first + i, expected[first + i], getResult(slots))))
      return failure();
  return success();
}

LogicalResult CompiledSteps::runLocally(const Changes &changes, size_t first,
                                        Visitor visit) {
  FailureOr<std::vector<Slots>> floats = fork(getStart(changes), first);
  if (failed(floats))
    return failure();
  auto isTarget = [&](const Step &step) {
    return step.kind != Step::Kind::Operand &&
           llvm::is_contained(step.sites, changes.rbegin()->first);
  };
  std::vector<Slots> states = *floats;
  // A site runs once for each call of its function.
  for (ArrayRef<Step> rest = ArrayRef(steps).drop_front(position);
       llvm::any_of(rest, isTarget); rest = rest.drop_front()) {
    const Step &step = rest.front();
    if (failed(runStep(step, {}, *floats)) ||
        failed(runStep(step, changes, states)))
      return failure();
    if (!isTarget(step))
      continue;
    for (auto [i, before, after] : llvm::enumerate(*floats, states))
      for (unsigned slot : step.outputs)
        if (failed(visit(first + i, before.at(slot), after.at(slot))))
          return failure();
    states = *floats;
  }
  return success();
}

FailureOr<std::unique_ptr<StepRunner>>
StepRunner::create(const Subject &subject) {
  const ModelRunnerOptions &options = subject.runner.getOptions();
  FailureOr<Signature> signature = getSignature(subject.runner.getEntry());
  if (failed(signature))
    return failure();
  StepProgram program;
  FailureOr<Executables> functions = compileFunctions(
      subject.parts.getModule(), options.evaluator,
      [&](ModuleOp copy) -> FailureOr<std::vector<std::string>> {
        program = splitIntoSteps(copy, options.evaluator.entry, options.result,
                                 subject.originals);
        // A model that returns an argument has no step to compile.
        if (program.functions.empty())
          return std::vector<std::string>{options.evaluator.entry};
        return program.functions;
      });
  if (failed(functions))
    return failure();
  return std::unique_ptr<StepRunner>(std::make_unique<CompiledSteps>(
      subject, std::move(program), std::move(*functions),
      signature->results[options.result]));
}

//===- DataSetTest.cpp - Tests of streamed samples ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Support/DataSet.h"

#include "qopt/Support/OutputFile.h"
#include "qopt/Support/TensorFile.h"
#include "llvm/Support/FileSystem.h"

#include <gtest/gtest.h>
#include <list>
#include <numeric>
#include <zip.h>

using namespace mlir;
using namespace mlir::qopt;
namespace fs = llvm::sys::fs;
using Integers = std::vector<int64_t>;
using Ranges = SmallVector<std::pair<int64_t, int64_t>>;

/// Returns `first`, `first + 1` and so on.
static Tensor iota(ArrayRef<int64_t> shape, int32_t first = 0) {
  Tensor tensor = Tensor::allocate(DType::Int32, shape);
  MutableArrayRef<int32_t> values = tensor.getValues<int32_t>();
  std::iota(values.begin(), values.end(), first);
  return tensor;
}

static Integers toIntegers(const Tensor &tensor) {
  Integers values(tensor.getNumElements());
  for (auto [i, value] : llvm::enumerate(values))
    value = tensor.getInteger(i);
  return values;
}

static TensorSpec argument(SmallVector<int64_t, 4> shape, StringRef name = "") {
  return {name.str(), DType::Int64, 64, /*isRawFloat=*/false, std::move(shape)};
}

namespace {
class DataSetTest : public testing::Test {
protected:
  void SetUp() override {
    ASSERT_FALSE(fs::createUniqueDirectory("qopt-data", folder));
    ASSERT_FALSE(fs::create_directory(path("many")));
  }
  void TearDown() override { ASSERT_FALSE(fs::remove_directories(folder)); }

  std::string path(StringRef name) const { return (folder + "/" + name).str(); }

  std::string save(StringRef name, const Tensor &tensor) const {
    llvm::cantFail(
        writeFile(path(name), [&](raw_ostream &os) { writeNpy(tensor, os); }));
    return path(name);
  }

  std::string
  saveArchive(StringRef name,
              ArrayRef<std::pair<std::string, Tensor>> arrays) const {
    zip_t *zip = zip_open(path(name).c_str(), ZIP_CREATE, nullptr);
    std::list<std::string> contents;
    for (const auto &[key, tensor] : arrays) {
      llvm::raw_string_ostream os(contents.emplace_back());
      writeNpy(tensor, os);
      zip_file_add(zip, (key + ".npy").c_str(),
                   zip_source_buffer(zip, os.str().data(), os.str().size(), 0),
                   0);
    }
    EXPECT_EQ(zip_close(zip), 0);
    return path(name);
  }

  /// Returns every batch, or none and the reason in `error`.
  std::vector<Batch> read(ArrayRef<TensorSpec> arguments) {
    std::vector<Batch> batches;
    llvm::Expected<DataSet> set = DataSet::open(options, arguments);
    error = llvm::toString(!set ? set.takeError()
                                : set->forEachBatch([&](const Batch &batch) {
                                    batches.push_back(batch);
                                    return true;
                                  }));
    if (!error.empty())
      return {};
    EXPECT_EQ(set->getNumBatches(), static_cast<int64_t>(batches.size()));
    for (auto [shape, input] :
         llvm::zip_equal(set->getFirstShapes(), batches.front().inputs))
      EXPECT_EQ(ArrayRef(shape), input.getShape());
    return batches;
  }

  void expectRefusal(ArrayRef<TensorSpec> arguments, StringRef message) {
    read(arguments);
    EXPECT_TRUE(StringRef(error).contains(message))
        << "expected '" << message.str() << "' in '" << error << "'";
  }

  SmallString<128> folder;
  DataOptions options;
  std::string error;
};
} // namespace

TEST_F(DataSetTest, PadsTheLastBatchOfAFixedSize) {
  options.data = save("x.npy", iota({5, 2}));
  options.labels = save("y.npy", iota({5}, 10));
  std::vector<Batch> batches = read({argument({3, 2})});
  ASSERT_EQ(batches.size(), 2U) << error;
  EXPECT_EQ(batches[0].inputs[0].getDType(), DType::Int64);
  EXPECT_EQ(toIntegers(batches[0].inputs[0]), (Integers{0, 1, 2, 3, 4, 5}));
  EXPECT_EQ(toIntegers(batches[1].inputs[0]), (Integers{6, 7, 8, 9, 8, 9}));
  EXPECT_EQ(toIntegers(batches[1].labels), (Integers{13, 14, kIgnoredLabel}));
  EXPECT_EQ(batches[1].size, 3);
  EXPECT_EQ(batches[1].numValid, 2);
}

TEST_F(DataSetTest, ShortensTheLastBatchOfADynamicSize) {
  options.data = save("x.npy", iota({33, 1}));
  EXPECT_EQ(read({argument({-1, 1})}).size(), 2U);
  options.batch = 10;
  std::vector<Batch> batches = read({argument({-1, 1})});
  ASSERT_EQ(batches.size(), 4U) << error;
  EXPECT_EQ(toIntegers(batches[3].inputs[0]), (Integers{30, 31, 32}));
  EXPECT_EQ(batches[3].size, 3);
}

TEST_F(DataSetTest, ReadsColumnMajorSamplesInBatches) {
  std::string header = "{'descr': '<i4', 'fortran_order': True, "
                       "'shape': (3, 2, 2)}";
  Tensor values = iota({12});
  options.data = path("x.npy");
  llvm::cantFail(writeFile(options.data, [&](raw_ostream &os) {
    os << "\x93NUMPY\1" << '\0' << static_cast<char>(header.size()) << '\0'
       << header << StringRef(values.getData(), values.getNumBytes());
  }));
  std::vector<Batch> batches = read({argument({1, 2, 2})});
  ASSERT_EQ(batches.size(), 3U) << error;
  EXPECT_EQ(toIntegers(batches[2].inputs[0]), (Integers{2, 8, 5, 11}));
}

TEST_F(DataSetTest, FindsArraysByNameOrInOrder) {
  options.data = saveArchive(
      "d.npz", {{"b", iota({1}, 2)}, {"y", iota({1}, 9)}, {"a", iota({1}, 1)}});
  auto getInputs = [&](StringRef first, StringRef second) {
    std::vector<Batch> batches =
        read({argument({1}, first), argument({1}, second)});
    return batches.empty() ? Integers{}
                           : Integers{batches[0].inputs[0].getInteger(0),
                                      batches[0].inputs[1].getInteger(0)};
  };
  EXPECT_EQ(getInputs("a", "b"), (Integers{1, 2}));
  options.labels = "y";
  EXPECT_EQ(getInputs("", ""), (Integers{2, 1}));
  EXPECT_EQ(getInputs("p", "q"), Integers{});
  EXPECT_NE(error.find("name no argument"), std::string::npos) << error;
  options.inputs = {"y", "a"};
  EXPECT_EQ(getInputs("a", "b"), (Integers{9, 1}));
}

TEST_F(DataSetTest, RepeatsArgumentsThatHoldNoSamples) {
  options.data = saveArchive(
      "d.npz", {{"t", iota({}, 7)}, {"x", iota({4})}, {"w", iota({3})}});
  std::vector<Batch> batches =
      read({argument({}), argument({2}), argument({3})});
  ASSERT_EQ(batches.size(), 2U) << error;
  EXPECT_EQ(toIntegers(batches[1].inputs[0]), (Integers{7}));
  EXPECT_EQ(toIntegers(batches[1].inputs[1]), (Integers{2, 3}));
  EXPECT_EQ(toIntegers(batches[1].inputs[2]), (Integers{0, 1, 2}));
}

TEST_F(DataSetTest, ReadsAFolderInNaturalOrder) {
  save("many/10.npy", iota({1, 5}));
  save("many/2.npy", iota({2, 3}));
  save("many/._2.npy", iota({}));
  save("many/notes.txt", iota({}));
  options.data = path("many");
  options.labels = save("y.npy", iota({3}));
  std::vector<Batch> batches = read({argument({-1, -1})});
  ASSERT_EQ(batches.size(), 2U) << error;
  EXPECT_EQ(batches[1].inputs[0].getShape(), (ArrayRef<int64_t>{1, 5}));
  EXPECT_EQ(toIntegers(batches[0].labels), (Integers{0, 1}));
  EXPECT_EQ(toIntegers(batches[1].labels), (Integers{2}));
}

TEST_F(DataSetTest, TakesLabelsFromEachArchive) {
  saveArchive("many/a.npz", {{"labels", iota({1, 2}, 5)}, {"x", iota({1, 2})}});
  saveArchive("many/b.npz", {{"labels", iota({1, 3}, 7)}, {"x", iota({1, 3})}});
  options.data = path("many");
  for (const std::string &labels : {std::string("labels"), options.data}) {
    options.labels = labels;
    std::vector<Batch> batches = read({argument({1, -1})});
    ASSERT_EQ(batches.size(), 2U) << error;
    EXPECT_EQ(toIntegers(batches[1].labels), (Integers{7, 8, 9}));
  }
}

TEST_F(DataSetTest, CountsNeitherPaddingNorMaskedPositions) {
  const int32_t mask[] = {1, 1, 0, 1, 0, 1};
  options.data = saveArchive(
      "d.npz", {{"ids", iota({2, 3})},
                {"mask", Tensor::copy(DType::Int32, {2, 3}, mask)}});
  options.mask = "mask";
  std::vector<Batch> batches = read({argument({4, 3}), argument({4, 3})});
  ASSERT_EQ(batches.size(), 1U) << error;
  const Batch &batch = batches[0];
  Ranges tokens = {{0, 20}, {30, 40}, {50, 60}};
  EXPECT_EQ(batch.getCountedRanges({4, 3, 10}), tokens);
  EXPECT_EQ(batch.getCountedRanges({12, 10}), tokens);
  EXPECT_EQ(batch.getCountedRanges({1, 12, 10}), tokens);
  EXPECT_EQ(batch.getCountedRanges({4, 10}), (Ranges{{0, 20}}));
  EXPECT_EQ(batch.getCountedRanges({8, 5}), (Ranges{{0, 20}}));
  EXPECT_EQ(batch.getCountedRanges({7}), (Ranges{{0, 7}}));
  EXPECT_EQ(batch.getCountedRanges({}), (Ranges{{0, 1}}));
  EXPECT_EQ(batch.getCountedRanges({4, 0}), Ranges{});
}

TEST_F(DataSetTest, RefusesDataThatDoesNotFit) {
  options.data = path("many");
  expectRefusal({argument({1})}, "holds no .npy or .npz file");
  options.data = save("empty.npy", iota({0, 2}));
  expectRefusal({argument({1, 2})}, "shape [0, 2] is empty");
  options.data = save("x.npy", iota({4, 2}));
  expectRefusal({argument({1, 3})}, "stacked to shape [?, 3], but got [4, 2]");
  expectRefusal({argument({})}, "no argument with an axis of samples");
  expectRefusal({argument({1, 2}), argument({1})}, "expected 2 array(s)");
  options.batch = 2;
  expectRefusal({argument({1, 2})}, "takes batches of 1, but 'batch' is 2");
  options.batch = -1;
  expectRefusal({argument({-1, 2})}, "expected a positive 'batch'");
}

TEST_F(DataSetTest, RefusesNamesThatDoNotFit) {
  options.data = saveArchive("d.npz", {{"ids", iota({2})}, {"b", iota({3})}});
  expectRefusal({argument({1}), argument({1})}, "expected 2 samples like");
  expectRefusal({argument({1})}, "choose among them with 'inputs'");
  expectRefusal({argument({1}, "ids"), argument({1})},
                "argument 1 has no name");
  options.mask = "idz";
  expectRefusal({argument({1}, "ids")}, "did you mean 'ids'?");
  options.inputs = {"tokens"};
  expectRefusal({argument({1})}, "the choices are 'ids', 'b'");
  options.inputs = {"ids", "b"};
  expectRefusal({argument({1})}, "expected 1 names in 'inputs'");
}

TEST_F(DataSetTest, RefusesLabelsThatDoNotFit) {
  options.data = save("x.npy", iota({4}));
  options.labels = save("few.npy", iota({3}));
  expectRefusal({argument({1})}, "labels for 4 samples, but got shape [3]");
  options.labels = save("float.npy", iota({4}).toFloat());
  expectRefusal({argument({1})}, "expected integer labels, but got float32");
  save("many/1.npy", iota({2}));
  save("many/2.npy", iota({2}));
  options.labels = path("many");
  expectRefusal({argument({1})}, "expected 1 file(s) of labels");
  options.data = path("many");
  options.labels = path("few.npy");
  expectRefusal({argument({1})}, "labels for 4 samples, but got shape [3]");
}

TEST_F(DataSetTest, ReadsAnyRangeOfSamplesWithItsLabels) {
  save("many/1.npy", iota({3, 1}));
  save("many/2.npy", iota({4, 1}, 3));
  options.data = path("many");
  options.labels = save("y.npy", iota({7}, 10));
  for (int64_t first = 0; first < 7; ++first) {
    for (int64_t count = 0; first + count <= 7; ++count) {
      options.firstSample = first;
      options.numSamples = count;
      int64_t next = first;
      for (const Batch &batch : read({argument({2, 1})})) {
        for (int64_t i = 0; i < batch.numValid; ++i, ++next) {
          EXPECT_EQ(batch.inputs[0].getInteger(i), next);
          EXPECT_EQ(batch.labels.getInteger(i), next + 10);
        }
      }
      EXPECT_EQ(next, count == 0 ? 7 : first + count) << error;
    }
  }
  options.numSamples = 2;
  expectRefusal({argument({2, 1})}, "expected at least 8 samples");
}

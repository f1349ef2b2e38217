//===- Lanes.cpp - Rounds a row in each vector lane -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Algorithms/Kernels/Kernels.h"

using namespace mlir::qopt::algorithms;

#if defined(__AVX512F__)
static constexpr int64_t kLanes = 16;
#elif defined(__AVX__)
static constexpr int64_t kLanes = 8;
#else
static constexpr int64_t kLanes = 4;
#endif

using Floats = float __attribute__((ext_vector_type(kLanes)));
using Ints = int32_t __attribute__((ext_vector_type(kLanes)));

static Floats load(const float *from) {
  Floats x;
  __builtin_memcpy(&x, from, sizeof(x));
  return x;
}

static void store(float *to, Floats x) { __builtin_memcpy(to, &x, sizeof(x)); }

/// A NaN gives `low`, so that every result is a level or a scale.
static Floats clamp(Floats x, Floats low, Floats high) {
  x = x > low ? x : low;
  return x < high ? x : high;
}

/// Rounds values below 2^22 to integers, ties to even.
static Floats roundEven(Floats x) { return (x + 0x1.8p23F) - 0x1.8p23F; }

/// Rounds to a value of `grid` that is at least `low`, ties to even.
static Floats roundToGrid(Floats x, const FloatGrid &grid, float low) {
  x = clamp(x, low, grid.max);
  if (grid.droppedBits == 0)
    return x;
  auto dropped = static_cast<int32_t>(grid.droppedBits);
  auto bits = __builtin_bit_cast(Ints, x);
  bits += (1 << (dropped - 1)) - 1 + ((bits >> dropped) & 1);
  auto normal = __builtin_bit_cast(Floats, bits >> dropped << dropped);
  float magic = grid.minPositive * 0x1p23F;
  return x < grid.minNormal ? (x + magic) - magic : normal;
}

static Floats narrowScale(Floats scale, const Grid &grid) {
  return roundToGrid(scale, grid.scale, grid.scale.minPositive);
}

namespace {
/// Finds the nearest level under given zero points.
template <Grid::Kind Kind>
struct LevelRounder {
  const Grid &grid;

  Floats operator()(Floats quotient, Floats zeroPoint) const {
    if constexpr (Kind == Grid::Kind::Integer) {
      return roundEven(
          clamp(quotient, grid.min - zeroPoint, grid.max - zeroPoint));
    } else if constexpr (Kind == Grid::Kind::Float) {
      Floats magnitude = __builtin_elementwise_abs(quotient);
      return __builtin_elementwise_copysign(
          roundToGrid(magnitude, grid.element, 0), quotient);
    } else if constexpr (Kind == Grid::Kind::NF4) {
      Floats level = grid.levels[0];
      for (int i = 0; i < 15; ++i)
        level =
            quotient > grid.thresholds[i] ? Floats(grid.levels[i + 1]) : level;
      return level;
    } else {
      return quotient < 0.0F ? Floats(-1.0F) : Floats(1.0F);
    }
  }
};
} // namespace

/// Calls `body(round, lane)` for the first lane of each vector of `panel`.
template <typename Body>
static void forEachVector(const PanelView &panel, Body body) {
  auto run = [&](auto round) {
    for (int64_t lane = 0; lane < panel.weights.rows; lane += kLanes)
      body(round, lane);
  };
  switch (panel.grid.kind) {
  case Grid::Kind::Integer:
    return run(LevelRounder<Grid::Kind::Integer>{panel.grid});
  case Grid::Kind::Float:
    return run(LevelRounder<Grid::Kind::Float>{panel.grid});
  case Grid::Kind::NF4:
    return run(LevelRounder<Grid::Kind::NF4>{panel.grid});
  case Grid::Kind::Binary:
    return run(LevelRounder<Grid::Kind::Binary>{panel.grid});
  }
}

static void roundToNearest(const PanelView &panel) {
  // `binary` takes the sign of x, which the quotient loses if it underflows.
  bool divides = panel.grid.kind != Grid::Kind::Binary;
  forEachVector(panel, [&](auto round, int64_t lane) {
    for (int64_t block = 0, j = 0; block < panel.scales.columns; ++block) {
      Floats scale = load(panel.scales[block] + lane);
      Floats zeroPoint = load(panel.zeroPoints[block] + lane);
      for (int64_t end = j + panel.blockSize;
           j < end && j < panel.weights.columns; ++j) {
        Floats x = load(panel.weights[j] + lane);
        store(panel.levels[j] + lane,
              round(divides ? x / scale : x, zeroPoint));
      }
    }
  });
}

//===----------------------------------------------------------------------===//
// Scale search
//===----------------------------------------------------------------------===//

namespace {
/// Keeps, in each lane, the best scale and zero point tried so far.
template <typename Round>
struct ScaleTrials {
  Round round;
  ConstView values;
  const float *importance;
  Floats scale;
  Floats zeroPoint;
  /// Errors are counted in first scales, so that their squares stay in range.
  Floats unit = 1.0F / scale;
  Floats error = measure(scale, zeroPoint);

  Floats measure(Floats s, Floats z) const {
    Floats inverse = 1.0F / s, sum = 0.0F;
    for (int64_t j = 0; j < values.columns; ++j) {
      Floats x = load(values[j]);
      Floats e = (round(x * inverse, z) * s - x) * unit;
      sum += e * e * importance[j];
    }
    return sum;
  }

  void consider(Floats s, Floats z) {
    const Grid &grid = round.grid;
    s = narrowScale(s, grid);
    z = roundEven(clamp(z, grid.min, grid.max));
    Floats e = measure(s, z);
    Ints better = e < error;
    scale = better ? s : scale;
    zeroPoint = better ? z : zeroPoint;
    error = better ? e : error;
  }

  /// Tries the least-squares scale of the present levels.
  void refit() {
    Floats inverse = 1.0F / scale, cross = 0.0F, square = 0.0F;
    for (int64_t j = 0; j < values.columns; ++j) {
      Floats quotient = load(values[j]) * inverse;
      Floats level = round(quotient, zeroPoint);
      cross += level * importance[j] * quotient;
      square += level * importance[j] * level;
    }
    consider(scale * (cross / square), zeroPoint);
  }

  void search() {
    const Grid &grid = round.grid;
    // Both ends of the range together.
    Floats s = scale, z = zeroPoint;
    static constexpr float kBothEnds[] = {2.0F,  1.5F,  1.2F,  0.95F, 0.9F,
                                          0.85F, 0.8F,  0.74F, 0.68F, 0.6F,
                                          0.52F, 0.44F, 0.35F, 0.25F};
    for (float factor : kBothEnds)
      consider(s * factor, z);

    // Each end alone.
    static constexpr float kOneEnd[] = {1.2F, 1.08F, 0.93F, 0.85F, 0.75F, 0.6F};
    for (int side = 0; grid.isAffine && side < 2; ++side) {
      float end = side ? grid.max : grid.min;
      s = scale, z = zeroPoint;
      for (float factor : kOneEnd)
        consider(s * factor, end - (end - z) / factor);
    }

    // Steps that move the outer levels by a fraction of their spacing, to find
    // a grid that the important values happen to lie on.
    float step = 0.02F;
    if (grid.kind == Grid::Kind::Integer && grid.max - grid.min > 15)
      step = 0.3F / (grid.max - grid.min);
    s = scale, z = zeroPoint;
    int reach = grid.isAffine ? 1 : 0;
    for (int shift = -reach; shift <= reach; ++shift)
      for (int k = shift ? -3 : -6; k <= 6; ++k)
        consider(s * (1 + static_cast<float>(k) * step),
                 z + static_cast<float>(shift));
    refit();
    refit();
  }
};
} // namespace

static void searchScales(const PanelView &panel, int64_t block,
                         ConstView values, const float *importance) {
  forEachVector(panel, [&](auto round, int64_t lane) {
    float *scales = panel.scales[block] + lane;
    float *zeroPoints = panel.zeroPoints[block] + lane;
    ScaleTrials<decltype(round)> trials{
        round,
        {values.data + lane, kLanes, values.columns, values.stride},
        importance,
        load(scales),
        load(zeroPoints)};
    trials.search();
    store(scales, trials.scale);
    store(zeroPoints, trials.zeroPoint);
  });
}

//===----------------------------------------------------------------------===//
// Error feedback and descent
//===----------------------------------------------------------------------===//

static void roundWithFeedback(const PanelView &panel, const int64_t *order,
                              ConstView feedback, View errors) {
  forEachVector(panel, [&](auto round, int64_t lane) {
    for (int64_t k = errors.columns - 1; k >= 0; --k) {
      int64_t column = order[k], block = column / panel.blockSize;
      Floats scale = load(panel.scales[block] + lane);
      Floats x = load(panel.weights[column] + lane);
      Floats level = round((x + load(errors[k] + lane)) / scale,
                           load(panel.zeroPoints[block] + lane));
      Floats error = x - level * scale;
      store(panel.levels[column] + lane, level);
      store(errors[k] + lane, error);
      for (int64_t j = k - 1; j >= 0; --j)
        store(errors[j] + lane,
              load(errors[j] + lane) + error * feedback[j][k]);
    }
  });
}

/// With levels c, changing the scale by t changes D H D' by
/// t (2 c . gradient + t c H c').
static void refitScales(const PanelView &panel, int64_t block, int64_t offset,
                        ConstView products, View gradient) {
  int64_t first = block * panel.blockSize, count = panel.levels.columns - first;
  count = count < panel.blockSize ? count : panel.blockSize;
  for (int64_t lane = 0; lane < gradient.rows; lane += kLanes) {
    Floats slope = 0.0F, curvature = 0.0F;
    for (int64_t j = 0; j < count; ++j) {
      Floats level = load(panel.levels[first + j] + lane);
      slope += level * load(gradient[offset + j] + lane);
      curvature += level * load(products[offset + j] + lane);
    }
    Floats old = load(panel.scales[block] + lane);
    Floats scale = narrowScale(old - slope / curvature, panel.grid);
    Floats change = scale - old;
    scale = change * (2.0F * slope + change * curvature) < 0.0F ? scale : old;
    store(panel.scales[block] + lane, scale);
    change = scale - old;
    for (int64_t j = 0; j < gradient.columns; ++j)
      store(gradient[j] + lane,
            load(gradient[j] + lane) + change * load(products[j] + lane));
  }
}

static void descend(const PanelView &panel, int64_t first, ConstView hessian,
                    View gradient, View changes) {
  forEachVector(panel, [&](auto round, int64_t lane) {
    for (int64_t k = 0; k < gradient.columns; ++k) {
      int64_t column = first + k, block = column / panel.blockSize;
      Floats scale = load(panel.scales[block] + lane);
      Floats old = load(panel.levels[column] + lane);
      Floats step = load(gradient[k] + lane) / hessian[k][k] / scale;
      Floats level = round(old - step, load(panel.zeroPoints[block] + lane));
      Floats change = (level - old) * scale;
      store(changes[k] + lane, change);
      if (!__builtin_reduce_or(level != old))
        continue;
      store(panel.levels[column] + lane, level);
      for (int64_t j = k + 1; j < gradient.columns; ++j)
        store(gradient[j] + lane,
              load(gradient[j] + lane) + change * hessian[k][j]);
    }
  });
}

const LaneKernels mlir::qopt::algorithms::QOPT_ISA::kLaneKernels = {
    roundToNearest, searchScales, roundWithFeedback, refitScales, descend};

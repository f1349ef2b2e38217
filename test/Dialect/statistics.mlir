// RUN: qopt-opt %s --split-input-file --verify-diagnostics | FileCheck %s

// CHECK: #qopt.statistics<count = 3, non_finite = 2, min = 0.000000e+00, max = 1.000000e+00, abs_sum = 2.000000e+00, batches = 1, {{.*}} histogram = [0, 1, 1, 16256, 1, 2]>
module attributes {test.s = #qopt.statistics<count = 3, non_finite = 2, min = 0.0, max = 1.0, abs_sum = 2.0, batches = 1, first_min = 0.0, first_max = 1.0, moving_min = 0.0, moving_max = 1.0, histogram = [0, 1, 1, 16256, 1, 2]>} {}

// -----

// T1.
// expected-error @below {{histogram must hold the 2 counted values, got 1}}
#s = #qopt.statistics<count = 2, non_finite = 0, min = 0.0, max = 0.0, abs_sum = 0.0, batches = 1, first_min = 0.0, first_max = 0.0, moving_min = 0.0, moving_max = 0.0, histogram = [0, 1, 1]>

// -----

// T1.
// expected-error @below {{histogram run must have 1 to 1 counts, got 5}}
#s = #qopt.statistics<count = 1, non_finite = 0, min = 0.0, max = 0.0, abs_sum = 0.0, batches = 1, first_min = 0.0, first_max = 0.0, moving_min = 0.0, moving_max = 0.0, histogram = [0, 5, 1]>

// -----

// T2.
// expected-error @below {{min must not exceed max}}
#s = #qopt.statistics<count = 1, non_finite = 0, min = 1.0, max = 0.0, abs_sum = 0.0, batches = 1, first_min = 0.0, first_max = 0.0, moving_min = 0.0, moving_max = 0.0, histogram = [0, 1, 1]>

// -----

// T2.
// expected-error @below {{an extreme must be finite}}
#s = #qopt.statistics<count = 1, non_finite = 0, min = 0.0, max = 0x7F800000, abs_sum = 0.0, batches = 1, first_min = 0.0, first_max = 0.0, moving_min = 0.0, moving_max = 0.0, histogram = [0, 1, 1]>

// -----

// T2.
// expected-error @below {{moving_min must not exceed moving_max}}
#s = #qopt.statistics<count = 1, non_finite = 0, min = 0.0, max = 1.0, abs_sum = 0.0, batches = 1, first_min = 0.0, first_max = 0.0, moving_min = 1.0, moving_max = 0.0, histogram = [0, 1, 1]>

// -----

// T2.
// expected-error @below {{2 values in f32 cannot have an abs_sum of 1.0}}
#s = #qopt.statistics<count = 2, non_finite = 0, min = 0.0, max = 0.0, abs_sum = 1.0e39, batches = 1, first_min = 0.0, first_max = 0.0, moving_min = 0.0, moving_max = 0.0, histogram = [0, 1, 2]>

module {
  func.func @main(%arg0: tensor<2x4xf32> {qopt.name = "x"}) -> (tensor<2x4xi4> {qopt.unsigned}, tensor<2x2xi8>, tensor<2x4xf32>, tensor<2x4xf32>, tensor<2xf32>) {
    %0 = qopt.observe %arg0 "input" : tensor<2x4xf32>
    %min, %max = qopt.range %0 as <u4, affine, axis = 0> : tensor<2x4xf32> -> tensor<2xf32>
    %scale, %zero_point = qopt.qparams %min, %max as <u4, affine, axis = 0> : (tensor<2xf32>, tensor<2xf32>) -> (tensor<2xf32>, tensor<2xi4>)
    %1 = qopt.quantize %arg0, %scale, %zero_point as <u4, affine, axis = 0> : (tensor<2x4xf32>, tensor<2xf32>, tensor<2xi4>) -> tensor<2x4xi4>
    %2 = qopt.pack %1 : tensor<2x4xi4> -> tensor<2x2xi8>
    %3 = qopt.unpack %2 : tensor<2x2xi8> -> tensor<2x4xi4>
    %4 = qopt.dequantize %3, %scale, %zero_point as <u4, affine, axis = 0> {origin = #qopt.origin<"fc \22\C3\A9\22", "u4-affine-channel", tensor<4x2xf32>>, qopt.tied = 7 : i64} : (tensor<2x4xi4>, tensor<2xf32>, tensor<2xi4>) -> tensor<2x4xf32>
    %cst = arith.constant dense<1.000000e+00> : tensor<f32>
    %5 = qopt.fake_quantize %arg0, %cst as <i4, symmetric, range = [-8, 7], rounding = half_away> : (tensor<2x4xf32>, tensor<f32>) -> tensor<2x4xf32>
    %cst_0 = arith.constant dense<[1.500000e+00, -2.500000e-01]> : tensor<2xf16>
    %6 = qopt.widen %cst_0 {origin = #qopt.origin<"bias", "f16", tensor<2xf32>>} : tensor<2xf16> -> tensor<2xf32>
    return %1, %2, %4, %5, %6 : tensor<2x4xi4>, tensor<2x2xi8>, tensor<2x4xf32>, tensor<2x4xf32>, tensor<2xf32>
  }
  func.func private @optional_parts(%arg0: tensor<?xbf16>, %arg1: tensor<?xi8>, %arg2: index, %arg3: tensor<3xbf16>) {
    %0 = qopt.observe %arg0 "seen" {statistics = #qopt.statistics<count = 5, non_finite = 2, min = -1.000000e+00, max = 2.000000e+00, abs_sum = 5.000000e+00, batches = 3, first_min = -5.000000e-01, first_max = 1.500000e+00, moving_min = -1.000000e-01, moving_max = 1.700000e+00, histogram = [-16256, 1, 1, 0, 1, 1, 16256, 1, 2, 16384, 1, 1]>} : tensor<?xbf16>
    %min, %max = qopt.range %arg0 as <i3, symmetric> method <percentile99.9> : tensor<?xbf16> -> tensor<f32>
    %scale = qopt.qparams %min, %max as <i3, symmetric> : (tensor<f32>, tensor<f32>) -> tensor<f32>
    %1 = qopt.quantize %arg0, %scale as <i3, symmetric> : (tensor<?xbf16>, tensor<f32>) -> tensor<?xi3>
    %2 = qopt.unpack %arg1, %arg2 : tensor<?xi8> -> tensor<?xi3>
    %3 = qopt.dequantize %2, %scale as <i3, symmetric> : (tensor<?xi3>, tensor<f32>) -> tensor<?xf16>
    %4 = qopt.widen %arg3 : tensor<3xbf16> -> tensor<3xf32>
    return
  }
  func.func private @signed() attributes {value = [#qopt.scheme<i2, symmetric>, #qopt.scheme<i3, symmetric>, #qopt.scheme<i4, symmetric>, #qopt.scheme<i5, symmetric>, #qopt.scheme<i6, symmetric>, #qopt.scheme<i7, symmetric>, #qopt.scheme<i8, symmetric>, #qopt.scheme<i16, symmetric>, #qopt.scheme<i8, affine>]}
  func.func private @unsigned() attributes {value = [#qopt.scheme<u2, affine>, #qopt.scheme<u3, affine>, #qopt.scheme<u4, affine>, #qopt.scheme<u5, affine>, #qopt.scheme<u6, affine>, #qopt.scheme<u7, affine>, #qopt.scheme<u8, affine>, #qopt.scheme<u16, affine>]}
  func.func private @other_elements() attributes {value = [#qopt.scheme<binary, symmetric>, #qopt.scheme<nf4, symmetric>, #qopt.scheme<f4E2M1FN, symmetric>, #qopt.scheme<f8E4M3FN, symmetric>, #qopt.scheme<f8E5M2, symmetric>]}
  func.func private @scales() attributes {value = [#qopt.scheme<i8, symmetric, scale = f16>, #qopt.scheme<i8, symmetric, scale = bf16>, #qopt.scheme<i8, symmetric, scale = f8E4M3FN>, #qopt.scheme<i8, symmetric, scale = f8E8M0FNU>]}
  func.func private @granularities() attributes {value = [#qopt.scheme<i8, symmetric, axis = 3>, #qopt.scheme<i4, symmetric, axis = 1, block = 32>, #qopt.scheme<f8E4M3FN, symmetric, block = [128, 64, 1]>, #qopt.scheme<u8, affine, axis = 2, block = 16, scale = f16, range = [0, 127], rounding = half_away>]}
  func.func private @methods() attributes {value = [#qopt.method<min_max>, #qopt.method<abs_mean>, #qopt.method<moving_average>, #qopt.method<moving_average0.25>, #qopt.method<percentile>, #qopt.method<mse>, #qopt.method<entropy>]}
  func.func private @least_size() attributes {qopt.size = #qopt.size<bytes = 68000, float_bytes = 256000>}
  func.func private @size() attributes {qopt.size = #qopt.size<bytes = 1, float_bytes = 9223372036854775807, parameters = 3, payload_bytes = 4, activation_bytes = 5, float_activation_bytes = 6, baseline_bytes = 7, target_extra_bytes = -8, zstd_bytes = 0>}
  func.func private @least_speed() attributes {qopt.speed = #qopt.speed<ops = 128000, bytes_moved = 72256, bound = memory, nanoseconds = 3613>}
  func.func private @speed_decoding() attributes {qopt.speed = #qopt.speed<ops = 1, bytes_moved = 2, bound = compute, nanoseconds = 3, float_nanoseconds = 4, quantize_nanoseconds = 5, slowdown = decoding>}
  func.func private @speed_activations() attributes {qopt.speed = #qopt.speed<ops = 1, bytes_moved = 2, bound = compute, nanoseconds = 3, float_nanoseconds = 4, quantize_nanoseconds = 5, slowdown = activations>}
  func.func private @speed_no_integer_kernel() attributes {qopt.speed = #qopt.speed<ops = 1, bytes_moved = 2, bound = compute, nanoseconds = 3, float_nanoseconds = 4, quantize_nanoseconds = 5, slowdown = no_integer_kernel>}
  func.func private @speed_small_blocks() attributes {qopt.speed = #qopt.speed<ops = 1, bytes_moved = 2, bound = compute, nanoseconds = 3, float_nanoseconds = 4, quantize_nanoseconds = 5, slowdown = small_blocks>}
  func.func private @speed_integer_products() attributes {qopt.speed = #qopt.speed<ops = 1, bytes_moved = 2, bound = compute, nanoseconds = 3, float_nanoseconds = 4, quantize_nanoseconds = 5, slowdown = integer_products>}
  func.func private @analytic() attributes {qopt.sensitivity = #qopt.sensitivity<score = 5.000e-01, metric = relative_error, depth = analytic, rounding = 3.000e-01, clipping = 4.000e-01>}
  func.func private @weights() attributes {qopt.sensitivity = #qopt.sensitivity<score = 0.000e+00, metric = relative_error, depth = weights>}
  func.func private @calibration() attributes {qopt.sensitivity = #qopt.sensitivity<score = 1.250e-02, metric = agreement, depth = calibration>}
  func.func private @measured() attributes {qopt.sensitivity = #qopt.sensitivity<score = -1.234e-03, metric = accuracy, depth = measured, output_error = 2.000e-01, low = -3.000e-01, high = 4.000e-01, weight_error = 5.000e-01, layer_error = 6.000e-01, metrics = <accuracy = <1.500e+00 in [1.250e+00, 1.750e+00]>, accuracy_drop = <2.500e+00 in [2.250e+00, 2.750e+00]>, perplexity = <3.500e+00 in [3.250e+00, 3.750e+00]>, perplexity_increase = <4.500e+00 in [4.250e+00, 4.750e+00]>, agreement = <5.500e+00 in [5.250e+00, 5.750e+00]>, kl = <6.500e+00 in [6.250e+00, 6.750e+00]>, relative_error = <7.500e+00 in [7.250e+00, 7.750e+00]>, sqnr = <8.500e+00 in [8.250e+00, 8.750e+00]>, cosine_distance = <9.500e+00 in [9.250e+00, 9.750e+00]>>>}
  func.func private @parts() attributes {value = [#qopt.estimate<9.870e-100>, #qopt.metrics<kl = <2.000e+00>>]}
}


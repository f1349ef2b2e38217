"builtin.module"() ({
  "func.func"() <{arg_attrs = [{qopt.name = "x"}], function_type = (tensor<2x4xf32>) -> (tensor<2x4xi4>, tensor<2x2xi8>, tensor<2x4xf32>, tensor<2x4xf32>, tensor<2xf32>), res_attrs = [{qopt.unsigned}, {}, {}, {}, {}], sym_name = "main"}> ({
  ^bb0(%arg4: tensor<2x4xf32>):
    %7 = "qopt.observe"(%arg4) <{name = "input"}> : (tensor<2x4xf32>) -> tensor<2x4xf32>
    %8:2 = "qopt.range"(%7) <{scheme = #qopt.scheme<u4, affine, axis = 0>}> : (tensor<2x4xf32>) -> (tensor<2xf32>, tensor<2xf32>)
    %9:2 = "qopt.qparams"(%8#0, %8#1) <{scheme = #qopt.scheme<u4, affine, axis = 0>}> : (tensor<2xf32>, tensor<2xf32>) -> (tensor<2xf32>, tensor<2xi4>)
    %10 = "qopt.quantize"(%arg4, %9#0, %9#1) <{scheme = #qopt.scheme<u4, affine, axis = 0>}> : (tensor<2x4xf32>, tensor<2xf32>, tensor<2xi4>) -> tensor<2x4xi4>
    %11 = "qopt.pack"(%10) : (tensor<2x4xi4>) -> tensor<2x2xi8>
    %12 = "qopt.unpack"(%11) : (tensor<2x2xi8>) -> tensor<2x4xi4>
    %13 = "qopt.dequantize"(%12, %9#0, %9#1) <{origin = #qopt.origin<"fc \22\C3\A9\22", "u4-affine-channel", tensor<4x2xf32>>, scheme = #qopt.scheme<u4, affine, axis = 0>}> {qopt.tied = 7 : i64} : (tensor<2x4xi4>, tensor<2xf32>, tensor<2xi4>) -> tensor<2x4xf32>
    %14 = "arith.constant"() <{value = dense<1.000000e+00> : tensor<f32>}> : () -> tensor<f32>
    %15 = "qopt.fake_quantize"(%arg4, %14) <{scheme = #qopt.scheme<i4, symmetric, range = [-8, 7], rounding = half_away>}> : (tensor<2x4xf32>, tensor<f32>) -> tensor<2x4xf32>
    %16 = "arith.constant"() <{value = dense<[1.500000e+00, -2.500000e-01]> : tensor<2xf16>}> : () -> tensor<2xf16>
    %17 = "qopt.widen"(%16) <{origin = #qopt.origin<"bias", "f16", tensor<2xf32>>}> : (tensor<2xf16>) -> tensor<2xf32>
    "func.return"(%10, %11, %13, %15, %17) : (tensor<2x4xi4>, tensor<2x2xi8>, tensor<2x4xf32>, tensor<2x4xf32>, tensor<2xf32>) -> ()
  }) : () -> ()
  "func.func"() <{function_type = (tensor<?xbf16>, tensor<?xi8>, index, tensor<3xbf16>) -> (), sym_name = "optional_parts", sym_visibility = "private"}> ({
  ^bb0(%arg0: tensor<?xbf16>, %arg1: tensor<?xi8>, %arg2: index, %arg3: tensor<3xbf16>):
    %0 = "qopt.observe"(%arg0) <{name = "seen", statistics = #qopt.statistics<count = 5, non_finite = 2, min = -1.000000e+00, max = 2.000000e+00, abs_sum = 5.000000e+00, batches = 3, first_min = -5.000000e-01, first_max = 1.500000e+00, moving_min = -1.000000e-01, moving_max = 1.700000e+00, histogram = [-16256, 1, 1, 0, 1, 1, 16256, 1, 2, 16384, 1, 1]>}> : (tensor<?xbf16>) -> tensor<?xbf16>
    %1:2 = "qopt.range"(%arg0) <{method = #qopt.method<percentile99.9>, scheme = #qopt.scheme<i3, symmetric>}> : (tensor<?xbf16>) -> (tensor<f32>, tensor<f32>)
    %2 = "qopt.qparams"(%1#0, %1#1) <{scheme = #qopt.scheme<i3, symmetric>}> : (tensor<f32>, tensor<f32>) -> tensor<f32>
    %3 = "qopt.quantize"(%arg0, %2) <{scheme = #qopt.scheme<i3, symmetric>}> : (tensor<?xbf16>, tensor<f32>) -> tensor<?xi3>
    %4 = "qopt.unpack"(%arg1, %arg2) : (tensor<?xi8>, index) -> tensor<?xi3>
    %5 = "qopt.dequantize"(%4, %2) <{scheme = #qopt.scheme<i3, symmetric>}> : (tensor<?xi3>, tensor<f32>) -> tensor<?xf16>
    %6 = "qopt.widen"(%arg3) : (tensor<3xbf16>) -> tensor<3xf32>
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = () -> (), sym_name = "signed", sym_visibility = "private"}> ({
  }) {value = [#qopt.scheme<i2, symmetric>, #qopt.scheme<i3, symmetric>, #qopt.scheme<i4, symmetric>, #qopt.scheme<i5, symmetric>, #qopt.scheme<i6, symmetric>, #qopt.scheme<i7, symmetric>, #qopt.scheme<i8, symmetric>, #qopt.scheme<i16, symmetric>, #qopt.scheme<i8, affine>]} : () -> ()
  "func.func"() <{function_type = () -> (), sym_name = "unsigned", sym_visibility = "private"}> ({
  }) {value = [#qopt.scheme<u2, affine>, #qopt.scheme<u3, affine>, #qopt.scheme<u4, affine>, #qopt.scheme<u5, affine>, #qopt.scheme<u6, affine>, #qopt.scheme<u7, affine>, #qopt.scheme<u8, affine>, #qopt.scheme<u16, affine>]} : () -> ()
  "func.func"() <{function_type = () -> (), sym_name = "other_elements", sym_visibility = "private"}> ({
  }) {value = [#qopt.scheme<binary, symmetric>, #qopt.scheme<nf4, symmetric>, #qopt.scheme<f4E2M1FN, symmetric>, #qopt.scheme<f8E4M3FN, symmetric>, #qopt.scheme<f8E5M2, symmetric>]} : () -> ()
  "func.func"() <{function_type = () -> (), sym_name = "scales", sym_visibility = "private"}> ({
  }) {value = [#qopt.scheme<i8, symmetric, scale = f16>, #qopt.scheme<i8, symmetric, scale = bf16>, #qopt.scheme<i8, symmetric, scale = f8E4M3FN>, #qopt.scheme<i8, symmetric, scale = f8E8M0FNU>]} : () -> ()
  "func.func"() <{function_type = () -> (), sym_name = "granularities", sym_visibility = "private"}> ({
  }) {value = [#qopt.scheme<i8, symmetric, axis = 3>, #qopt.scheme<i4, symmetric, axis = 1, block = 32>, #qopt.scheme<f8E4M3FN, symmetric, block = [128, 64, 1]>, #qopt.scheme<u8, affine, axis = 2, block = 16, scale = f16, range = [0, 127], rounding = half_away>]} : () -> ()
  "func.func"() <{function_type = () -> (), sym_name = "methods", sym_visibility = "private"}> ({
  }) {value = [#qopt.method<min_max>, #qopt.method<abs_mean>, #qopt.method<moving_average>, #qopt.method<moving_average0.25>, #qopt.method<percentile>, #qopt.method<mse>, #qopt.method<entropy>]} : () -> ()
  "func.func"() <{function_type = () -> (), sym_name = "least_size", sym_visibility = "private"}> ({
  }) {qopt.size = #qopt.size<bytes = 68000, float_bytes = 256000>} : () -> ()
  "func.func"() <{function_type = () -> (), sym_name = "size", sym_visibility = "private"}> ({
  }) {qopt.size = #qopt.size<bytes = 1, float_bytes = 9223372036854775807, parameters = 3, payload_bytes = 4, activation_bytes = 5, float_activation_bytes = 6, baseline_bytes = 7, target_extra_bytes = -8, zstd_bytes = 0>} : () -> ()
  "func.func"() <{function_type = () -> (), sym_name = "least_speed", sym_visibility = "private"}> ({
  }) {qopt.speed = #qopt.speed<ops = 128000, bytes_moved = 72256, bound = memory, nanoseconds = 3613>} : () -> ()
  "func.func"() <{function_type = () -> (), sym_name = "speed_decoding", sym_visibility = "private"}> ({
  }) {qopt.speed = #qopt.speed<ops = 1, bytes_moved = 2, bound = compute, nanoseconds = 3, float_nanoseconds = 4, quantize_nanoseconds = 5, slowdown = decoding>} : () -> ()
  "func.func"() <{function_type = () -> (), sym_name = "speed_activations", sym_visibility = "private"}> ({
  }) {qopt.speed = #qopt.speed<ops = 1, bytes_moved = 2, bound = compute, nanoseconds = 3, float_nanoseconds = 4, quantize_nanoseconds = 5, slowdown = activations>} : () -> ()
  "func.func"() <{function_type = () -> (), sym_name = "speed_no_integer_kernel", sym_visibility = "private"}> ({
  }) {qopt.speed = #qopt.speed<ops = 1, bytes_moved = 2, bound = compute, nanoseconds = 3, float_nanoseconds = 4, quantize_nanoseconds = 5, slowdown = no_integer_kernel>} : () -> ()
  "func.func"() <{function_type = () -> (), sym_name = "speed_small_blocks", sym_visibility = "private"}> ({
  }) {qopt.speed = #qopt.speed<ops = 1, bytes_moved = 2, bound = compute, nanoseconds = 3, float_nanoseconds = 4, quantize_nanoseconds = 5, slowdown = small_blocks>} : () -> ()
  "func.func"() <{function_type = () -> (), sym_name = "speed_integer_products", sym_visibility = "private"}> ({
  }) {qopt.speed = #qopt.speed<ops = 1, bytes_moved = 2, bound = compute, nanoseconds = 3, float_nanoseconds = 4, quantize_nanoseconds = 5, slowdown = integer_products>} : () -> ()
  "func.func"() <{function_type = () -> (), sym_name = "analytic", sym_visibility = "private"}> ({
  }) {qopt.sensitivity = #qopt.sensitivity<score = 5.000e-01, metric = relative_error, depth = analytic, rounding = 3.000e-01, clipping = 4.000e-01>} : () -> ()
  "func.func"() <{function_type = () -> (), sym_name = "weights", sym_visibility = "private"}> ({
  }) {qopt.sensitivity = #qopt.sensitivity<score = 0.000e+00, metric = relative_error, depth = weights>} : () -> ()
  "func.func"() <{function_type = () -> (), sym_name = "calibration", sym_visibility = "private"}> ({
  }) {qopt.sensitivity = #qopt.sensitivity<score = 1.250e-02, metric = agreement, depth = calibration>} : () -> ()
  "func.func"() <{function_type = () -> (), sym_name = "measured", sym_visibility = "private"}> ({
  }) {qopt.sensitivity = #qopt.sensitivity<score = -1.234e-03, metric = accuracy, depth = measured, output_error = 2.000e-01, low = -3.000e-01, high = 4.000e-01, weight_error = 5.000e-01, layer_error = 6.000e-01, metrics = <accuracy = <1.500e+00 in [1.250e+00, 1.750e+00]>, accuracy_drop = <2.500e+00 in [2.250e+00, 2.750e+00]>, perplexity = <3.500e+00 in [3.250e+00, 3.750e+00]>, perplexity_increase = <4.500e+00 in [4.250e+00, 4.750e+00]>, agreement = <5.500e+00 in [5.250e+00, 5.750e+00]>, kl = <6.500e+00 in [6.250e+00, 6.750e+00]>, relative_error = <7.500e+00 in [7.250e+00, 7.750e+00]>, sqnr = <8.500e+00 in [8.250e+00, 8.750e+00]>, cosine_distance = <9.500e+00 in [9.250e+00, 9.750e+00]>>>} : () -> ()
  "func.func"() <{function_type = () -> (), sym_name = "parts", sym_visibility = "private"}> ({
  }) {value = [#qopt.estimate<9.870e-100>, #qopt.metrics<kl = <2.000e+00>>]} : () -> ()
}) : () -> ()


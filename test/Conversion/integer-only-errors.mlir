// RUN: qopt-opt %s --convert-qopt-to-linalg=integer-only --split-input-file --verify-diagnostics

// RUN: not qopt-opt /dev/null --convert-qopt-to-linalg=integer-signatures 2>&1 | FileCheck %s --check-prefix=ALONE
// ALONE: 'integer-signatures' needs 'integer-only'
// RUN: not qopt-opt /dev/null --convert-qopt-to-linalg="simulate=1 integer-only=1" 2>&1 | FileCheck %s --check-prefix=BOTH
// BOTH: 'simulate' and 'integer-only' exclude each other
// RUN: not qopt-opt /dev/null --qopt-quantize-intermediates=activation-scheme=i8-affine-row 2>&1 | FileCheck %s --check-prefix=WORD
// WORD: invalid 'activation-scheme': expected integers of at most 8 bits with the granularity tensor

// expected-error @below {{argument 0 would stay in float: nothing gives it a static scale; run --qopt-quantize-intermediates first}}
func.func @no_scale(%x: tensor<4xf32>) -> tensor<4xf32> {
  return %x : tensor<4xf32>
}

// -----

func.func @dynamic_scale(%x: tensor<4xf32>, %s: tensor<f32>) -> tensor<4xi8> {
  // expected-error @below {{'qopt.quantize' would stay in float: its scale is not a constant; quantize with activations=static}}
  %q = qopt.quantize %x, %s as <i8, symmetric> : (tensor<4xf32>, tensor<f32>) -> tensor<4xi8>
  return %q : tensor<4xi8>
}

// -----

!t = tensor<2x4xf32>
!q = tensor<2x4xi8>
!w = tensor<4x4xf32>
func.func private @outside(!t) -> !t
func.func @each_is_named(%q: !q) -> (!t, !t, !t, !t, !t, !t, !t, !t, !t) {
  %s = arith.constant dense<0.5> : tensor<f32>
  %x = qopt.dequantize %q, %s as <i8, symmetric> : (!q, tensor<f32>) -> !t
  %y = qopt.fake_quantize %x, %s as <i8, symmetric> : (!t, tensor<f32>) -> !t
  %empty = tensor.empty() : !t

  // expected-error @below {{'linalg.softmax' would stay in float: it has no integer form}}
  %softmax = linalg.softmax dimension(1) ins(%x : !t) outs(%empty : !t) -> !t
  // expected-error @below {{'func.call' would stay in float: it passes floats; run --inline first}}
  %call = call @outside(%x) : (!t) -> !t
  // expected-error @below {{'arith.divf' would stay in float: its divisor is not a constant}}
  %quotient = arith.divf %x, %y : !t
  // expected-error @below {{'math.tan' would stay in float: it cannot be put in a lookup table}}
  %tan = math.tan %x : !t

  %sum = arith.addf %x, %y : !t
  // expected-error @below {{'linalg.tanh' would stay in float: it needs a lookup table, and its input is not quantized to at most 8 bits}}
  %tanh = linalg.tanh ins(%sum : !t) outs(%empty : !t) -> !t
  // expected-error @below {{'arith.mulf' would stay in float: its factors are not quantized to at most 8 bits}}
  %product = arith.mulf %sum, %y : !t
  %mask = arith.constant dense<0xFF800000> : !t
  // expected-error @below {{'arith.addf' would stay in float: it applies a constant that is not finite}}
  %masked = arith.addf %x, %mask : !t

  %float = arith.constant dense<1.0> : !w
  // expected-error @below {{'linalg.matmul' of layer 'fc' would stay in float: its weight is not quantized}}
  %fc = linalg.matmul {qopt.name = "fc"} ins(%x, %float : !t, !w) outs(%x : !t) -> !t
  %codes = arith.constant dense<1> : tensor<4x4xi8>
  %scales = arith.constant dense<1.0> : tensor<2x4xf32>
  %blocks = qopt.dequantize %codes, %scales as <i8, symmetric, axis = 0, block = 2>
      : (tensor<4x4xi8>, tensor<2x4xf32>) -> !w
  // expected-error @below {{'linalg.matmul' would stay in float: the scales of its weight vary within a sum}}
  %blocked = linalg.matmul ins(%x, %blocks : !t, !w) outs(%x : !t) -> !t
  return %softmax, %call, %quotient, %tan, %tanh, %product, %masked, %fc, %blocked
      : !t, !t, !t, !t, !t, !t, !t, !t, !t
}

// -----

// A float op is found even if it leads to no float result.
func.func @between_integers(%q: tensor<4xi8>, %n: i32) -> i32 {
  %s = arith.constant dense<0.5> : tensor<f32>
  %x = qopt.dequantize %q, %s as <i8, symmetric> : (tensor<4xi8>, tensor<f32>) -> tensor<4xf32>
  %c0 = arith.constant 0 : index
  %first = tensor.extract %x[%c0] : tensor<4xf32>
  // expected-error @below {{'arith.fptosi' would stay in float: it has no integer form}}
  %back = arith.fptosi %first : f32 to i32
  return %back : i32
}

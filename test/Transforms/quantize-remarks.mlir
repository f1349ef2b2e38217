// RUN: qopt-opt %s --split-input-file --verify-diagnostics --qopt-quantize='exclude=head'

!t = tensor<2x2xf32>
ml_program.global private mutable @state(dense<1.0> : !t) : !t

func.func @main(%x: !t, %wide: tensor<2x2xf64>, %column: tensor<2x1xf32>, %m: memref<2x2xf32>) {
  %doubles = arith.constant dense<1.0> : tensor<2x2xf64>
  // expected-remark @below {{'linalg.matmul' is left in float: its weight is f64, and must be f32, f16 or bf16}}
  %0 = linalg.matmul ins(%wide, %doubles : tensor<2x2xf64>, tensor<2x2xf64>) outs(%wide : tensor<2x2xf64>) -> tensor<2x2xf64>

  %nan = arith.constant dense<[[1.0, 0x7FC00000], [0.0, 1.0]]> : !t
  // expected-remark @below {{layer 'broken' is left in float: its weight has a NaN or an infinity}}
  %1 = linalg.matmul {qopt.name = "broken"} ins(%x, %nan : !t, !t) outs(%x : !t) -> !t

  %elided = arith.constant dense_resource<__elided__> : !t
  // expected-remark @below {{the data of its weight is missing}}
  %2 = linalg.matmul ins(%x, %elided : !t, !t) outs(%x : !t) -> !t

  %state = ml_program.global_load @state : !t
  // expected-remark @below {{its weight is a global that is mutable or has no value}}
  %3 = linalg.matmul ins(%x, %state : !t, !t) outs(%x : !t) -> !t

  %exp = math.exp %nan : !t
  // expected-remark @below {{its weight is computed by 'math.exp'}}
  %4 = linalg.matmul ins(%x, %exp : !t, !t) outs(%x : !t) -> !t

  %row = arith.constant dense<[[1.0, 2.0]]> : tensor<1x2xf32>
  // expected-remark @below {{it sums over one weight only}}
  %5 = linalg.matmul ins(%column, %row : tensor<2x1xf32>, tensor<1x2xf32>) outs(%x : !t) -> !t

  // expected-remark @below {{it works on memrefs, and must work on tensors}}
  linalg.matmul ins(%m, %m : memref<2x2xf32>, memref<2x2xf32>) outs(%m : memref<2x2xf32>)

  %vast = arith.constant dense<1.0> : tensor<1000000x1000000xf32>
  %long = tensor.empty() : tensor<1x1000000xf32>
  // expected-remark @below {{its weight repeats one value more than 2^32 times}}
  %y = linalg.matmul ins(%long, %vast : tensor<1x1000000xf32>, tensor<1000000x1000000xf32>) outs(%long : tensor<1x1000000xf32>) -> tensor<1x1000000xf32>

  // A product of activations is no layer, and needs no remark.
  %6 = linalg.matmul ins(%x, %1 : !t, !t) outs(%x : !t) -> !t

  %tied = arith.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : !t
  // expected-remark @below {{layer 'encode' is quantized, but its float weight stays in the model}}
  %7 = linalg.matmul {qopt.name = "encode"} ins(%x, %tied : !t, !t) outs(%x : !t) -> !t
  // expected-remark @below {{layer 'decode' gets its own copy of the weight of layer 'encode', which sums along another axis}}
  %8 = linalg.matmul {qopt.name = "decode"} ins(%tied, %7 : !t, !t) outs(%x : !t) -> !t
  // expected-remark @below {{layer 'head' is left in float: it is excluded}}
  %9 = linalg.matmul {qopt.name = "head"} ins(%8, %tied : !t, !t) outs(%x : !t) -> !t
  return
}

// -----

// expected-warning @+2 {{nothing to quantize}}
// expected-warning @+1 {{pattern 'head' in 'exclude' matches no layer}}
module {
}

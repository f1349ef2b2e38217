// Two layers in the acme dialect.
func.func @main(%x: tensor<4x8xf32>) -> tensor<4x4xf32> {
  %w1 = arith.constant dense<[
    [-0.52,  0.09, -0.26,  0.21,  0.25, -0.87, -0.97,  0.67],
    [-0.48, -0.53,  0.99, -0.06,  0.67, -0.05,  0.28, -0.70],
    [ 0.27,  0.74,  0.05,  0.48,  0.34, -0.87,  0.52,  0.18],
    [-0.40, -0.94,  0.73, -0.05,  0.44,  0.76,  0.43,  0.84],
    [-0.21,  0.60, -0.11,  0.87,  0.76, -0.81, -0.73, -0.57],
    [ 0.93, -0.13,  0.25, -0.40,  0.01, -0.23, -0.30,  0.17]]> : tensor<6x8xf32>
  %w2 = arith.constant dense<[
    [ 0.17,  0.81,  0.36,  0.86,  0.71,  0.98],
    [ 0.34, -0.67,  0.72,  0.93,  0.81,  0.14],
    [ 0.43, -0.58,  0.66,  0.15, -0.43, -0.87],
    [ 0.71,  0.98, -0.82,  0.60, -0.18, -0.70]]> : tensor<4x6xf32>
  %hidden = acme.dense %x, %w1 relu {qopt.name = "fc1"}
      : (tensor<4x8xf32>, tensor<6x8xf32>) -> tensor<4x6xf32>
  %y = acme.dense %hidden, %w2 {qopt.name = "fc2"}
      : (tensor<4x6xf32>, tensor<4x6xf32>) -> tensor<4x4xf32>
  return %y : tensor<4x4xf32>
}

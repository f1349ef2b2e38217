// DEFINE: %{check} = %s 2>&1 | FileCheck %s --check-prefix
// DEFINE: %{data} = data=%S/Inputs/calibrate.npy cache=none

// RUN: not qopt-opt --qopt-quantize=algorithm=gtpq %{check}=TYPO
// TYPO: error: invalid 'algorithm': unknown algorithm 'gtpq'; did you mean 'gptq'?

// RUN: not qopt-opt --qopt-quantize=algorithm=bias_correction+gptq %{check}=NO-DATA
// NO-DATA: error: layer 'fc1' needs samples for the algorithm 'gptq+bias_correction'; give 'data=FILE'

// RUN: qopt-opt --qopt-quantize='weights=f16 algorithm=gptq' %{check}=FLOAT
// FLOAT: warning: 'algorithm' has no effect on 'f16'

// RUN: not qopt-opt --qopt-quantize='algorithm=gptq %{data} cache=%s' %{check}=CACHE
// CACHE: error: cannot use '{{.*}}' as a cache

// RUN: echo '{"version": 1, "calibration_samples": 999, "layers": []}' > %t.json
// RUN: not qopt-opt --qopt-quantize='plan=%t.json weights=ternary algorithm=gptq %{data}' %{check}=FEW
// FEW: error: expected at least 999 samples in '{{.*}}calibrate.npy', but got

// RUN: echo '{"version": 1, "layers": [{"name": "fc1", "algorithm": "gptq"}, {"name": "tied", "algorithm": "rtn"}]}' > %t.json
// RUN: qopt-opt --qopt-quantize='plan=%t.json weights=per_channel_symmetric %{data}' %{check}=TIED
// TIED: remark: layer 'tied' shares the codes of layer 'fc1', whose algorithm is gptq
// TIED: qopt.dequantize %[[CODES:[a-z_0-9]+]], {{.*}}<"fc1"
// TIED: qopt.dequantize %[[CODES]], {{.*}}<"tied"

// RUN: qopt-opt --qopt-quantize='algorithm=gptq activations=static include=fc1,unused %{data}' %{check}=BOTH --implicit-check-not=qopt.observe
// BOTH: warning: layer 'unused' is quantized without samples
// BOTH: func.func @main
// BOTH: qopt.dequantize {{.*}}<"fc1", "i8-symmetric-channel"
// BOTH: qopt.quantize %arg0
// BOTH: func.func private @other
// BOTH: qopt.dequantize {{.*}}<"unused", "i8-symmetric-channel"

!t = tensor<2x2xf32>
func.func @main(%x: !t) -> !t {
  %w = arith.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : !t
  %y = linalg.matmul {qopt.name = "fc1"} ins(%x, %w : !t, !t) outs(%x : !t) -> !t
  %z = linalg.matmul {qopt.name = "tied"} ins(%y, %w : !t, !t) outs(%x : !t) -> !t
  return %z : !t
}

func.func private @other(%x: !t) -> !t {
  %w = arith.constant dense<[[5.0, 6.0], [7.0, 8.0]]> : !t
  %y = linalg.matmul {qopt.name = "unused"} ins(%x, %w : !t, !t) outs(%x : !t) -> !t
  return %y : !t
}

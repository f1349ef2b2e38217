//===- LayerOpInterface.td - Layers of other dialects ------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_MODEL_LAYEROPINTERFACE_TD
#define QOPT_MODEL_LAYEROPINTERFACE_TD

include "mlir/IR/OpBase.td"

def QOpt_LayerOpInterface : OpInterface<"LayerOpInterface"> {
  let cppNamespace = "::mlir::qopt";
  let description = [{
    An op of another dialect that is a matmul, a convolution or a lookup. If its
    weight is constant, qopt names, calibrates, quantizes, analyses and plans it
    as it does a linalg layer.

    The op itself stays as it is: quantizing only replaces its weight and input
    operands by results of `qopt.dequantize`, of the same types.

    ```tablegen
    def NN_DenseOp : NN_Op<"dense",
        [Pure, DeclareOpInterfaceMethods<QOpt_LayerOpInterface>]> { ... }
    ```

    ```c++
    std::optional<qopt::LayerForm> DenseOp::getLayerForm() {
      return qopt::LayerForm::linear(getInputMutable(), getWeightMutable());
    }
    ```
  }];
  let methods = [
    InterfaceMethod<"What the op computes, or nothing if this one is no layer.",
      "::std::optional<::mlir::qopt::LayerForm>", "getLayerForm">
  ];
}

#endif // QOPT_MODEL_LAYEROPINTERFACE_TD

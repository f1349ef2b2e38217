set(LLVM_TARGET_DEFINITIONS LayerOpInterface.td)
mlir_tablegen(LayerOpInterface.h.inc -gen-op-interface-decls)
mlir_tablegen(LayerOpInterface.cpp.inc -gen-op-interface-defs)
qopt_add_generated(QOptModelGenerated)

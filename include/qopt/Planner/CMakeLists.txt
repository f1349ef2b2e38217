set(LLVM_TARGET_DEFINITIONS Passes.td)
mlir_tablegen(Passes.h.inc -gen-pass-decls -name QOptPlanner)
qopt_add_generated(QOptPlannerGenerated)

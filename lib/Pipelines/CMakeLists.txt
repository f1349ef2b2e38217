# All of qopt that needs no code generator, JIT or GPU.
qopt_add_library(QOptCore
  CoreRegistration.cpp

  LINK QOptConversion QOptPlanner QOptReport QOptTransforms
)

qopt_add_library(QOptPipelines
  CPUPipeline.cpp
  GPUPipeline.cpp
  Registration.cpp

  LINK QOptCodegen QOptCore QOptGPUBinary QOptGPUCodegen
)

qopt_add_library(QOptPipelines
  CPUPipeline.cpp
  GPUPipeline.cpp
  Registration.cpp

  LINK
  QOptCodegen
  QOptGPUBinary
  QOptGPUCodegen
  QOptPlanner
  QOptReport
  QOptTransforms
)

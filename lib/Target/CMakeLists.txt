# Two libraries, so that QOpt::Core links nothing of GPUs.
qopt_add_library(QOptCPUTarget CPUTarget.cpp LINK QOptSupport)
qopt_add_library(QOptGPUTarget GPUTarget.cpp LINK QOptSupport)

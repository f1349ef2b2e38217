qopt_add_library(QOptAlgorithms
  Algorithm.cpp
  GPTQ.cpp
  Hessian.cpp
  InstructionSet.cpp
  Moments.cpp
  Panel.cpp
  Scaling.cpp
  ScalingNoise.cpp
  WeightSolver.cpp

  LINK QOptNumerics QOptSupport
)

find_package(Eigen3 3.4 REQUIRED NO_MODULE)

# Adds the kernels for one instruction set. Eigen gets a namespace for each, or
# the linker would merge their templates. They are optimized in every build
# type, which also leaves no copies of the standard library's inline functions.
function(qopt_add_kernels isa)
  set(name QOptKernels-${isa})
  add_library(${name} OBJECT Kernels/Lanes.cpp Kernels/LinearAlgebra.cpp)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/lib)
  target_link_libraries(${name} PRIVATE Eigen3::Eigen)
  target_compile_definitions(${name} PRIVATE QOPT_ISA=${isa} Eigen=qopt_eigen_${isa}
    EIGEN_DONT_PARALLELIZE EIGEN_MPL2_ONLY EIGEN_NO_DEBUG EIGEN_GEMM_TO_COEFFBASED_THRESHOLD=0)
  target_compile_options(${name} PRIVATE -O2 -fno-exceptions ${ARGN})
  target_sources(QOptAlgorithms PRIVATE $<TARGET_OBJECTS:${name}>)
endfunction()

qopt_add_kernels(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  qopt_add_kernels(avx2 -mavx2 -mfma)
  qopt_add_kernels(avx512 -mavx512f -mavx512dq -mfma)
  target_compile_definitions(QOptAlgorithms PRIVATE QOPT_X86_KERNELS)
endif()

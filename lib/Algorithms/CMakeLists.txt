qopt_add_library(QOptAlgorithms
  Algorithm.cpp
  Scaling.cpp
  ScalingNoise.cpp

  LINK QOptNumerics QOptSupport
)

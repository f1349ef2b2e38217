qopt_add_library(QOptNumerics
  Calibrators.cpp
  FloatTensor.cpp
  Scalar.cpp
  Scheme.cpp
  SchemeWord.cpp
  Statistics.cpp
  StatisticsTable.cpp
  TensorLoops.cpp

  LINK QOptSupport
)

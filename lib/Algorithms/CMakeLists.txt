qopt_add_library(QOptAlgorithms
  Algorithm.cpp

  LINK QOptNumerics QOptSupport
)

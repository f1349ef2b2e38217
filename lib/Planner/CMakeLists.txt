qopt_add_library(QOptPlanner
  Candidates.cpp
  CostTable.cpp
  LocalErrors.cpp
  Losses.cpp

  LINK QOptAnalysis QOptAlgorithms
)

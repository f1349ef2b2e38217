qopt_add_library(QOptPlanner
  AllowedSchemes.cpp
  Budget.cpp
  Candidates.cpp
  Check.cpp
  Choices.cpp
  CostTable.cpp
  Explain.cpp
  Knapsack.cpp
  LocalErrors.cpp
  Losses.cpp
  PlanPasses.cpp
  Planner.cpp
  Search.cpp
  SplitTables.cpp

  LINK QOptAlgorithms QOptAnalysis QOptConversion QOptReport
)

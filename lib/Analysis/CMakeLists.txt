qopt_add_library(QOptAnalysis
  ArgumentShapes.cpp
  Assumption.cpp
  Comparison.cpp
  ModelParts.cpp
  PlanOutcome.cpp
  Record.cpp
  Shapes.cpp
  StoredValues.cpp

  LINK QOptSupport QOptTransforms
)

add_subdirectory(Sensitivity)
add_subdirectory(Size)
add_subdirectory(Speed)

qopt_add_library(QOptConversion
  ElementMath.cpp
  ExprBuilder.cpp
  LinalgBuilder.cpp
  OpLowering.cpp
  Patterns.cpp
  QOptToLinalg.cpp
  RangeLowering.cpp

  LINK QOptModel
)

qopt_add_library(QOptConversion
  ElementMath.cpp
  ExprBuilder.cpp
  LinalgBuilder.cpp
  OpLowering.cpp
  Patterns.cpp
  QOptToLinalg.cpp
  Quant/QOptToQuant.cpp
  Quant/QuantToQOpt.cpp
  Quant/StorageTypes.cpp
  Quant/UniformTypes.cpp
  RangeLowering.cpp

  LINK QOptModel QOptTransforms
)

qopt_add_library(QOptConversion
  CodedOperand.cpp
  ElementMath.cpp
  ExactSums.cpp
  ExprBuilder.cpp
  IntegerContraction.cpp
  IntegerOnly/ConstantValues.cpp
  IntegerOnly/FixedPoint.cpp
  IntegerOnly/FloatForms.cpp
  IntegerOnly/IntegerElementwise.cpp
  IntegerOnly/IntegerOnly.cpp
  IntegerOnly/IntegerSums.cpp
  IntegerOnly/IntegerValues.cpp
  IntegerOnly/QuantizeIntermediates.cpp
  IntegerOnly/RealTable.cpp
  LinalgBuilder.cpp
  OpLowering.cpp
  Patterns.cpp
  QOptToLinalg.cpp
  Quant/QOptToQuant.cpp
  Quant/QuantToQOpt.cpp
  Quant/StorageTypes.cpp
  Quant/UniformTypes.cpp
  RangeLowering.cpp
  Retype.cpp

  LINK QOptModel QOptTransforms
)

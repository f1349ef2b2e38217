qopt_add_library(QOptTransforms
  BatchNorm.cpp
  Calibrate.cpp
  Fold.cpp
  Plan.cpp
  Quantize.cpp
  QuantizeLayer.cpp
  RewriteUtils.cpp
  Strip.cpp

  LINK QOptAlgorithms QOptModel
)

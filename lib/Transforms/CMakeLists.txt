qopt_add_library(QOptTransforms
  BatchNorm.cpp
  Calibrate.cpp
  ChannelFold.cpp
  ChannelMap.cpp
  Fold.cpp
  MatchNames.cpp
  Plan.cpp
  Quantize.cpp
  QuantizeLayer.cpp
  Rescale.cpp
  RescaleGroups.cpp
  RewriteUtils.cpp
  Strip.cpp

  LINK QOptAlgorithms QOptModel
)

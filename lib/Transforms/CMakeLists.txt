qopt_add_library(QOptTransforms
  BatchNorm.cpp
  BiasCorrection.cpp
  Calibrate.cpp
  ChannelFold.cpp
  ChannelMap.cpp
  DiskStore.cpp
  Fold.cpp
  InputPattern.cpp
  MatchNames.cpp
  MomentProbes.cpp
  MomentStore.cpp
  Plan.cpp
  Quantize.cpp
  QuantizeLayer.cpp
  QuantizeModel.cpp
  Rescale.cpp
  RescaleGroups.cpp
  RewriteUtils.cpp
  SolveWeight.cpp
  Strip.cpp

  LINK QOptAlgorithms QOptModel
)

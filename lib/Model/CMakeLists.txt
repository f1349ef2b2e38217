qopt_add_library(QOptModel
  CacheKeys.cpp
  Contraction.cpp
  Evaluator.cpp
  Fingerprint.cpp
  LayerForms.cpp
  LayerMatcher.cpp
  LayerOpInterface.cpp
  Layers.cpp
  ModelRunner.cpp
  PrivateContext.cpp
  Signature.cpp
  WeightView.cpp

  LINK QOptDialect QOptSupport
)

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
  ShardFile.cpp
  Shards.cpp
  Signature.cpp
  WeightView.cpp

  LINK QOptDialect QOptSupport
)
set_source_files_properties(Shards.cpp PROPERTIES
  COMPILE_DEFINITIONS QOPT_VERSION="${PROJECT_VERSION}")

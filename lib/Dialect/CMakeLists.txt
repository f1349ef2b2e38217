qopt_add_library(QOptDialect
  Annotations.cpp
  Bytecode.cpp
  Canonicalize.cpp
  Constants.cpp
  Folding.cpp
  QOptAttributes.cpp
  QOptDialect.cpp
  QOptOps.cpp
  Score.cpp
  Signedness.cpp
  StatisticsAttr.cpp

  LINK QOptNumerics
)

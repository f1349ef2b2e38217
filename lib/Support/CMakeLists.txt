# Debian's CMake package for libzip requires its command-line tools.
find_path(QOPT_ZIP_INCLUDE_DIR zip.h REQUIRED)

qopt_add_library(QOptSupport
  BuildIdentity.cpp
  Cache.cpp
  DataSet.cpp
  Errors.cpp
  Folder.cpp
  InputFiles.cpp
  JSONFile.cpp
  Job.cpp
  MatchArrays.cpp
  ModelFile.cpp
  ModelNesting.cpp
  Npy.cpp
  OutputFile.cpp
  PassLookup.cpp
  Progress.cpp
  Tensor.cpp
  TensorFile.cpp
  Timing.cpp
  Units.cpp
  Words.cpp

  LINK zip)

qopt_add_tool(qopt-fuzz
  Attributes.cpp
  BytecodeTarget.cpp
  IRTextTarget.cpp
  Mutator.cpp
  PlanTarget.cpp
  ProfileTarget.cpp
  SchemeTarget.cpp
  ShardTarget.cpp
  TableTarget.cpp
  TensorFileTarget.cpp
  qopt-fuzz.cpp

  LINK QOptAnalysis
)
target_include_directories(qopt-fuzz PRIVATE ${PROJECT_SOURCE_DIR}/lib)

if(NOT QOPT_SANITIZE)
  target_sources(qopt-fuzz PRIVATE Replay.cpp)
  return()
endif()
target_link_libraries(qopt-fuzz PRIVATE ${QOPT_FUZZER_RUNTIME})

# Lets the edges in the sources of `library` that match `regex` guide libFuzzer.
function(qopt_guide_fuzzer library regex)
  get_target_property(folder ${library} SOURCE_DIR)
  get_target_property(sources ${library} SOURCES)
  list(FILTER sources INCLUDE REGEX ${regex})
  if(NOT sources)
    message(FATAL_ERROR "no source of ${library} matches '${regex}'")
  endif()
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${folder})
    set_property(SOURCE ${source} TARGET_DIRECTORY ${library} APPEND PROPERTY
      COMPILE_OPTIONS -fsanitize-coverage=inline-8bit-counters,pc-table,trace-cmp)
  endforeach()
endfunction()

qopt_guide_fuzzer(QOptAlgorithms "^Algorithm")
qopt_guide_fuzzer(QOptAnalysis "HardwareProfile")
qopt_guide_fuzzer(QOptDialect "Attr|Bytecode|Score")
qopt_guide_fuzzer(QOptModel "ShardFile")
qopt_guide_fuzzer(QOptNumerics "Scheme|Statistics")
qopt_guide_fuzzer(QOptSupport "JSON|Model|Npy|Tensor|Units|Words")
qopt_guide_fuzzer(QOptTransforms "Plan")

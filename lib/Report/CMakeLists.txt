qopt_add_library(QOptReport
  CSV.cpp
  CSVRow.cpp
  Distribution.cpp
  Fields.cpp
  HTML.cpp
  JSON.cpp
  Numbers.cpp
  PlanProse.cpp
  Prose.cpp
  Report.cpp
  ReportPass.cpp
  Table.cpp
  Text.cpp

  LINK QOptAnalysis
)

# HTML.cpp includes the page's style sheet, and its scripts as one.
set(style ${CMAKE_CURRENT_SOURCE_DIR}/Page/page.css)
set(scripts elements.js tables.js charts.js frontier.js plan.js page.js)
list(TRANSFORM scripts PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/Page/)
set(embed ${PROJECT_SOURCE_DIR}/lib/Execution/Runtime/Embed.cmake)
add_custom_command(OUTPUT Style.inc Script.inc
  COMMAND ${CMAKE_COMMAND} -E cat ${scripts} > Script.js
  COMMAND ${CMAKE_COMMAND} -DFROM=${style} -DTO=Style.inc -P ${embed}
  COMMAND ${CMAKE_COMMAND} -DFROM=Script.js -DTO=Script.inc -P ${embed}
  DEPENDS ${style} ${scripts} ${embed} VERBATIM)
add_custom_target(QOptReportPage DEPENDS Style.inc Script.inc)
add_dependencies(qopt-generated QOptReportPage)

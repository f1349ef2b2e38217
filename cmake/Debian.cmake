# `cpack` makes a .deb of all that is installed.

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The qopt authors" CACHE STRING
  "The maintainer that the .deb names")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
string(CONCAT CPACK_DEBIAN_PACKAGE_DESCRIPTION
  "Tools that calibrate, analyse, quantize, compile and run models, a plugin\n"
  "for mlir-opt, a language server, and libraries with their CMake package.")
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)

set(llvm ${LLVM_VERSION_MAJOR})
# dpkg-shlibdeps finds what is linked. It reaches libLLVM through a link that
# another package owns, and then names it only in some runs, so we name it and
# tell the tool not to. OpenMP is loaded when a model runs.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libllvm${llvm}, libomp-${llvm}-dev")
set(CPACK_PROJECT_CONFIG_FILE ${PROJECT_BINARY_DIR}/cmake/Shlibdeps.cmake)
file(CONFIGURE OUTPUT ${CPACK_PROJECT_CONFIG_FILE} CONTENT
  "set(SHLIBDEPS_EXECUTABLE dpkg-shlibdeps -xlibllvm${llvm})\n")
# For qopt-compile's shared libraries, the plugin, and find_package(QOpt).
string(JOIN ", " CPACK_DEBIAN_PACKAGE_RECOMMENDS clang-${llvm} lld-${llvm}
  mlir-${llvm}-tools libmlir-${llvm}-dev libzip-dev llvm-${llvm}-dev)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS libvulkan1)

include(CPack)

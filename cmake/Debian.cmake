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
# dpkg-shlibdeps finds what is linked, but in some runs not libLLVM, which it
# reaches through a link of another package. OpenMP is loaded when a model runs.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libllvm${llvm}, libomp-${llvm}-dev")
# For qopt-compile's shared libraries, the plugin, and find_package(QOpt).
string(JOIN ", " CPACK_DEBIAN_PACKAGE_RECOMMENDS clang-${llvm} lld-${llvm}
  mlir-${llvm}-tools libmlir-${llvm}-dev libzip-dev llvm-${llvm}-dev)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS libvulkan1)

include(CPack)

# An installation can be moved: everything in it finds the rest by a relative path.
include(CMakePackageConfigHelpers)

if(BUILD_SHARED_LIBS AND NOT DEFINED CMAKE_INSTALL_RPATH)
  file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set(CMAKE_INSTALL_RPATH $ORIGIN/${bin_to_lib} $ORIGIN)
endif()

install(TARGETS qkiln EXPORT qkilnTargets)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/qkiln TYPE INCLUDE)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE TYPE DOC)

# Code from both dependencies ends up in the library, so their licences go with it.
foreach(package IN ITEMS libxbyak-dev libcpu-features-dev)
  install(FILES ${QKILN_XBYAK_INCLUDE_DIR}/../share/doc/${package}/copyright TYPE DOC RENAME ${package}.copyright OPTIONAL)
endforeach()

# A static library leaves its own dependencies for its user to link.
set(qkiln_static_packages)
set(pc_libraries qkiln)
if(NOT BUILD_SHARED_LIBS)
  list(APPEND qkiln_static_packages Threads)
  if(NOT qkiln_embedded_objects)
    list(APPEND qkiln_static_packages CpuFeatures)
    list(APPEND pc_libraries cpu_features)
  endif()
  list(APPEND pc_libraries ${qkiln_cxx_runtime} pthread)
endif()

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/qkiln)
configure_file(${CMAKE_CURRENT_LIST_DIR}/qkilnConfig.cmake.in package/qkilnConfig.cmake @ONLY)
write_basic_package_version_file(package/qkilnConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT qkilnTargets NAMESPACE qkiln:: DESTINATION ${package_dir})
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION ${package_dir})

list(TRANSFORM pc_libraries PREPEND -l)
list(JOIN pc_libraries " " pc_libraries)
file(RELATIVE_PATH pc_to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX}/)
file(RELATIVE_PATH prefix_to_headers ${CMAKE_INSTALL_PREFIX}/ ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(${CMAKE_CURRENT_LIST_DIR}/qkiln.pc.in qkiln.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/qkiln.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ DEB)
  set(CPACK_PACKAGE_CONTACT "The qkiln project")
  set(CPACK_PACKAGE_DESCRIPTION "The library, its C and C++ headers, and the qkiln command.")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION libs)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  include(CPack)
endif()

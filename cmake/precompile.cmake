# Precompiles headers for each target that has enough files to gain by it. The presets that CI uses include this file.
# To hide few missing includes, it takes only what the public headers or Google Test bring in anyway.
function(qkiln_precompile_headers folder)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(sources ${target} SOURCES)
    list(FILTER sources INCLUDE REGEX "\\.cpp$")
    list(LENGTH sources count)
    if(count LESS 3)
      continue()
    endif()
    target_precompile_headers(${target} PRIVATE <functional> <memory> <optional> <ranges> <string> <vector>)
    if(target MATCHES "_test")
      target_precompile_headers(${target} PRIVATE <gtest/gtest.h>)
    endif()
  endforeach()

  get_directory_property(subfolders DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(subfolder IN LISTS subfolders)
    qkiln_precompile_headers(${subfolder})
  endforeach()
endfunction()

cmake_language(DEFER CALL qkiln_precompile_headers ${PROJECT_SOURCE_DIR})

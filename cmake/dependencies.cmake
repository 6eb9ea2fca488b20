find_package(Threads REQUIRED)

# All that is missing is named at once, since whoever builds through pip waits for each attempt.
set(qkiln_missing)
find_path(QKILN_XBYAK_INCLUDE_DIR xbyak/xbyak.h DOC "The folder that holds xbyak/xbyak.h")
if(NOT QKILN_XBYAK_INCLUDE_DIR)
  string(APPEND qkiln_missing "qkiln needs Xbyak: install Debian's libxbyak-dev, or conda-forge's xbyak and name its "
    "prefix in CMAKE_PREFIX_PATH.\n")
endif()

if(NOT TARGET CpuFeatures::cpu_features)
  find_package(CpuFeatures QUIET)
  if(NOT CpuFeatures_FOUND)
    string(APPEND qkiln_missing "qkiln needs cpu_features: install Debian's libcpu-features-dev, or conda-forge's "
      "cpu_features and name its prefix in CMAKE_PREFIX_PATH.\n")
  endif()
endif()

# The plug-in needs ONNX Runtime's headers alone. They are looked for apart from CMAKE_PREFIX_PATH, so that naming a
# conda environment here does not bring its other packages into the build.
if(QKILN_ONNXRUNTIME)
  set(QKILN_ONNXRUNTIME_ROOT "" CACHE PATH "Where ONNX Runtime 1.24 or later is installed")
  find_path(onnxruntime_headers onnxruntime_ep_c_api.h NO_CACHE
    HINTS ${QKILN_ONNXRUNTIME_ROOT} ENV QKILN_ONNXRUNTIME_ROOT ENV CONDA_PREFIX
    PATH_SUFFIXES include/onnxruntime/core/session include/onnxruntime include onnxruntime/core/session onnxruntime)
  if(NOT onnxruntime_headers)
    string(APPEND qkiln_missing "qkiln's plug-in needs the headers of ONNX Runtime 1.24 or later, which PyPI's package "
      "lacks: install conda-forge's onnxruntime-cpp, or unpack an archive from ONNX Runtime's releases, and name that "
      "folder in the environment variable or CMake option QKILN_ONNXRUNTIME_ROOT.\n")
  endif()
endif()

if(qkiln_missing)
  message(FATAL_ERROR "${qkiln_missing}")
endif()

# Turns cpu_features' archive into one object whose symbols are hidden and renamed, and points qkiln_cpu_features' users
# at the new names. An installed qkiln then needs no cpu_features, and cannot get mixed up with a program's own copy,
# whose structs differ from release to release.
#
# One object without CET's marking takes it from the whole program, and Debian builds cpu_features without. The marking
# is true of the one function that qkiln calls, which branches only directly, so the object gets it here.
function(qkiln_embed_cpu_features object)
  get_target_property(archive CpuFeatures::cpu_features LOCATION)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${archive})
  execute_process(COMMAND ${CMAKE_NM} --defined-only --extern-only --format=posix ${archive}
                  OUTPUT_VARIABLE listing ERROR_QUIET COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "\n[A-Za-z0-9_]+ " symbols "${listing}")
  list(TRANSFORM symbols STRIP)

  set(hide ".section .note.GNU-stack,\"\",@progbits\n")
  set(renames)
  foreach(symbol IN LISTS symbols)
    string(APPEND hide ".hidden ${symbol}\n")
    list(APPEND renames --redefine-sym ${symbol}=Qkiln${symbol})
    target_compile_definitions(qkiln_cpu_features INTERFACE ${symbol}=Qkiln${symbol})
  endforeach()
  file(CONFIGURE OUTPUT ${object}.s CONTENT "${hide}" @ONLY)
  add_custom_command(OUTPUT ${object} DEPENDS ${archive} ${object}.s VERBATIM
    COMMAND ${CMAKE_C_COMPILER} -r -nostdlib -Wl,-z,ibt,-z,shstk -o ${object} ${object}.s
            -Wl,--whole-archive ${archive}
    COMMAND ${CMAKE_OBJCOPY} ${renames} ${object})
  add_custom_target(qkiln_cpu_features_object DEPENDS ${object})
  add_dependencies(qkiln_cpu_features qkiln_cpu_features_object)
endfunction()

# What compiles against cpu_features links qkiln_cpu_features. A library then takes in qkiln_embedded_objects and links
# qkiln_linked_libraries.
add_library(qkiln_cpu_features INTERFACE)
target_link_libraries(qkiln_cpu_features INTERFACE CpuFeatures::cpu_features)
set(qkiln_embedded_objects)
set(qkiln_linked_libraries Threads::Threads)

get_target_property(cpu_features_type CpuFeatures::cpu_features TYPE)
get_target_property(cpu_features_is_prebuilt CpuFeatures::cpu_features IMPORTED)
if(cpu_features_is_prebuilt AND cpu_features_type STREQUAL "STATIC_LIBRARY")
  set(qkiln_embedded_objects ${PROJECT_BINARY_DIR}/cpu_features.o)
  qkiln_embed_cpu_features(${qkiln_embedded_objects})
else()
  list(APPEND qkiln_linked_libraries CpuFeatures::cpu_features)
endif()

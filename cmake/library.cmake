# qkiln_compile_objects(TARGET RELEASE_OPTION...) compiles an object library as a part of qkiln.
function(qkiln_compile_objects target)
  set_property(GLOBAL APPEND PROPERTY qkiln_layer_objects $<TARGET_OBJECTS:${target}>)
  target_compile_definitions(${target} PRIVATE $<$<BOOL:${BUILD_SHARED_LIBS}>:QKILN_BUILDING_SHARED>)
  # Generated code has no unwinding tables, so debuggers and profilers reach its callers through frame pointers.
  target_compile_options(${target} PRIVATE -fno-omit-frame-pointer)
  if(CMAKE_BUILD_TYPE STREQUAL Release)
    target_compile_options(${target} PRIVATE ${ARGN} -ffunction-sections)
  endif()
  set_target_properties(${target} PROPERTIES
    POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
endfunction()

# qkiln_add_layer(NAME [USES LAYER...] SOURCES FILE... [HOT FILE...]) builds one folder as the object library qkiln_NAME.
# HOT files have the loops that a run or a packing spends time in. A release optimizes the others for size.
# So it does with their `[[gnu::cold]]` functions, which make kernels.
# A layer's include path holds a link to its own folder alone, so it can include only the layers that it uses.
function(qkiln_add_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "USES;SOURCES;HOT")
  set(view ${PROJECT_BINARY_DIR}/layers/only_${name})
  file(MAKE_DIRECTORY ${view})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${name} ${view}/${name} SYMBOLIC)
  list(TRANSFORM layer_USES PREPEND qkiln_)

  add_library(qkiln_${name} OBJECT ${layer_SOURCES})
  target_include_directories(qkiln_${name} PUBLIC ${view} ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(qkiln_${name} PUBLIC ${layer_USES})
  qkiln_compile_objects(qkiln_${name} -Os)
  # A target of their own, since files with options of their own cannot join a unity build.
  if(layer_HOT)
    add_library(qkiln_${name}_hot OBJECT ${layer_HOT})
    target_link_libraries(qkiln_${name}_hot PRIVATE qkiln_${name})
    # GCC would pad the targets of jumps with kilobytes, for no gain in speed.
    qkiln_compile_objects(qkiln_${name}_hot -O2 -ftree-vectorize $<$<CXX_COMPILER_ID:GNU>:-fno-align-jumps>)
  endif()
endfunction()

set(qkiln_layers base isa kernels reorder engine)
foreach(layer IN LISTS qkiln_layers)
  add_subdirectory(${layer})
endforeach()
get_property(qkiln_objects GLOBAL PROPERTY qkiln_layer_objects)
list(APPEND qkiln_objects ${qkiln_embedded_objects})

target_include_directories(qkiln_isa SYSTEM PUBLIC ${QKILN_XBYAK_INCLUDE_DIR})
target_link_libraries(qkiln_isa PRIVATE qkiln_cpu_features)
target_compile_definitions(qkiln_engine PRIVATE QKILN_VERSION_STRING="${PROJECT_VERSION}")

add_library(qkiln ${qkiln_objects})
add_library(qkiln::qkiln ALIAS qkiln)
target_compile_features(qkiln PUBLIC cxx_std_20)
target_include_directories(qkiln PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(qkiln PRIVATE ${qkiln_linked_libraries})
set_target_properties(qkiln PROPERTIES
  LINKER_LANGUAGE CXX VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

# What a C compiler must be told to link, and a C++ compiler links by itself.
set(qkiln_cxx_runtime ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
list(FILTER qkiln_cxx_runtime INCLUDE REGEX "^(stdc\\+\\+|c\\+\\+|m)$")

if(BUILD_SHARED_LIBS)
  set(version_script ${CMAKE_CURRENT_LIST_DIR}/exports.map)
  target_link_options(qkiln PRIVATE LINKER:--version-script=${version_script} LINKER:--as-needed,--gc-sections)
  # Calls among the library's own exports then need no stubs and no relocations.
  target_link_options(qkiln PRIVATE LINKER:-Bsymbolic-functions)
  set_target_properties(qkiln PROPERTIES LINK_DEPENDS ${version_script})
else()
  foreach(library IN LISTS qkiln_cxx_runtime)
    target_link_libraries(qkiln INTERFACE $<$<LINK_LANGUAGE:C>:${library}>)
  endforeach()
endif()

# The same objects with the internal headers in view, for tests.
add_library(qkiln_internal STATIC EXCLUDE_FROM_ALL ${qkiln_objects})
target_include_directories(qkiln_internal PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_include_directories(qkiln_internal SYSTEM PUBLIC ${QKILN_XBYAK_INCLUDE_DIR})
target_compile_definitions(qkiln_internal PUBLIC $<TARGET_PROPERTY:qkiln_isa,INTERFACE_COMPILE_DEFINITIONS>)
target_link_libraries(qkiln_internal PUBLIC ${qkiln_linked_libraries})
set_target_properties(qkiln_internal PROPERTIES LINKER_LANGUAGE CXX)

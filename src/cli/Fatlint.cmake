#[=[
fatlint_check(<target> [GPUS <gpu>...] [ARGS <argument>...])

Runs fatlint after <target> is built, and fails the build if it finds an error, or a source that was
built for fewer GPUs than the others (--deny uneven-targets).

  GPUS  The GPUs that the target must run on. By default those in the HIP_ARCHITECTURES or
        CUDA_ARCHITECTURES of the target and of the object libraries that go into it.
  ARGS  More arguments for `fatlint check`.

Set FATLINT_EXECUTABLE if fatlint is not on the PATH. It runs in the calling directory's source
folder, so it finds a fatlint.toml there or above. Needs CMake 3.19.
#]=]
include_guard(GLOBAL)
cmake_policy(VERSION 3.19...3.31)

find_program(FATLINT_EXECUTABLE fatlint REQUIRED DOC "The fatlint program")

function(fatlint_check target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "GPUS;ARGS")
  if(NOT TARGET "${target}")
    message(FATAL_ERROR "fatlint_check: ${target} is not a target")
  endif()
  if(DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "fatlint_check: unknown arguments: ${arg_UNPARSED_ARGUMENTS}")
  endif()
  get_target_property(aliased "${target}" ALIASED_TARGET)
  if(aliased)
    set(target "${aliased}")
  endif()
  get_target_property(type "${target}" TYPE)
  if(type MATCHES "^(INTERFACE_LIBRARY|UTILITY)$")
    message(FATAL_ERROR "fatlint_check: ${target} builds no binary; name a library or a program")
  endif()

  if(arg_GPUS)
    list(JOIN arg_GPUS "," gpus)
  else()
    # Any directory may yet give the target sources or architectures, so they are read at the very end.
    set(gpus "$<TARGET_PROPERTY:${target},FATLINT_DEFAULT_GPUS>")
    cmake_language(EVAL CODE
      "cmake_language(DEFER DIRECTORY [==[${CMAKE_SOURCE_DIR}]==] CALL _fatlint_set_default_gpus [==[${target}]==])")
  endif()
  set(arguments --deny uneven-targets "--gpu=${gpus}" ${arg_ARGS})
  # Deferred, so that it follows the target's other steps, such as stripping.
  cmake_language(EVAL CODE "cmake_language(DEFER CALL _fatlint_add [==[${target}]==] [==[${arguments}]==])")
endfunction()

function(_fatlint_add target arguments)
  get_target_property(is_optix "${target}" CUDA_OPTIX_COMPILATION)
  if(is_optix)
    message(STATUS "fatlint_check: ${target} is not checked, since only OptiX can read OptiX IR")
    return()
  endif()
  get_target_property(type "${target}" TYPE)
  get_target_property(imported "${target}" IMPORTED)
  get_target_property(directory "${target}" BINARY_DIR)
  set(files "$<TARGET_FILE:${target}>")
  if(type STREQUAL "OBJECT_LIBRARY")
    set(files "$<TARGET_OBJECTS:${target}>")
  endif()
  set(step COMMAND "${FATLINT_EXECUTABLE}" check ${arguments} "${files}"
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}" COMMAND_EXPAND_LISTS VERBATIM)

  if(NOT type STREQUAL "OBJECT_LIBRARY" AND NOT imported AND directory STREQUAL CMAKE_CURRENT_BINARY_DIR)
    # As part of the link step it runs again until it passes.
    add_custom_command(TARGET "${target}" POST_BUILD ${step})
    return()
  endif()

  # There is no link step, or it belongs to another directory, where CMake lets nobody else add to it.
  string(REPLACE "::" "_" name "${target}_fatlint")
  while(TARGET "${name}")
    string(APPEND name "_again")
  endwhile()
  get_target_property(optional "${target}" EXCLUDE_FROM_ALL)
  if(optional)
    add_custom_target("${name}" ${step})
  else()
    add_custom_target("${name}" ALL ${step})
  endif()
  add_dependencies("${name}" "${target}")
endfunction()

function(_fatlint_set_default_gpus target)
  set(gpus "")
  # An imported target has no sources, and is not visible from here.
  if(TARGET "${target}")
    _fatlint_object_libraries("${target}" libraries)
    foreach(part IN ITEMS "${target}" LISTS libraries)
      _fatlint_architectures("${part}" architectures)
      list(APPEND gpus ${architectures})
    endforeach()
    # These leave the choice to the compiler, so there is nothing to hold its output against.
    list(FILTER gpus EXCLUDE REGEX "^(all|all-major|native)$")
    list(REMOVE_DUPLICATES gpus)
    list(JOIN gpus "," gpus)
    set_target_properties("${target}" PROPERTIES FATLINT_DEFAULT_GPUS "${gpus}")
  endif()
  if(NOT gpus)
    message(STATUS "fatlint_check: ${target} names no GPUs; give GPUS to check that it has code for them")
  endif()
endfunction()

# The object libraries whose objects go into the target, as sources or by being linked directly.
function(_fatlint_object_libraries target result)
  get_property(sources TARGET "${target}" PROPERTY SOURCES)
  get_property(linked TARGET "${target}" PROPERTY LINK_LIBRARIES)
  string(REGEX MATCHALL "TARGET_OBJECTS:[^>]+" named "${sources};${linked}")
  list(TRANSFORM named REPLACE "^TARGET_OBJECTS:" "")
  list(TRANSFORM linked REPLACE "^\\$<BUILD_INTERFACE:([^>]+)>$" "\\1")
  set(libraries "")
  foreach(library IN LISTS named linked)
    if(TARGET "${library}")
      get_target_property(type "${library}" TYPE)
      if(type STREQUAL "OBJECT_LIBRARY" OR library IN_LIST named)
        list(APPEND libraries "${library}")
      endif()
    endif()
  endforeach()
  set("${result}" "${libraries}" PARENT_SCOPE)
endfunction()

# Every target inherits the architectures of each enabled language, so only its sources say which count.
function(_fatlint_architectures target result)
  get_property(sources TARGET "${target}" PROPERTY SOURCES)
  get_target_property(directory "${target}" SOURCE_DIR)
  get_property(enabled GLOBAL PROPERTY ENABLED_LANGUAGES)
  set(languages "")
  foreach(source IN LISTS sources)
    if(source MATCHES "\\.(cu|hip)>+$")
      # Inside a generator expression only the extension can be seen.
      string(REPLACE "cu" "cuda" language "${CMAKE_MATCH_1}")
      string(TOUPPER "${language}" language)
      list(APPEND languages "${language}")
    elseif(NOT source MATCHES "[<>]")
      get_filename_component(source "${source}" ABSOLUTE BASE_DIR "${directory}")
      get_source_file_property(language "${source}" TARGET_DIRECTORY "${target}" LANGUAGE)
      list(APPEND languages "${language}")
    endif()
  endforeach()
  if("CXX" IN_LIST languages AND NOT "CUDA" IN_LIST languages AND NOT "HIP" IN_LIST enabled)
    # A HIP compiler that stands in as the C++ compiler leaves the sources unmarked.
    list(APPEND languages HIP)
  endif()
  set(gpus "")
  foreach(language IN ITEMS HIP CUDA)
    get_target_property(architectures "${target}" "${language}_ARCHITECTURES")
    if(architectures AND language IN_LIST languages)
      list(APPEND gpus ${architectures})
    endif()
  endforeach()
  set("${result}" "${gpus}" PARENT_SCOPE)
endfunction()

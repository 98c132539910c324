#[=[
fatlint_check(<target> [GPUS <gpu>...] [ARGS <argument>...])

Runs fatlint after <target> is linked, and fails the build if it finds an error.

  GPUS  The GPUs that the target must run on. By default those in its HIP_ARCHITECTURES or
        CUDA_ARCHITECTURES property.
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
  # Deferred, because the target may get its sources and architectures after this call.
  cmake_language(EVAL CODE
    "cmake_language(DEFER CALL _fatlint_add [==[${target}]==] [==[${arg_GPUS}]==] [==[${arg_ARGS}]==])")
endfunction()

function(_fatlint_architectures target result)
  set(languages "")
  get_target_property(sources "${target}" SOURCES)
  foreach(source IN LISTS sources)
    if(NOT source MATCHES "\\$<")
      get_source_file_property(language "${source}" LANGUAGE)
      list(APPEND languages "${language}")
    endif()
  endforeach()
  list(FILTER languages INCLUDE REGEX "^(HIP|CUDA)$")
  if(NOT languages)
    # A HIP compiler that stands in as the C++ compiler leaves the sources unmarked.
    set(languages HIP)
  endif()
  list(REMOVE_DUPLICATES languages)
  set(gpus "")
  foreach(language IN LISTS languages)
    get_target_property(architectures "${target}" "${language}_ARCHITECTURES")
    if(architectures)
      list(APPEND gpus ${architectures})
    endif()
  endforeach()
  # These leave the choice to the compiler, so there is nothing to hold its output against.
  list(FILTER gpus EXCLUDE REGEX "^(all|all-major|native)$")
  set("${result}" "${gpus}" PARENT_SCOPE)
endfunction()

function(_fatlint_add target gpus arguments)
  if(NOT gpus)
    _fatlint_architectures("${target}" gpus)
  endif()
  if(gpus)
    list(JOIN gpus "," gpus)
    list(APPEND arguments "--gpu=${gpus}")
  endif()
  get_target_property(type "${target}" TYPE)
  if(type STREQUAL "OBJECT_LIBRARY")
    # Nothing is linked, so there is no step to follow.
    add_custom_target("${target}_fatlint" ALL
      COMMAND "${FATLINT_EXECUTABLE}" check ${arguments} "$<TARGET_OBJECTS:${target}>"
      WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}" COMMAND_EXPAND_LISTS VERBATIM)
    add_dependencies("${target}_fatlint" "${target}")
  else()
    # As part of the link step it runs again until it passes.
    add_custom_command(TARGET "${target}" POST_BUILD
      COMMAND "${FATLINT_EXECUTABLE}" check ${arguments} "$<TARGET_FILE:${target}>"
      WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}" VERBATIM)
  endif()
endfunction()

# Tests of the core alone. Sanitizers and cross compilers are chosen by the usual CMake variables.
add_library(properties STATIC targets.cpp properties.cpp encoding_properties.cpp char_properties.cpp
  word_properties.cpp curation_properties.cpp plain.cpp backtracking.cpp)
target_link_libraries(properties PUBLIC tokmill_core)

add_executable(core_test core_test.cpp)
target_link_libraries(core_test PRIVATE properties)
add_test(NAME properties COMMAND core_test properties)
add_test(NAME threads COMMAND core_test threads)

option(TOKMILL_FUZZ "Build the libFuzzer program; needs clang" OFF)
if(TOKMILL_FUZZ)
  # Only the core guides the fuzzer. Tracing its comparisons would take half of each run, and so
  # would sanitizing the references.
  target_compile_options(tokmill_core PRIVATE -fsanitize-coverage=inline-8bit-counters,pc-table)
  set_source_files_properties(plain.cpp backtracking.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
  add_executable(fuzz fuzz.cpp)
  target_link_libraries(fuzz PRIVATE properties)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
endif()

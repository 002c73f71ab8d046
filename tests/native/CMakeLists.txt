# Tests of the core alone. Sanitizers and cross compilers are chosen by the usual CMake variables.
add_library(properties STATIC properties.cpp char_properties.cpp plain.cpp backtracking.cpp)
target_link_libraries(properties PUBLIC tokmill_core)

add_executable(core_test core_test.cpp)
target_link_libraries(core_test PRIVATE properties)
add_test(NAME properties COMMAND core_test properties)
add_test(NAME threads COMMAND core_test threads)

option(TOKMILL_FUZZ "Build a libFuzzer program for each property; needs clang" OFF)
if(TOKMILL_FUZZ)
  foreach(property splitting patterns encoding chars rank_file json_lines tokenizer_json)
    add_executable(fuzz_${property} fuzz.cpp)
    target_compile_definitions(fuzz_${property} PRIVATE PROPERTY=check_${property})
    target_link_libraries(fuzz_${property} PRIVATE properties)
    target_link_options(fuzz_${property} PRIVATE -fsanitize=fuzzer)
  endforeach()
endif()

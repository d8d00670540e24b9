pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)

# Each file in unit/ is one program.
sources(unit_tests unit)
foreach(source ${unit_tests})
    cmake_path(GET source STEM name)
    add_executable(${name} ${source})
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/unit)
    target_link_libraries(${name} PRIVATE core PkgConfig::cmocka)
    add_test(NAME ${name} COMMAND ${name})
endforeach()
target_sources(test_pairing PRIVATE ${PROJECT_SOURCE_DIR}/api/client/pairing.c)

# What the end-to-end tests load into the programs.
add_custom_target(stand-ins DEPENDS stepped-clock)
if(GPUVET_CUDA)
    add_subdirectory(nvml)
    add_subdirectory(cuda)
    add_dependencies(stand-ins nvml_standin nvml_standin_525 cuda_standin blas_standin)
endif()

add_library(stepped-clock MODULE clock/stepped.c)
set_target_properties(stepped-clock PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_compile_options(stepped-clock PRIVATE -fno-sanitize=all)

add_subdirectory(nccl)
add_subdirectory(fuzz)

# A stand-in for NCCL, under the name that emulated devices load.
add_library(nccl_standin MODULE standin.c)
target_link_libraries(nccl_standin PRIVATE base)
target_compile_options(nccl_standin PRIVATE -Wno-missing-prototypes)
target_link_options(nccl_standin PRIVATE -Wl,--exclude-libs,ALL)
set_target_properties(nccl_standin PROPERTIES OUTPUT_NAME nccl-emulated
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/nccl-standin)
add_dependencies(stand-ins nccl_standin)

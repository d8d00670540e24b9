# What `cmake --install` installs, and the packages that `cpack` makes of it.
install(TARGETS ${programs} COMPONENT programs)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME data)
set(shared ${CMAKE_INSTALL_DATADIR}/gpuvet)
# systemd looks in lib, also where libraries go to lib64.
install(FILES systemd/gpuvetd.service systemd/gpuvetd.socket systemd/gpuvetd-driver.service
        DESTINATION lib/systemd/system)
install(FILES systemd/sysusers.conf DESTINATION lib/sysusers.d RENAME gpuvet.conf)
install(FILES completion/gpuvet.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME gpuvet)
install(FILES man/gpuvet.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES man/gpuvet.conf.5 DESTINATION ${CMAKE_INSTALL_MANDIR}/man5)
install(FILES man/gpuvetd.8 DESTINATION ${CMAKE_INSTALL_MANDIR}/man8)
install(FILES gpuvet.conf DESTINATION ${shared})
install(DIRECTORY grafana kubernetes prometheus slurm DESTINATION ${shared} USE_SOURCE_PERMISSIONS)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs/ DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/gpuvet)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/gpuvet)

# Only a package manager can put a file in /etc without overwriting the site's own.
install(FILES gpuvet.conf DESTINATION /etc/gpuvet COMPONENT settings EXCLUDE_FROM_ALL)
install(CODE "execute_process(COMMAND [[${CMAKE_COMMAND}]] [[-DBUILD=${PROJECT_BINARY_DIR}]] [[-DPROGRAMS=${programs}]]
                                      [[-DSTRIP=${CMAKE_STRIP}]] -P [[${PROJECT_SOURCE_DIR}/cmake/bundle.cmake]]
                              COMMAND_ERROR_IS_FATAL ANY)"
        COMPONENT bundle EXCLUDE_FROM_ALL)
install(DIRECTORY ${PROJECT_BINARY_DIR}/bundle/ DESTINATION . USE_SOURCE_PERMISSIONS
        COMPONENT bundle EXCLUDE_FROM_ALL)

set(CPACK_GENERATOR DEB RPM TGZ)
set(CPACK_PROJECT_CONFIG_FILE ${CMAKE_CURRENT_SOURCE_DIR}/components.cmake)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_PACKAGE_FILE_NAME gpuvet-${PROJECT_VERSION}-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_VENDOR "gpuvet maintainers")
set(CPACK_PACKAGE_CONTACT ${CPACK_PACKAGE_VENDOR})
set(CPACK_PACKAGE_DESCRIPTION "A daemon that runs kernels with known results on a node's NVIDIA GPUs, watches
their readings and Xids, and answers schedulers and monitors over a REST API.")

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "init-system-helpers, systemd | systemd-standalone-sysusers | systemd-sysusers")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
file(GLOB CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA deb/*)

set(CPACK_RPM_FILE_NAME RPM-DEFAULT)
set(CPACK_RPM_PACKAGE_LICENSE Apache-2.0)
set(CPACK_RPM_PACKAGE_DESCRIPTION ${CPACK_PACKAGE_DESCRIPTION})
set(CPACK_PACKAGE_RELOCATABLE OFF)
set(CPACK_RPM_PACKAGE_REQUIRES_POST systemd)
set(CPACK_RPM_PACKAGE_REQUIRES_PREUN systemd)
set(CPACK_RPM_POST_INSTALL_SCRIPT_FILE ${CMAKE_CURRENT_SOURCE_DIR}/rpm/post.sh)
set(CPACK_RPM_PRE_UNINSTALL_SCRIPT_FILE ${CMAKE_CURRENT_SOURCE_DIR}/rpm/preun.sh)
set(CPACK_RPM_SPEC_MORE_DEFINE "%define _build_id_links none")
set(CPACK_RPM_USER_FILELIST "%config(noreplace) /etc/gpuvet/gpuvet.conf")
# Folders that belong to other packages.
set(CPACK_RPM_EXCLUDE_FROM_AUTO_FILELIST_ADDITION
    /usr/lib/systemd /usr/lib/systemd/system /usr/lib/sysusers.d /usr/share/bash-completion
    /usr/share/bash-completion/completions /usr/share/man /usr/share/man/man1 /usr/share/man/man5
    /usr/share/man/man8)

# The toolkit decides which drivers a package serves. gemm and burn need cuBLASLt, and 12.9's is the first with B300.
if(GPUVET_CUDA)
    file(STRINGS ${CUDA_INCLUDE}/cuda.h cuda_version REGEX "^#define CUDA_VERSION ")
    string(REGEX REPLACE ".* ([0-9]+)[0-9][0-9][0-9]" "\\1" CPACK_CUDA_MAJOR "${cuda_version}")
    if(CPACK_CUDA_MAJOR EQUAL 12)
        set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libcublas-12-9 | libcublas.so.12 | libcublaslt12")
    else()
        set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libcublas-13-0 | libcublas.so.13 | libcublas.so.12")
    endif()
    string(APPEND CPACK_RPM_SPEC_MORE_DEFINE "\nRecommends: libcublasLt.so.${CPACK_CUDA_MAJOR}()(64bit)")
    # For collective.
    string(APPEND CPACK_DEBIAN_PACKAGE_RECOMMENDS ", libnccl2")
    string(APPEND CPACK_RPM_SPEC_MORE_DEFINE "\nRecommends: libnccl.so.2()(64bit)")
endif()
include(CPack)

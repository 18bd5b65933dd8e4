# What `cmake --install` copies: the library, its headers, the simulator, the command, and the files of find_package(frit).
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(frit_package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/frit)
file(RELATIVE_PATH frit_bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(frit_program PROPERTIES EXPORT_NAME program INSTALL_RPATH $ORIGIN/${frit_bin_to_lib})

install(TARGETS frit frit_program EXPORT frit)
install(TARGETS frit_sim)
install(DIRECTORY include/frit DESTINATION include)
install(EXPORT frit NAMESPACE frit:: FILE frit-targets.cmake DESTINATION ${frit_package_dir})

write_basic_package_version_file(frit-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/frit-config.cmake cmake/FritBundle.cmake ${PROJECT_BINARY_DIR}/frit-config-version.cmake
        DESTINATION ${frit_package_dir})

frit_test(api SOURCES arguments_test.cpp for_each_test.cpp kernel_test.cpp machines_test.cpp program_test.cpp
  USES frit_harness)
frit_test(threads SOURCES threads_test.cpp USES frit_api)
frit_test(hopper_launch SOURCES hopper_launch_test.cpp USES frit_api)
frit_test(tune SOURCES tune_test.cpp USES frit_api)

# A user's program, which the deployment tests start in many surroundings.
add_executable(deployed_worker worker.cpp)
target_link_libraries(deployed_worker PRIVATE frit::frit)
frit_configure(deployed_worker)

frit_test(deployment SOURCES bundle_test.cpp fleet_test.cpp USES frit_api)
target_compile_definitions(test_deployment PRIVATE
  FRIT_WORKER="$<TARGET_FILE:deployed_worker>" FRIT_PROGRAM="$<TARGET_FILE:frit_program>"
  FRIT_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
add_dependencies(test_deployment deployed_worker frit_program)

add_test(NAME exports COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DLIBRARY=$<TARGET_FILE:frit>
                                               -P ${CMAKE_CURRENT_SOURCE_DIR}/exports.cmake)

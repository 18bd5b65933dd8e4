frit_test(autodiff
  SOURCES advice_test.cpp gradients_test.cpp kernels_test.cpp ../codegen/trial.cpp ../frontend/harness.cpp
  USES frit_harness)

if(FRIT_BUILD_PYTHON)
  add_test(NAME finite_differences COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/finite_differences.py)
  set_property(TEST finite_differences PROPERTY ENVIRONMENT
    PYTHONPATH=${PROJECT_BINARY_DIR}/python:${PROJECT_SOURCE_DIR}/.deps/python)
endif()

# The tests of PyTorch and JAX take minutes and gigabytes: `make test-integration` runs those.
if(FRIT_BUILD_PYTHON)
  add_test(NAME python COMMAND python3 -m unittest test_arguments test_arrays test_einsum test_elementary
                                                           test_for_each test_hadamard test_jit test_narrowing
                                                           test_onnx test_ordering test_process test_random
                                                           test_simulated_gpu
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_property(TEST python PROPERTY ENVIRONMENT
    PYTHONPATH=${PROJECT_BINARY_DIR}/python:${PROJECT_SOURCE_DIR}/.deps/python:${PROJECT_SOURCE_DIR}/.deps/onnx)
endif()

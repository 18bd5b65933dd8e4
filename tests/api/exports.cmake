# Fails if LIBRARY exports anything but frit's own names. PyTorch, Triton and JAX bring other LLVMs into the process.
execute_process(COMMAND ${NM} --dynamic --defined-only --format=posix ${LIBRARY} OUTPUT_VARIABLE symbols
                COMMAND_ERROR_IS_FATAL ANY)
string(REGEX REPLACE "\n(frit_|_Z(NK?|T[ISV]N)4frit)[^\n]*" "" foreign "\n${symbols}")
string(STRIP "${foreign}" foreign)
if(foreign OR NOT symbols MATCHES "4frit7Program")
  message(FATAL_ERROR "${LIBRARY} lacks frit's symbols, or exports others:\n${foreign}")
endif()

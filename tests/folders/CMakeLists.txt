set(script -P ${CMAKE_CURRENT_SOURCE_DIR}/include_order.cmake)
list(JOIN frit_folders "," order)
add_test(NAME include_order COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DORDER=${order} ${script})

# The check itself, with two folders the wrong way round.
add_test(NAME include_order_reversed COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DORDER=symbolic,support ${script})
set_property(TEST include_order_reversed PROPERTY PASS_REGULAR_EXPRESSION "symbolic/expr.h must not include support/hash.h")

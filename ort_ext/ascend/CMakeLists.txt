# CANN's libraries are loaded at run time, so this builds without the toolkit.
file(GLOB sources CONFIGURE_DEPENDS *.cc kernels/*.cc)
target_sources(onnx_ops PRIVATE ${sources})
target_link_libraries(onnx_ops PRIVATE ${CMAKE_DL_LIBS})

cmake_minimum_required(VERSION 3.22)
project(onnx_ops LANGUAGES CXX)

install(DIRECTORY domain DESTINATION onnx_ops)

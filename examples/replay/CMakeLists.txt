cmake_minimum_required(VERSION 3.25)
project(Replay LANGUAGES CXX)

find_package(Reprise 0.1 REQUIRED)
add_executable(replay replay.cpp)
target_link_libraries(replay PRIVATE Reprise::reprise)

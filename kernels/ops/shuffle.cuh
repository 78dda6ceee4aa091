// Moves a value of any size between lanes.
#pragma once
#include "common.cuh"

template <class T> struct Words {
  static constexpr int SIZE = (sizeof(T) + 3) / 4;
  u32 word[SIZE] = {};

  __device__ __forceinline__ Words() {}
  __device__ __forceinline__ explicit Words(const T& value) { memcpy(word, &value, sizeof(T)); }
  __device__ __forceinline__ T value() const {
    T value;
    memcpy(&value, word, sizeof(T));
    return value;
  }
};

template <class T> __device__ __forceinline__ T from_lane(const T& value, int lane) {
  Words<T> words(value);
#pragma unroll
  for (int w = 0; w < words.SIZE; w++) words.word[w] = __shfl_sync(ALL_LANES, words.word[w], lane);
  return words.value();
}

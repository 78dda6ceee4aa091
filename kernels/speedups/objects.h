// Python's stable interface, so that one build serves every version from 3.11 on.
#pragma once

#define Py_LIMITED_API 0x030B0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

// A new reference, or null after an error.
class Owned {
 public:
  explicit Owned(PyObject* object) : object_(object) {}
  Owned(const Owned&) = delete;
  ~Owned() { Py_XDECREF(object_); }
  operator PyObject*() const { return object_; }
  PyObject* get() const { return object_; }

 private:
  PyObject* object_;
};

// Makes the name of an attribute once.
inline PyObject* named(PyObject*& name, const char* text) {
  return name ? name : name = PyUnicode_InternFromString(text);
}

// Memory from Python's allocator, so that no C++ runtime is needed. It is null after an error.
template <class T>
class Scratch {
 public:
  explicit Scratch(Py_ssize_t count) : items_(static_cast<T*>(PyMem_Malloc(count * sizeof(T)))) {
    if (!items_) PyErr_NoMemory();
  }
  Scratch(const Scratch&) = delete;
  ~Scratch() { PyMem_Free(items_); }
  operator T*() const { return items_; }

 private:
  T* items_;
};

// What a row keeps of its fingerprint, as in formats/runs/writing.py.
enum Kept { DIGEST, NORM, SKETCH, IDLE_GENERATOR, USED_GENERATOR };

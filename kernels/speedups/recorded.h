// Gives the same answer as `has_recorded` in execution/recorder/torch_passes.py.
#pragma once

#include "objects.h"

inline bool is_scalar(PyObject* value) {
  return value == Py_None || PyBool_Check(value) || PyLong_CheckExact(value) || PyFloat_CheckExact(value) ||
         PyUnicode_CheckExact(value);
}

// `entry` starts with a weak reference to a tensor, and the version that was recorded.
inline bool is_as_recorded(PyObject* entry, PyObject* value) {
  static PyObject* version;
  if (Owned(PyObject_CallNoArgs(PyTuple_GetItem(entry, 0))) != value) return false;
  Owned now(PyObject_GetAttr(value, named(version, "_version")));
  return now && PyObject_RichCompareBool(now, PyTuple_GetItem(entry, 1), Py_EQ) == 1;
}

inline bool has_recorded_all(PyObject* recorded, PyObject* values) {
  Owned iterator(PyObject_GetIter(values));
  if (!iterator || Py_EnterRecursiveCall(" in a module's arguments")) return false;
  bool has_all = true;
  while (has_all) {
    Owned value(PyIter_Next(iterator));
    if (!value) break;
    if (is_scalar(value)) continue;
    Owned identity(PyLong_FromVoidPtr(value));
    Owned entry(identity ? Py_XNewRef(PyDict_GetItem(recorded, identity)) : nullptr);
    if (entry) has_all = is_as_recorded(entry, value);
    else has_all = PyTuple_CheckExact(value.get()) && has_recorded_all(recorded, value);
  }
  Py_LeaveRecursiveCall();
  return has_all;
}

inline PyObject* has_recorded(PyObject*, PyObject* const* arguments, Py_ssize_t count) {
  if (count != 2) return PyErr_Format(PyExc_TypeError, "give the recorded tensors and some values");
  const bool has_all = has_recorded_all(arguments[0], arguments[1]);
  return PyErr_Occurred() ? nullptr : PyBool_FromLong(has_all);
}

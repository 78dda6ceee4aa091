// What `Recorder.guarded` gives: a function whose failure ends the recording, and not the job.
#pragma once

#include "objects.h"

// Calls `finish`, which may run Python code, while an exception is under way.
template <class Finish>
bool beside_the_error(Finish finish) {
  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  const bool is_finished = finish();
  if (type) PyErr_Restore(type, value, traceback);
  return is_finished && !type;
}

inline PyObject* call_within(PyObject* within, PyObject* function, PyObject* arguments) {
  static PyObject *enter, *exit;
  Owned context(PyObject_CallNoArgs(within));
  if (!context || !Owned(PyObject_CallMethodObjArgs(context, named(enter, "__enter__"), nullptr))) return nullptr;
  Owned returned(PyObject_Call(function, arguments, nullptr));
  const auto leave = [&] {
    Owned left(PyObject_CallMethodObjArgs(context, named(exit, "__exit__"), Py_None, Py_None, Py_None, nullptr));
    return left != nullptr;
  };
  return beside_the_error(leave) ? Py_NewRef(returned) : nullptr;
}

// `parts` are the recorder, the function and the maker of its context.
inline PyObject* call_guarded(PyObject* parts, PyObject* arguments) {
  static PyObject* is_recording;
  PyObject* recorder = PyTuple_GetItem(parts, 0);
  Owned is_due(PyObject_GetAttr(recorder, named(is_recording, "is_recording")));
  if (is_due != Py_True) return is_due ? Py_NewRef(Py_None) : nullptr;
  PyObject* returned = call_within(PyTuple_GetItem(parts, 2), PyTuple_GetItem(parts, 1), arguments);
  if (returned || !PyErr_ExceptionMatches(PyExc_Exception)) return returned;
  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  PyErr_NormalizeException(&type, &value, &traceback);
  Owned owned_type(type), error(value), owned_traceback(traceback);
  return PyObject_CallMethod(recorder, "fail", "(O)", error.get());
}

inline PyObject* guarded(PyObject*, PyObject* parts) {
  static PyMethodDef method{"call_guarded", call_guarded, METH_VARARGS, nullptr};
  if (PyTuple_Size(parts) != 3) return PyErr_Format(PyExc_TypeError, "give a recorder, a function and a context");
  return PyCFunction_NewEx(&method, parts, nullptr);
}

// A Python module that does the recorder's most frequent chores faster. execution/recorder/speedups.py loads it.
#include "objects.h"

#include <new>

#include "csv.h"
#include "guard.h"
#include "recorded.h"
#include "tensors.h"

static PyObject* rows(PyObject* reader, PyObject* const* arguments, Py_ssize_t count) {
  if (count != 4) return PyErr_Format(PyExc_TypeError, "rows takes probes, tensors, a step and what to keep");
  Owned probes(PySequence_Tuple(arguments[0])), tensors(probes ? PySequence_Tuple(arguments[1]) : nullptr);
  if (!tensors) return nullptr;
  return static_cast<Reader*>(PyCapsule_GetPointer(reader, nullptr))->rows(probes, tensors, arguments[2], arguments[3]);
}

static PyObject* reader(PyObject*, PyObject* arguments) {
  static PyMethodDef method{"rows", reinterpret_cast<PyCFunction>(rows), METH_FASTCALL, nullptr};
  PyObject* tensor_type = PyTuple_GetItem(arguments, 0);
  if (!tensor_type) return nullptr;
  void* memory = PyMem_Malloc(sizeof(Reader));
  if (!memory) return PyErr_NoMemory();
  Reader* made = new (memory) Reader(tensor_type);
  if (PyErr_Occurred() || !made->set_up(arguments)) return nullptr;
  Owned capsule(PyCapsule_New(made, nullptr, nullptr));
  return capsule ? PyCFunction_NewEx(&method, capsule, nullptr) : nullptr;
}

PyMODINIT_FUNC PyInit_workbench_speedups() {
  static PyMethodDef functions[] = {
      {"as_csv", as_csv, METH_O, nullptr},
      {"guarded", guarded, METH_VARARGS, nullptr},
      {"has_recorded", reinterpret_cast<PyCFunction>(has_recorded), METH_FASTCALL, nullptr},
      {"reader", reader, METH_VARARGS, nullptr},
      {},
  };
  static PyModuleDef module{PyModuleDef_HEAD_INIT, "workbench_speedups", nullptr, 0, functions};
  return PyModuleDef_Init(&module);
}

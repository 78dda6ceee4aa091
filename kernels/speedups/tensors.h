// Starts on the fingerprints of ordinary PyTorch tensors, and gives the rows that `Hooks.each_row` would.
#pragma once

#include "launcher.h"
#include "objects.h"

constexpr unsigned long long LARGEST_STORAGE = 1ull << 42;

// Asks a tensor for one thing, through the method or property of its class. After an error it asks no more.
class Question {
 public:
  Question(PyObject* type, const char* name) {
    member_ = PyErr_Occurred() ? nullptr : PyObject_GetAttrString(type, name);
    if (member_ && !PyCallable_Check(member_)) {
      get_ = reinterpret_cast<descrgetfunc>(PyType_GetSlot(Py_TYPE(member_), Py_tp_descr_get));
    }
  }

  Owned of(PyObject* tensor) const {
    if (PyErr_Occurred()) return Owned(nullptr);
    return Owned(get_ ? get_(member_, tensor, nullptr) : PyObject_CallFunctionObjArgs(member_, tensor, nullptr));
  }

  bool holds_for(PyObject* tensor) const { return of(tensor) == Py_True; }

  long long number_of(PyObject* tensor) const {
    Owned answer = of(tensor);
    return answer ? PyLong_AsLongLong(answer) : -1;
  }

 private:
  PyObject* member_;
  descrgetfunc get_ = nullptr;
};

// It lasts as long as the process, as the launcher's pages do.
class Reader {
 public:
  explicit Reader(PyObject* tensor_type) : tensor_type_(tensor_type) {}

  bool set_up(PyObject* arguments) {
    PyObject* launcher;
    return PyArg_ParseTuple(Py_NewRef(arguments), "OOO!OOO!O!", &tensor_type_, &parameter_type_, &PyDict_Type,
                            &formats_, &current_stream_, &is_capturing_, &PyLong_Type, &device_, &PyTuple_Type,
                            &launcher) &&
           launcher_.set_up(launcher);
  }

  // Gives None, and launches nothing, unless all are ordinary and can be read now.
  PyObject* rows(PyObject* probes, PyObject* tensors, PyObject* step, PyObject* kept) {
    const Py_ssize_t count = PyTuple_Size(tensors);
    if (count < 0) return nullptr;
    Scratch<StridedArray> arrays(count);
    Scratch<PyObject*> type_names(count);
    if (!arrays || !type_names) return nullptr;
    for (Py_ssize_t number = 0; number < count; ++number) {
      if (!describe(PyTuple_GetItem(tensors, number), arrays[number], type_names[number])) return declined();
    }
    void* stream;
    if (!count || !find_stream(stream)) return declined();

    Owned rows(PyList_New(0)), only_digest(PyLong_FromLong(DIGEST));
    if (!rows) return nullptr;
    for (Py_ssize_t number = 0; number < count;) {
      const Slots slots = launcher_.launch(arrays + number, count - number, stream);
      if (!slots.buffer) return nullptr;
      for (Py_ssize_t slot = slots.first; slot < slots.first + slots.count; ++slot, ++number) {
        PyObject* probe = PyTuple_GetItem(probes, number);
        Owned site(probe ? site_of(probe, type_names[number]) : nullptr);
        Owned size(PyLong_FromUnsignedLongLong(arrays[number].size));
        Owned offset(PyLong_FromSize_t(slot * sizeof(Fingerprint)));
        if (!site || !size || !offset) return nullptr;
        Owned row(PyTuple_Pack(9, step, site.get(), size.get(), slots.buffer.get(), offset.get(),
                               arrays[number].type >= FLOAT16 ? kept : only_digest.get(), Py_None, Py_None, Py_None));
        if (!row || PyList_Append(rows, row) < 0) return nullptr;
        PyObject_GC_UnTrack(row);  // it is in no cycle
      }
    }
    return Py_NewRef(rows);
  }

 private:
  // The first way is much quicker, and the second numbers a new site.
  static PyObject* site_of(PyObject* probe, PyObject* type_name) {
    PyObject* known = PyDict_GetItem(probe, type_name);
    return known ? Py_NewRef(known) : PyObject_GetItem(probe, type_name);
  }

  // A sparse tensor, or one that `vmap` has wrapped, raises when it is asked for its address.
  static PyObject* declined() {
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_RuntimeError)) return nullptr;
    PyErr_Clear();
    return Py_NewRef(Py_None);
  }

  bool describe(PyObject* tensor, StridedArray& array, PyObject*& type_name) const {
    const auto type = reinterpret_cast<PyObject*>(Py_TYPE(tensor));
    if (type != tensor_type_ && type != parameter_type_) return false;
    if (!is_cuda_.holds_for(tensor) || get_device_.number_of(tensor) != PyLong_AsLong(device_)) return false;
    if (is_nested_.holds_for(tensor) || is_neg_.holds_for(tensor)) return false;
    Owned dtype = dtype_.of(tensor);
    PyObject* format = dtype ? PyDict_GetItemWithError(formats_, dtype) : nullptr;
    if (!format) return false;
    type_name = PyTuple_GetItem(format, 0), array.type = Type(PyLong_AsLong(PyTuple_GetItem(format, 1)));
    array.address = data_ptr_.number_of(tensor), array.size = numel_.number_of(tensor), array.axes = 0;
    if (array.size && array.address < LARGEST_STORAGE && array.address <= offset_in_bytes(tensor)) return false;
    return (is_contiguous_.holds_for(tensor) || describe_axes(tensor, array)) && !PyErr_Occurred();
  }

  bool describe_axes(PyObject* tensor, StridedArray& array) const {
    Owned sizes = shape_.of(tensor), strides = stride_.of(tensor);
    const Py_ssize_t count = strides ? PyTuple_Size(strides) : -1;
    if (count < 0 || count > MOST_AXES || count != PyTuple_Size(sizes)) return false;
    Axis given[MOST_AXES];
    for (Py_ssize_t axis = 0; axis < count; ++axis) {
      given[axis].size = PyLong_AsLongLong(PyTuple_GetItem(sizes, axis));
      given[axis].stride = PyLong_AsLongLong(PyTuple_GetItem(strides, axis));
    }
    array.set_axes(given, count);
    return true;
  }

  // An address up to this is in a storage that starts at null, as when FSDP has freed it.
  unsigned long long offset_in_bytes(PyObject* tensor) const {
    return storage_offset_.number_of(tensor) * itemsize_.number_of(tensor);
  }

  // The default stream is never captured.
  bool find_stream(void*& stream) const {
    if (!launcher_.is_in_its_context()) return false;
    Owned current(PyObject_CallFunctionObjArgs(current_stream_, device_, nullptr));
    stream = current ? PyLong_AsVoidPtr(current) : nullptr;
    return !PyErr_Occurred() && (!stream || Owned(PyObject_CallNoArgs(is_capturing_)) == Py_False);
  }

  PyObject *tensor_type_, *parameter_type_, *formats_, *current_stream_, *is_capturing_, *device_;
  const Question is_cuda_{tensor_type_, "is_cuda"}, get_device_{tensor_type_, "get_device"},
      is_nested_{tensor_type_, "is_nested"}, is_neg_{tensor_type_, "is_neg"}, dtype_{tensor_type_, "dtype"},
      data_ptr_{tensor_type_, "data_ptr"}, numel_{tensor_type_, "numel"}, itemsize_{tensor_type_, "itemsize"},
      storage_offset_{tensor_type_, "storage_offset"}, is_contiguous_{tensor_type_, "is_contiguous"},
      shape_{tensor_type_, "shape"}, stride_{tensor_type_, "stride"};
  Launcher launcher_{};
};

// Gives the same bytes as `as_csv` in formats/runs/writing.py.
#pragma once

#include "objects.h"

#include <charconv>
#include <cmath>
#include <cstring>

#include "../fingerprint.h"

constexpr int LONGEST_INTEGER = 20;
constexpr int LONGEST_LINE = 640;  // eight integers, two floats and a sketch

struct Text {
  char* end;

  void add(char letter) { *end++ = letter; }

  template <class Integer>
  void add_integer(Integer value) {
    end = std::to_chars(end, end + LONGEST_INTEGER, value).ptr;
  }

  void add_unless_none(PyObject* integer) {
    if (integer != Py_None) add_integer(PyLong_AsLongLong(integer));
  }

  // Unlike printf, it ignores the program's locale.
  void add_float(double value, char format, int digits, int flags) {
    if (char* written = PyOS_double_to_string(value, format, digits, flags, nullptr)) {
      end = stpcpy(end, written);
      PyMem_Free(written);
    }
  }

  void add_base64(const unsigned char* bytes, size_t size) {
    static const char LETTERS[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    char* to = end;
    for (size_t at = 0; at < size; at += 3, to += 4) {
      const bool has_second = at + 1 < size, has_third = at + 2 < size;
      const unsigned bits = bytes[at] << 16 | (has_second ? bytes[at + 1] << 8 : 0) | (has_third ? bytes[at + 2] : 0);
      to[0] = LETTERS[bits >> 18];
      to[1] = LETTERS[bits >> 12 & 63];
      to[2] = has_second ? LETTERS[bits >> 6 & 63] : '=';
      to[3] = has_third ? LETTERS[bits & 63] : '=';
    }
    end = to;
  }
};

inline bool read_slot(PyObject* buffer, Py_ssize_t offset, Fingerprint& found) {
  Py_buffer view;
  if (PyObject_GetBuffer(buffer, &view, PyBUF_SIMPLE) < 0) return false;
  const bool is_inside = offset >= 0 && offset <= view.len - Py_ssize_t(sizeof found);
  if (is_inside) memcpy(&found, static_cast<char*>(view.buf) + offset, sizeof found);
  PyBuffer_Release(&view);
  if (!is_inside) PyErr_SetString(PyExc_ValueError, "a fingerprint lies outside its buffer");
  return is_inside;
}

inline bool add_line(Text& text, PyObject* row) {
  long long step, site, size;
  PyObject *buffer, *call, *source, *source_site;
  Py_ssize_t offset;
  int kept;
  Fingerprint found;
  if (!PyArg_ParseTuple(row, "LLLOniOOO", &step, &site, &size, &buffer, &offset, &kept, &call, &source, &source_site) ||
      !read_slot(buffer, offset, found)) {
    return false;
  }
  const bool has_norm = kept == NORM || kept == SKETCH;
  text.add_integer(step), text.add(',');
  text.add_integer(site), text.add(',');
  text.add_integer(size), text.add(',');
  text.add_integer(found.digest), text.add(',');
  if (has_norm) text.add_float(std::sqrt(found.squares), 'g', 7, 0);
  text.add(',');
  if (has_norm) text.add_integer(found.non_finite);
  text.add(',');
  if (has_norm && size == 1 && !found.non_finite) {
    double value = 0;
    for (double sum : found.sketch) value += sum;
    text.add_float(value, 'r', 0, Py_DTSF_ADD_DOT_0);
  } else if (kept >= IDLE_GENERATOR) {
    text.add_integer(kept - IDLE_GENERATOR);
  }
  text.add(',');
  text.add_unless_none(call), text.add(',');
  text.add_unless_none(source), text.add(',');
  text.add_unless_none(source_site), text.add(',');
  if (kept == SKETCH) text.add_base64(reinterpret_cast<unsigned char*>(found.sketch), sizeof found.sketch);
  text.add('\n');
  return !PyErr_Occurred();
}

inline PyObject* as_csv(PyObject*, PyObject* rows) {
  const Py_ssize_t count = PyList_Size(rows);
  if (count < 0) return nullptr;
  Scratch<char> start(count * LONGEST_LINE);
  if (!start) return nullptr;
  Text text{start};
  for (Py_ssize_t number = 0; number < count; ++number) {
    if (!add_line(text, PyList_GetItem(rows, number))) return nullptr;
  }
  return PyBytes_FromStringAndSize(start, text.end - start);
}

// Turns a batch's strings into Python's bytes objects, which a loop in Python is too slow for.
//
// The caller passes the few functions of Python's stable ABI that this needs, so that one library
// serves every Python, and loads in processes that have none.
#include <string.h>
#include <sys/types.h>

#include "client.h"

typedef struct python_object python_object;

typedef struct {
  python_object *(*new_bytes)(const char *bytes, ssize_t size);  // PyBytes_FromStringAndSize
  void (*retain)(python_object *);                               // Py_IncRef
  void (*release)(python_object *);                              // Py_DecRef
} python_functions;

// Categories repeat, and sharing an object costs a fraction of making and freeing one.
enum { RECENT_BITS = 9, SHARED_SIZE = 15 };

typedef struct {
  uint64_t words[2];  // a cell's size and bytes, and then zeros
  python_object *object;
} recent_string;

static recent_string *find_recent(recent_string *recent, const treadle_string *cell,
                                  uint64_t words[2]) {
  static const uint8_t ones[2 * (SHARED_SIZE + 1)] = {
      255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255};
  uint64_t masks[2];
  memcpy(masks, ones + SHARED_SIZE - (cell->small.tagged_size >> 2), sizeof masks);
  memcpy(words, cell, sizeof masks);
  words[0] &= masks[0];
  words[1] &= masks[1];
  const uint64_t golden = 0x9e3779b97f4a7c15;
  return &recent[(words[0] + words[1] * golden) * golden >> (64 - RECENT_BITS)];
}

// Replaces the references in an array of objects with the strings whose cells start at an offset in
// the slot. The caller holds the GIL, and then looks for Python's MemoryError.
TREADLE_API void treadle_python_strings(const python_functions *python, const treadle_slot *slot,
                                        size_t offset, python_object **array, size_t count) {
  const char *base = (const char *)slot;
  const treadle_string *cell = (const treadle_string *)(base + offset);
  recent_string recent[1 << RECENT_BITS] = {0};
  for (size_t i = 0; i < count; i++, cell++) {
    python_object *string;
    size_t size = cell->small.tagged_size >> 2;
    if (cell->small.tagged_size & 1) {
      string = python->new_bytes(base + cell->large.offset, (ssize_t)(cell->large.tagged_size >> 2));
    } else if (size > SHARED_SIZE) {
      string = python->new_bytes(cell->small.bytes, (ssize_t)size);
    } else {
      uint64_t words[2];
      recent_string *same = find_recent(recent, cell, words);
      if (same->words[0] == words[0] && same->words[1] == words[1] && same->object) {
        python->retain(same->object);
      } else {
        *same = (recent_string){{words[0], words[1]},
                                python->new_bytes(cell->small.bytes, (ssize_t)size)};
      }
      string = same->object;
    }
    if (!string) return;
    python->release(array[i]);
    array[i] = string;
  }
}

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
} python_functions;

// Categories repeat, and sharing an object costs a fraction of making and freeing one. Repeats are
// looked for in stretches of cells, among those whose size and bytes fit in two words.
enum { STRETCH = 1024, TABLE_BITS = 11, SHARED_SIZE = 15 };

typedef struct {
  uint16_t fresh[STRETCH], repeats[STRETCH];
  size_t fresh_count, repeat_count;
  uint16_t earlier[STRETCH];  // for a repeat, an earlier cell with the same string
} stretch;

// Repeats come at random, so this has no branch on them.
static void find_repeats(const treadle_string *cells, size_t count, stretch *found) {
  static const uint8_t ones[2 * (SHARED_SIZE + 1)] = {255, 255, 255, 255, 255, 255, 255, 255,
                                                      255, 255, 255, 255, 255, 255, 255, 255};
  const uint64_t golden = 0x9e3779b97f4a7c15;
  uint16_t latest[1 << TABLE_BITS] = {0};
  uint64_t keys[STRETCH][2];
  size_t repeats = 0;
  for (size_t i = 0; i < count; i++) {
    uint64_t masks[2], *key = keys[i];
    size_t tagged_size = cells[i].small.tagged_size;
    memcpy(masks, ones + SHARED_SIZE - (tagged_size >> 2 & SHARED_SIZE), sizeof masks);
    memcpy(key, &cells[i], sizeof masks);
    uint64_t first = key[0] &= masks[0], second = key[1] &= masks[1];
    uint16_t *slot = &latest[(first + second * golden) * golden >> (64 - TABLE_BITS)];
    size_t earlier = found->earlier[i] = *slot;
    *slot = (uint16_t)i;
    uint64_t is_too_long = tagged_size & ~(size_t)(SHARED_SIZE << 2);
    found->repeats[repeats] = found->fresh[i - repeats] = (uint16_t)i;
    repeats += !((keys[earlier][0] ^ first) | (keys[earlier][1] ^ second) | is_too_long | (i == 0));
  }
  found->fresh_count = count - repeats;
  found->repeat_count = repeats;
}

static python_object *new_string(const python_functions *python, const treadle_slot *slot,
                                 const treadle_string *cell) {
  if (cell->small.tagged_size & 1)
    return python->new_bytes((const char *)slot + cell->large.offset,
                             (ssize_t)(cell->large.tagged_size >> 2));
  return python->new_bytes(cell->small.bytes, cell->small.tagged_size >> 2);
}

// Fills an array of objects with the strings whose cells start at an offset in the slot. It must
// hold nothing but None, which is never freed, so those references are not given back. The caller
// holds the GIL, and then looks for Python's MemoryError.
TREADLE_API void treadle_python_strings(const python_functions *python, const treadle_slot *slot,
                                        size_t offset, python_object **array, size_t count) {
  const treadle_string *cells = (const treadle_string *)((const char *)slot + offset);
  for (size_t done = 0; done < count; done += STRETCH, cells += STRETCH, array += STRETCH) {
    stretch found;
    find_repeats(cells, count - done < STRETCH ? count - done : STRETCH, &found);
    for (size_t i = 0; i < found.fresh_count; i++) {
      python_object *string = new_string(python, slot, &cells[found.fresh[i]]);
      if (!string) return;
      array[found.fresh[i]] = string;
    }
    for (size_t i = 0; i < found.repeat_count; i++) {
      size_t repeat = found.repeats[i];
      python->retain(array[repeat] = array[found.earlier[repeat]]);
    }
  }
}

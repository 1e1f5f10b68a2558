// The script's half of the feed: it connects to the service, maps the ring and borrows batches.
// The NumPy path calls it through ctypes, and the TensorFlow ops link against it.
//
// A caller goes through these steps:
//
//   treadle_open -> treadle_wait -> treadle_next -> end or error -> treadle_close
//                        ^               |
//                        +--- a batch ---+   (treadle_batch_release it later, from any thread)
//
// The structures and constants here are wire format. feed/internal/wire, feed/internal/shm and
// internal/data/batch hold the Go side.
#ifndef TREADLE_CLIENT_H
#define TREADLE_CLIENT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TREADLE_API __attribute__((visibility("default")))

enum { TREADLE_MAX_RANK = 8, TREADLE_ALIGNMENT = 64 };

// One tensor of a batch. Its dtype is TensorFlow's number for it.
typedef struct {
  uint32_t dtype;
  uint16_t rank;
  uint16_t has_long_strings;
  uint64_t offset;  // from the start of the slot
  uint64_t bytes;
  int64_t dims[TREADLE_MAX_RANK];
} treadle_tensor;

// The start of a slot.
typedef struct {
  uint64_t bytes;
  uint32_t rows;
  uint32_t filler_rows;
  uint64_t tensor_count;
  treadle_tensor tensors[];
} treadle_slot;

// One string. Up to 22 bytes lie in the cell, which is then a valid TensorFlow tstring.
typedef union {
  struct {
    uint8_t tagged_size;  // size << 2
    char bytes[23];
  } small;
  struct {
    uint64_t tagged_size;  // size << 2 | 1
    uint64_t offset;       // from the start of the slot
  } large;
} treadle_string;

typedef enum {
  TREADLE_BATCH,
  TREADLE_END,
  TREADLE_FAILED,
  TREADLE_BAD_DATA,
} treadle_outcome;

typedef enum {
  TREADLE_ITERATE = 2,
  TREADLE_COUNT = 3,
  TREADLE_STATS = 4,
  TREADLE_INFER = 11,
  TREADLE_FILES = 13,
} treadle_request;

// A reader is one request to the service, and the connection on which its batches come.
typedef struct treadle_reader treadle_reader;
typedef struct treadle_batch treadle_batch;

// Sets the address and the key of the service that later requests connect to.
TREADLE_API void treadle_use_service(const char *address, const char *key);

// Sends a request, and returns the socket on which its answer will come. On failure it returns
// -1, and says why in *problem and in errno, which may be 0.
TREADLE_API int treadle_connect(treadle_request request, const char *spec, size_t size,
                                const char **problem);

// Sends a request about a feed. A failure is reported by treadle_next; NULL means out of memory.
TREADLE_API treadle_reader *treadle_open(treadle_request request, const char *spec, size_t size);

// Waits for at most timeout_ms, and says whether treadle_next has something to return.
TREADLE_API bool treadle_wait(treadle_reader *reader, int timeout_ms);

// Returns at once after a successful treadle_wait. With TREADLE_BATCH the caller holds one
// reference to *batch. The other outcomes are final, and come with treadle_message.
TREADLE_API treadle_outcome treadle_next(treadle_reader *reader, treadle_batch **batch);

// The error's text, or the answer to a request that has no batches.
TREADLE_API const char *treadle_message(const treadle_reader *reader);

// Ends the request. Batches that are still referenced stay valid.
TREADLE_API void treadle_close(treadle_reader *reader);

TREADLE_API const treadle_slot *treadle_batch_slot(const treadle_batch *batch);
TREADLE_API void treadle_batch_retain(treadle_batch *batch);
TREADLE_API void treadle_batch_release(treadle_batch *batch);

#endif

// The plugin's half of the protocol that internal/storage/tfplugin serves.
#ifndef TREADLE_FILE_CLIENT_H
#define TREADLE_FILE_CLIENT_H

#include <pthread.h>

#include "tensorflow_abi.h"

// The numbers are wire format.
typedef enum {
  FILE_OPEN_TO_READ = 1,
  FILE_OPEN_TO_WRITE,
  FILE_OPEN_TO_APPEND,
  FILE_EXISTS,
  FILE_STAT,
  FILE_LIST,
  FILE_GLOB,
  FILE_MAKE_FOLDER,
  FILE_MAKE_FOLDERS,
  FILE_REMOVE_FILE,
  FILE_REMOVE_FOLDER,
  FILE_REMOVE_ALL,
  FILE_RENAME,
  FILE_COPY,
  FILE_READ,
  FILE_WRITE,
  FILE_FLUSH,
  FILE_FLUSH_NOW,
  FILE_CLOSE,
  FILE_DATA,
  FILE_DONE,
} file_frame;

// A connection to the server, for one operation or one open file. A forked child finds it unlocked
// and not connected.
typedef struct channel {
  int socket;  // -1 while it is not connected
  pthread_mutex_t lock;
  void (*at_exit)(struct channel *);  // may be NULL; called with the lock held
  struct channel *next, **link;
} channel;

// What a request gets back. The caller sets data and capacity if it reads, and frees text.
typedef struct {
  char *data;
  size_t capacity, filled;
  char *text;
  size_t size;
} answer;

void channel_init(channel *);
void channel_destroy(channel *);

// Connects, and makes the first request. The target is NULL unless the request takes two paths.
bool channel_open(channel *, file_frame, const char *path, const char *target, answer *,
                  TF_Status *);

// Makes a request, and waits for as long as storage takes. The answer may be NULL.
bool channel_ask(channel *, file_frame, const void *payload, size_t size, answer *, TF_Status *);

void channel_hang_up(channel *);

// Sets the status, and returns false.
__attribute__((format(printf, 3, 4))) bool report(TF_Status *, int code, const char *format, ...);

#endif

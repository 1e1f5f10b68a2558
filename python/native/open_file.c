// Implements open_file.h.
#define _GNU_SOURCE
#include "open_file.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "file_client.h"

// Files are buffered because TensorFlow makes separate calls for a record's length and checksum.
enum { BUFFER_BYTES = 128 << 10 };

typedef struct {
  channel channel;  // first, so that a pointer to it can be cast to its file
  char *path;
  pid_t opener;
  bool is_closed;
  // The buffer holds the file's bytes from start on: those last read, or those yet to be sent.
  uint64_t start;
  size_t buffered;
  char buffer[];
} open_file;

static void destroy(open_file *file) {
  channel_destroy(&file->channel);
  free(file->path);
  free(file);
}

static open_file *create(file_frame how, const char *path, TF_Status *status) {
  open_file *file = malloc(sizeof *file + BUFFER_BYTES);
  char *name = strdup(path);
  if (!file || !name) {
    free(file);
    free(name);
    report(status, TF_RESOURCE_EXHAUSTED, "out of memory");
    return NULL;
  }
  *file = (open_file){.path = name, .opener = getpid()};
  channel_init(&file->channel);
  answer size = {0};
  if (!channel_open(&file->channel, how, path, NULL, &size, status)) {
    destroy(file);
    return NULL;
  }
  if (size.size == sizeof file->start) memcpy(&file->start, size.text, size.size);
  free(size.text);
  return file;
}

void open_to_read(const TF_Filesystem *system, const char *path, TF_File *handle,
                  TF_Status *status) {
  (void)system;
  handle->plugin_file = create(FILE_OPEN_TO_READ, path, status);
}

static void clean_up_reader(TF_File *handle) { destroy(handle->plugin_file); }

// Fills the answer, unless the file ends first. In a forked child it opens the file again.
static bool fetch(open_file *file, uint64_t offset, answer *into, TF_Status *status) {
  uint64_t span[] = {offset, into->capacity};
  return (file->channel.socket >= 0 ||
          channel_open(&file->channel, FILE_OPEN_TO_READ, file->path, NULL, NULL, status)) &&
         channel_ask(&file->channel, FILE_READ, span, sizeof span, into, status);
}

static size_t copy_buffered(const open_file *file, uint64_t offset, size_t size, char *into) {
  if (offset < file->start || offset - file->start >= file->buffered) return 0;
  size_t skipped = offset - file->start, left = file->buffered - skipped;
  if (size > left) size = left;
  memcpy(into, file->buffer + skipped, size);
  return size;
}

static int64_t read_at(const TF_File *handle, uint64_t offset, size_t size, char *into,
                       TF_Status *status) {
  open_file *file = handle->plugin_file;
  pthread_mutex_lock(&file->channel.lock);
  size_t done = copy_buffered(file, offset, size, into);
  bool succeeded = true;
  if (size - done >= BUFFER_BYTES) {
    answer direct = {.data = into + done, .capacity = size - done};
    succeeded = fetch(file, offset + done, &direct, status);
    done += direct.filled;
  } else if (done < size) {
    answer ahead = {.data = file->buffer, .capacity = BUFFER_BYTES};
    file->buffered = 0;
    file->start = offset + done;
    if ((succeeded = fetch(file, file->start, &ahead, status))) file->buffered = ahead.filled;
    done += copy_buffered(file, file->start, size - done, into + done);
  }
  pthread_mutex_unlock(&file->channel.lock);
  if (!succeeded) return -1;
  if (done < size)
    report(status, TF_OUT_OF_RANGE, "%s ends before the bytes asked for", file->path);
  return (int64_t)done;
}

const TF_RandomAccessFileOps reading_ops = {clean_up_reader, read_at};

static bool is_writable(const open_file *file, TF_Status *status) {
  if (file->channel.socket >= 0) return true;
  const char *why = file->is_closed            ? "it is closed"
                    : file->opener != getpid() ? "it was opened before this process was forked"
                                               : "the treadle process that served it went away";
  return report(status, TF_FAILED_PRECONDITION, "cannot write %s: %s", file->path, why);
}

static bool send_buffered(open_file *file, TF_Status *status) {
  size_t size = file->buffered;
  file->start += size;
  file->buffered = 0;
  return size == 0 || channel_ask(&file->channel, FILE_WRITE, file->buffer, size, NULL, status);
}

static void flush_or_close(open_file *file, file_frame how, TF_Status *status) {
  if (is_writable(file, status) && send_buffered(file, status))
    channel_ask(&file->channel, how, NULL, 0, NULL, status);
}

// This is for callers that have no status to return an error in, so it prints the error.
static void flush_or_close_and_warn(open_file *file, file_frame how) {
  TF_Status *status = TF_NewStatus();
  flush_or_close(file, how, status);
  if (TF_GetCode(status) != TF_OK) fprintf(stderr, "treadle: warning: %s\n", TF_Message(status));
  TF_DeleteStatus(status);
}

// This does not close the file: another thread may be halfway through writing it, and closing would
// replace a good file with half of one.
static void flush_at_exit(channel *self) {
  flush_or_close_and_warn((open_file *)self, FILE_FLUSH_NOW);
}

static void open_writer(file_frame how, const char *path, TF_File *handle, TF_Status *status) {
  open_file *file = handle->plugin_file = create(how, path, status);
  if (file) file->channel.at_exit = flush_at_exit;
}

void open_to_write(const TF_Filesystem *system, const char *path, TF_File *handle,
                   TF_Status *status) {
  (void)system;
  open_writer(FILE_OPEN_TO_WRITE, path, handle, status);
}

void open_to_append(const TF_Filesystem *system, const char *path, TF_File *handle,
                    TF_Status *status) {
  (void)system;
  open_writer(FILE_OPEN_TO_APPEND, path, handle, status);
}

// Dropping a file closes it, as it does a local one.
static void clean_up_writer(TF_File *handle) {
  open_file *file = handle->plugin_file;
  pthread_mutex_lock(&file->channel.lock);
  if (file->channel.socket >= 0) flush_or_close_and_warn(file, FILE_CLOSE);
  channel_hang_up(&file->channel);
  pthread_mutex_unlock(&file->channel.lock);
  destroy(file);
}

static void append(const TF_File *handle, const char *data, size_t size, TF_Status *status) {
  open_file *file = handle->plugin_file;
  pthread_mutex_lock(&file->channel.lock);
  if (is_writable(file, status) &&
      (size <= BUFFER_BYTES - file->buffered || send_buffered(file, status))) {
    if (size > BUFFER_BYTES) {
      channel_ask(&file->channel, FILE_WRITE, data, size, NULL, status);
      file->start += size;
    } else if (size > 0) {
      memcpy(file->buffer + file->buffered, data, size);
      file->buffered += size;
    }
  }
  pthread_mutex_unlock(&file->channel.lock);
}

static int64_t tell(const TF_File *handle, TF_Status *status) {
  (void)status;
  open_file *file = handle->plugin_file;
  pthread_mutex_lock(&file->channel.lock);
  uint64_t position = file->start + file->buffered;
  pthread_mutex_unlock(&file->channel.lock);
  return (int64_t)position;
}

static void flush(const TF_File *handle, TF_Status *status) {
  open_file *file = handle->plugin_file;
  pthread_mutex_lock(&file->channel.lock);
  flush_or_close(file, FILE_FLUSH, status);
  pthread_mutex_unlock(&file->channel.lock);
}

// A forked child may close a file that its parent opened. The parent's file then stays open.
static void close_writer(const TF_File *handle, TF_Status *status) {
  open_file *file = handle->plugin_file;
  pthread_mutex_lock(&file->channel.lock);
  if (!file->is_closed && file->opener == getpid()) flush_or_close(file, FILE_CLOSE, status);
  file->is_closed = true;
  channel_hang_up(&file->channel);
  pthread_mutex_unlock(&file->channel.lock);
}

const TF_WritableFileOps writing_ops = {clean_up_writer, append, tell, flush, flush, close_writer};

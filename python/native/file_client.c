// Implements file_client.h, and keeps open channels safe across fork and exit.
#define _GNU_SOURCE
#include "file_client.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "client.h"

enum { SERVICE_END = 8 };

typedef struct {
  uint32_t kind;
  uint32_t code;
  uint64_t size;
} frame;

// Guards the list, and the opening and closing of each socket.
static pthread_mutex_t channels_lock = PTHREAD_MUTEX_INITIALIZER;
static channel *channels;

static void before_fork(void) { pthread_mutex_lock(&channels_lock); }
static void after_fork_in_parent(void) { pthread_mutex_unlock(&channels_lock); }

// A child that kept the sockets would hide its parent's death from the server.
static void after_fork_in_child(void) {
  for (channel *each = channels; each; each = each->next) {
    if (each->socket >= 0) close(each->socket);
    each->socket = -1;
    pthread_mutex_init(&each->lock, NULL);
  }
  pthread_mutex_unlock(&channels_lock);
}

static void before_exit(void) {
  pthread_mutex_lock(&channels_lock);
  for (channel *each = channels; each;) {
    if (each->socket < 0 || !each->at_exit || pthread_mutex_trylock(&each->lock) != 0) {
      each = each->next;
      continue;
    }
    // The call may hang up, which takes the list's lock. So the walk starts again after it.
    void (*at_exit)(channel *) = each->at_exit;
    each->at_exit = NULL;
    pthread_mutex_unlock(&channels_lock);
    at_exit(each);
    pthread_mutex_unlock(&each->lock);
    pthread_mutex_lock(&channels_lock);
    each = channels;
  }
  pthread_mutex_unlock(&channels_lock);
}

static void watch_process(void) {
  pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
  atexit(before_exit);
}

void channel_init(channel *self) {
  // atexit's functions run in reverse order. Registering before_exit here, and not in a
  // constructor, makes it run before TensorFlow's own destructors.
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_process);
  *self = (channel){.socket = -1, .link = &channels};
  pthread_mutex_init(&self->lock, NULL);
  pthread_mutex_lock(&channels_lock);
  if ((self->next = channels)) channels->link = &self->next;
  channels = self;
  pthread_mutex_unlock(&channels_lock);
}

void channel_hang_up(channel *self) {
  pthread_mutex_lock(&channels_lock);
  if (self->socket >= 0) close(self->socket);
  self->socket = -1;
  pthread_mutex_unlock(&channels_lock);
}

void channel_destroy(channel *self) {
  channel_hang_up(self);
  pthread_mutex_lock(&channels_lock);
  if ((*self->link = self->next)) self->next->link = self->link;
  pthread_mutex_unlock(&channels_lock);
  pthread_mutex_destroy(&self->lock);
}

bool report(TF_Status *status, int code, const char *format, ...) {
  char *message;
  va_list arguments;
  va_start(arguments, format);
  if (vasprintf(&message, format, arguments) < 0) message = NULL;
  va_end(arguments);
  TF_SetStatus(status, code, message ? message : "out of memory");
  free(message);
  return false;
}

// The socket's timeout is ignored: the server bounds its own waits, and a copy may take long.
static bool is_retryable(void) { return errno == EINTR || errno == EAGAIN; }

static bool send_all(int socket, const void *data, size_t size) {
  for (const char *at = data; size > 0;) {
    ssize_t sent = send(socket, at, size, MSG_NOSIGNAL);
    if (sent < 0 && is_retryable()) continue;
    if (sent < 0) return false;
    at += sent;
    size -= (size_t)sent;
  }
  return true;
}

static bool receive_all(int socket, void *data, size_t size) {
  for (char *at = data; size > 0;) {
    ssize_t received = recv(socket, at, size, 0);
    if (received < 0 && is_retryable()) continue;
    if (received <= 0) return false;
    at += received;
    size -= (size_t)received;
  }
  return true;
}

static bool fail_disconnected(channel *self, TF_Status *status) {
  channel_hang_up(self);
  return report(status, TF_UNKNOWN, "the treadle process that serves remote files went away");
}

// Reads up to a request's last frame, which is of the given kind unless the service refuses.
static bool await_answer(channel *self, uint32_t last, answer *into, TF_Status *status) {
  frame header;
  for (;;) {
    if (!receive_all(self->socket, &header, sizeof header)) return fail_disconnected(self, status);
    if (header.kind != FILE_DATA) break;
    if (!into || header.size > into->capacity - into->filled ||
        !receive_all(self->socket, into->data + into->filled, header.size))
      return fail_disconnected(self, status);
    into->filled += header.size;
  }
  char *text = malloc(header.size + 1);
  if (!text) {
    channel_hang_up(self);
    return report(status, TF_RESOURCE_EXHAUSTED, "out of memory");
  }
  text[header.size] = '\0';
  bool succeeded = false;
  if (!receive_all(self->socket, text, header.size)) {
    fail_disconnected(self, status);
  } else if (header.kind != last || header.code != TF_OK) {
    TF_SetStatus(status, header.kind == last ? (int)header.code : TF_UNKNOWN, text);
  } else {
    TF_SetStatus(status, TF_OK, "");
    succeeded = true;
  }
  if (succeeded && into && !into->data) {
    into->text = text;
    into->size = header.size;
  } else {
    free(text);
  }
  return succeeded;
}

bool channel_ask(channel *self, file_frame kind, const void *payload, size_t size, answer *into,
                 TF_Status *status) {
  frame header = {kind, 0, size};
  // After a refusal, the server's reason for hanging up is still there to be read.
  if (!(send_all(self->socket, &header, sizeof header) && send_all(self->socket, payload, size)) &&
      errno != EPIPE)
    return fail_disconnected(self, status);
  return await_answer(self, FILE_DONE, into, status);
}

bool channel_open(channel *self, file_frame kind, const char *path, const char *target,
                  answer *into, TF_Status *status) {
  const char *problem;
  pthread_mutex_lock(&channels_lock);
  self->socket = treadle_connect(TREADLE_FILES, NULL, 0, &problem);
  int cause = errno;
  pthread_mutex_unlock(&channels_lock);
  if (self->socket < 0)
    return report(status, cause == EMFILE ? TF_RESOURCE_EXHAUSTED : TF_UNKNOWN, "%s: %s%s%s", path,
                  problem, cause ? ": " : "", cause ? strerror(cause) : "");
  char *paths;
  int size = asprintf(&paths, "%s%c%s", path, '\0', target ? target : "");
  bool opened = size < 0 ? report(status, TF_RESOURCE_EXHAUSTED, "out of memory")
                         : await_answer(self, SERVICE_END, NULL, status) &&
                               channel_ask(self, kind, paths, (size_t)size, into, status);
  if (size >= 0) free(paths);
  if (!opened) channel_hang_up(self);
  return opened;
}

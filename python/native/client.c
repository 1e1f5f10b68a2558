// Implements client.h, which describes the calls.
#define _GNU_SOURCE
#include "client.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

enum {
  PROTOCOL_VERSION = 2,
  MAX_SLOTS = 32,
  // These slots are never lent. Otherwise a script that keeps its batches would leave the service
  // no slot to fill, and would wait for ever.
  RESERVED_SLOTS = 2,
  MAX_MESSAGE = 1 << 20,
  // Bounds the wait for the rest of a frame, and for a service that has stopped reading.
  SOCKET_TIMEOUT_SECONDS = 60,
};

enum {
  FRAME_HELLO = 1,
  FRAME_RELEASE = 5,
  FRAME_RING = 6,
  FRAME_BATCH = 7,
  FRAME_END = 8,
  FRAME_ERROR = 9,
  FRAME_DATA_ERROR = 10,
  FRAME_WAITING = 12,
};

// Slot i starts at (i + 1) * SLOT_STRIDE in the sparse ring file, so it can grow in place.
static const off_t SLOT_STRIDE = (off_t)1 << 32;

typedef struct {
  uint32_t kind;
  uint32_t number;
  uint64_t size;
} frame;

// The start of the ring file. The consumer writes it and the service reads it.
typedef struct {
  _Atomic uint64_t batches, copied_batches, rows, filler_rows, wait_nanoseconds;
  // How many batches had been taken when one was last asked for. A plain loop is done with those.
  _Atomic uint64_t passed;
  // The service alone writes this. It is set when another iteration has taken a peek's place.
  _Atomic uint64_t is_replaced;
} counters;

struct treadle_batch {
  atomic_int references;
  treadle_reader *lender;  // NULL for a copy
  uint32_t index;
  treadle_slot *slot;
};

typedef struct {
  treadle_batch batch;
  size_t mapped;
  bool lent;
  void *for_child;  // during a fork, the copy of the slot that the child will get
} ring_slot;

struct treadle_reader {
  int socket;
  int ring;
  pid_t owner;
  treadle_reader *next;  // guarded by readers_lock

  pthread_mutex_t reading;
  treadle_outcome outcome;  // TREADLE_BATCH until the request has ended
  treadle_batch *pending;   // found by treadle_wait, for treadle_next
  char *message;
  counters *counters;
  uint64_t wait_nanoseconds;
  uint32_t waiting_frames;  // how many FRAME_WAITING have been sent
  bool has_sent_waiting;    // whether one has been sent for the next batch
  // One system call fetches the frames of a whole ring.
  char inbox[MAX_SLOTS * sizeof(frame)], *unread;
  size_t unread_size;

  // Guards what deallocators touch, from any thread.
  pthread_mutex_t lending;
  bool hung_up, closed;
  uint32_t slot_count;
  uint32_t lent_count;
  ring_slot slots[MAX_SLOTS];
};

static pthread_mutex_t service_lock = PTHREAD_MUTEX_INITIALIZER;
static char service_address[sizeof(((struct sockaddr_un *)0)->sun_path)];
static char service_key[128];

static pthread_mutex_t readers_lock = PTHREAD_MUTEX_INITIALIZER;
static treadle_reader *readers;
// Each batch checks this three times, and getpid is a system call.
static pid_t this_process;

// A forked child inherits views of slots that its parent will give back. So each lent slot is
// copied before a fork, and the copy takes its place in the child.
static void before_fork(void) {
  pthread_mutex_lock(&readers_lock);
  for (treadle_reader *reader = readers; reader; reader = reader->next) {
    pthread_mutex_lock(&reader->lending);
    for (ring_slot *slot = reader->slots; slot < reader->slots + MAX_SLOTS; slot++) {
      if (!slot->lent) continue;
      slot->for_child =
          mmap(NULL, slot->mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      if (slot->for_child != MAP_FAILED) memcpy(slot->for_child, slot->batch.slot, slot->mapped);
    }
  }
}

static void after_fork(bool in_child) {
  for (treadle_reader *reader = readers; reader; reader = reader->next) {
    for (ring_slot *slot = reader->slots; slot < reader->slots + MAX_SLOTS; slot++) {
      if (!slot->lent) continue;
      if (!in_child) {
        if (slot->for_child != MAP_FAILED) munmap(slot->for_child, slot->mapped);
      } else if (slot->for_child == MAP_FAILED ||
                 mremap(slot->for_child, slot->mapped, slot->mapped, MREMAP_MAYMOVE | MREMAP_FIXED,
                        slot->batch.slot) == MAP_FAILED) {
        mprotect(slot->batch.slot, slot->mapped, PROT_NONE);  // a crash is better than wrong values
      }
    }
    pthread_mutex_unlock(&reader->lending);
  }
  if (in_child) readers = NULL;  // they remain the parent's
  pthread_mutex_unlock(&readers_lock);
}

static void after_fork_in_parent(void) { after_fork(false); }

static void after_fork_in_child(void) {
  this_process = getpid();
  after_fork(true);
}

__attribute__((constructor)) static void watch_forks(void) {
  this_process = getpid();
  pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

void treadle_use_service(const char *address, const char *key) {
  pthread_mutex_lock(&service_lock);
  snprintf(service_address, sizeof service_address, "%s", address);
  snprintf(service_key, sizeof service_key, "%s", key);
  pthread_mutex_unlock(&service_lock);
}

static void fail(treadle_reader *reader, const char *what, int cause) {
  free(reader->message);
  if (asprintf(&reader->message, "%s%s%s", what, cause ? ": " : "", cause ? strerror(cause) : "") <
      0)
    reader->message = NULL;
  reader->outcome = TREADLE_FAILED;
}

static void fail_disconnected(treadle_reader *reader) {
  fail(reader, "the feed service went away before the end of the data", errno);
}

static bool send_all(int socket, const void *data, size_t size) {
  for (const char *at = data; size > 0;) {
    ssize_t sent = send(socket, at, size, MSG_NOSIGNAL);
    if (sent < 0 && errno == EINTR) continue;
    if (sent < 0) return false;
    at += sent;
    size -= (size_t)sent;
  }
  return true;
}

static bool send_frame(int socket, uint32_t kind, uint32_t number, const char *data, size_t size) {
  frame header = {kind, number, size};
  return send_all(socket, &header, sizeof header) && send_all(socket, data, size);
}

// Receives more bytes, and the ring's descriptor if it comes with them. At end of file it returns
// false with errno 0.
static bool fill_inbox(treadle_reader *reader) {
  union {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
  } control;
  struct iovec part = {reader->inbox, sizeof reader->inbox};
  struct msghdr message = {
      .msg_iov = &part, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
  ssize_t received;
  do received = recvmsg(reader->socket, &message, MSG_CMSG_CLOEXEC);
  while (received < 0 && errno == EINTR);
  if (received == 0) errno = 0;
  if (received <= 0) return false;
  struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
  if (rights && rights->cmsg_type == SCM_RIGHTS)
    memcpy(&reader->ring, CMSG_DATA(rights), sizeof(int));
  reader->unread = reader->inbox;
  reader->unread_size = (size_t)received;
  return true;
}

static bool receive_all(treadle_reader *reader, void *data, size_t size) {
  for (char *at = data; size > 0;) {
    if (reader->unread_size == 0 && !fill_inbox(reader)) return false;
    size_t part = size < reader->unread_size ? size : reader->unread_size;
    at = mempcpy(at, reader->unread, part);
    reader->unread += part;
    reader->unread_size -= part;
    size -= part;
  }
  return true;
}

int treadle_connect(treadle_request request, const char *spec, size_t size, const char **problem) {
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  char key[sizeof service_key];
  pthread_mutex_lock(&service_lock);
  size_t name_length = strlen(service_address);
  memcpy(address.sun_path, service_address, name_length);
  memcpy(key, service_key, sizeof key);
  pthread_mutex_unlock(&service_lock);
  if (name_length == 0) {
    *problem = "this process has no feed service; run it as a task of a Treadle job";
    errno = 0;
    return -1;
  }
  address.sun_path[0] = '\0';  // "@name" is an abstract address

  int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  struct timeval timeout = {.tv_sec = SOCKET_TIMEOUT_SECONDS};
  struct ucred peer;
  socklen_t peer_size = sizeof peer;
  if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) < 0 ||
      setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) < 0 ||
      connect(fd, (struct sockaddr *)&address,
              (socklen_t)(offsetof(struct sockaddr_un, sun_path) + name_length)) < 0 ||
      getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &peer_size) < 0) {
    *problem = "cannot reach the feed service";
  } else if (peer.uid != geteuid()) {
    *problem = "the feed service belongs to another user";
    errno = 0;
  } else if ((send_frame(fd, FRAME_HELLO, PROTOCOL_VERSION, key, strlen(key)) &&
              send_frame(fd, request, 0, spec, size)) ||
             errno == EPIPE) {
    return fd;  // after EPIPE the service's reason for hanging up is still there to be read
  } else {
    *problem = "cannot write to the feed service";
  }
  int cause = errno;
  if (fd >= 0) close(fd);
  errno = cause;
  return -1;
}

treadle_reader *treadle_open(treadle_request request, const char *spec, size_t size) {
  treadle_reader *reader = calloc(1, sizeof *reader);
  if (!reader) return NULL;
  reader->socket = reader->ring = -1;
  reader->owner = this_process;
  reader->outcome = TREADLE_BATCH;
  pthread_mutex_init(&reader->reading, NULL);
  pthread_mutex_init(&reader->lending, NULL);
  pthread_mutex_lock(&readers_lock);
  reader->next = readers;
  readers = reader;
  pthread_mutex_unlock(&readers_lock);
  const char *problem;
  reader->socket = treadle_connect(request, spec, size, &problem);
  if (reader->socket < 0) fail(reader, problem, errno);
  return reader;
}

static uint64_t now_nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static bool await_frame(treadle_reader *reader, int timeout_ms) {
  if (reader->unread_size > 0) return true;
  struct pollfd readable = {.fd = reader->socket, .events = POLLIN};
  // The service may hold slots back, so that a slow worker does not hoard rows. Each FRAME_WAITING
  // makes it release one. A failure to send shows in the read that follows.
  if (!reader->has_sent_waiting && reader->waiting_frames < reader->slot_count) {
    if (poll(&readable, 1, 0) > 0) return true;
    send_frame(reader->socket, FRAME_WAITING, 0, NULL, 0);
    reader->waiting_frames++;
    reader->has_sent_waiting = true;
  }
  uint64_t started = now_nanoseconds();
  int ready = poll(&readable, 1, timeout_ms);
  reader->wait_nanoseconds += now_nanoseconds() - started;
  if (reader->counters) reader->counters->wait_nanoseconds = reader->wait_nanoseconds;
  return ready > 0;
}

static void attach_ring(treadle_reader *reader, uint32_t slot_count) {
  void *page;
  if (reader->ring < 0) {
    fail(reader, "the ring's descriptor did not arrive; raise the limit on open files", 0);
  } else if (slot_count <= RESERVED_SLOTS || slot_count > MAX_SLOTS) {
    fail(reader, "the feed service offered a ring of an impossible size", 0);
  } else if ((page = mmap(NULL, sizeof(counters), PROT_READ | PROT_WRITE, MAP_SHARED, reader->ring,
                          0)) == MAP_FAILED) {
    fail(reader, "cannot map the ring", errno);
  } else {
    reader->counters = page;
    reader->slot_count = slot_count;
  }
}

static void unmap_slot(ring_slot *slot) {
  if (slot->mapped) munmap(slot->batch.slot, slot->mapped);
  slot->mapped = 0;
}

static bool map_slot(treadle_reader *reader, uint32_t index, size_t size) {
  ring_slot *slot = &reader->slots[index];
  if (slot->mapped >= size) return true;
  unmap_slot(slot);
  slot->batch.slot =
      mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, reader->ring, (index + 1) * SLOT_STRIDE);
  if (slot->batch.slot == MAP_FAILED) return false;
  slot->mapped = size;
  return true;
}

// A tensor that outlives its reader should keep its own slot in memory, not the whole ring.
static void discard_slot(treadle_reader *reader, uint32_t index) {
  unmap_slot(&reader->slots[index]);
  fallocate(reader->ring, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (index + 1) * SLOT_STRIDE,
            SLOT_STRIDE);
}

// A failure needs no report here: the next read sees the broken socket.
static void return_slot(treadle_reader *reader, uint32_t index) {
  send_frame(reader->socket, FRAME_RELEASE, index, NULL, 0);
}

static treadle_batch *copy_batch(const treadle_slot *slot) {
  _Static_assert(sizeof(treadle_batch) <= TREADLE_ALIGNMENT, "the batch precedes its copied slot");
  void *memory;
  if (posix_memalign(&memory, TREADLE_ALIGNMENT, TREADLE_ALIGNMENT + slot->bytes) != 0) return NULL;
  treadle_batch *copy = memory;
  copy->lender = NULL;
  copy->slot = memcpy((char *)memory + TREADLE_ALIGNMENT, slot, slot->bytes);
  return copy;
}

static void borrow_batch(treadle_reader *reader, frame header) {
  uint32_t index = header.number;
  if (index >= reader->slot_count) {
    fail(reader, "the feed service named an unknown slot", 0);
    return;
  }
  if (!map_slot(reader, index, header.size)) {
    fail(reader, "cannot map a batch", errno);
    return;
  }
  treadle_batch *batch = &reader->slots[index].batch;

  pthread_mutex_lock(&reader->lending);
  bool lend = reader->lent_count + RESERVED_SLOTS < reader->slot_count;
  reader->slots[index].lent = lend;
  reader->lent_count += lend;
  pthread_mutex_unlock(&reader->lending);

  if (lend) {
    batch->lender = reader;
    batch->index = index;
  } else if ((batch = copy_batch(batch->slot))) {
    return_slot(reader, index);
    reader->counters->copied_batches++;
  } else {
    fail(reader, "cannot copy a batch", ENOMEM);
    return;
  }
  atomic_store(&batch->references, 1);
  reader->counters->batches++;
  reader->counters->rows += batch->slot->rows - batch->slot->filler_rows;
  reader->counters->filler_rows += batch->slot->filler_rows;
  reader->pending = batch;
  reader->has_sent_waiting = false;
}

// Disconnects, so that the service can end the iteration, and frees every slot that is not lent.
static void hang_up(treadle_reader *reader) {
  pthread_mutex_lock(&reader->lending);
  if (!reader->hung_up && reader->socket >= 0) {
    shutdown(reader->socket, SHUT_RDWR);  // a forked child may hold it too
    close(reader->socket);
    for (uint32_t index = 0; index < reader->slot_count; index++)
      if (!reader->slots[index].lent) discard_slot(reader, index);
  }
  reader->hung_up = true;
  pthread_mutex_unlock(&reader->lending);
}

static void finish(treadle_reader *reader, treadle_outcome outcome, uint64_t size) {
  if (size > MAX_MESSAGE) size = MAX_MESSAGE;
  reader->outcome = outcome;
  if (!(reader->message = calloc(1, size + 1)))
    fail(reader, "cannot read the feed service's answer", ENOMEM);
  else if (!receive_all(reader, reader->message, size))
    fail_disconnected(reader);
  else if (outcome == TREADLE_END)
    hang_up(reader);  // the script may keep an exhausted iterator for a long time
}

static void read_frame(treadle_reader *reader) {
  frame header;
  if (!receive_all(reader, &header, sizeof header)) {
    fail_disconnected(reader);
    return;
  }
  switch (header.kind) {
    case FRAME_RING: attach_ring(reader, header.number); break;
    case FRAME_BATCH: borrow_batch(reader, header); break;
    case FRAME_END: finish(reader, TREADLE_END, header.size); break;
    case FRAME_ERROR: finish(reader, TREADLE_FAILED, header.size); break;
    case FRAME_DATA_ERROR: finish(reader, TREADLE_BAD_DATA, header.size); break;
    default: fail(reader, "the feed service sent an unknown frame", 0);
  }
}

static bool has_result(const treadle_reader *reader) {
  return reader->pending || reader->outcome != TREADLE_BATCH;
}

// The batches that wait in the socket are now the other iteration's, so they must not be read.
static void refuse_if_replaced(treadle_reader *reader) {
  if (reader->counters && reader->counters->is_replaced && !has_result(reader))
    fail(reader,
         "this iterator was taken for a peek, since the feed was iterated again after its first "
         "batch; to read two iterations at once, make two feeds, each with a name= of its own",
         0);
}

bool treadle_wait(treadle_reader *reader, int timeout_ms) {
  if (reader->owner != this_process) return true;
  pthread_mutex_lock(&reader->reading);
  refuse_if_replaced(reader);
  if (reader->counters && !reader->pending) reader->counters->passed = reader->counters->batches;
  while (!has_result(reader) && await_frame(reader, timeout_ms)) read_frame(reader);
  bool ready = has_result(reader);
  pthread_mutex_unlock(&reader->reading);
  return ready;
}

treadle_outcome treadle_next(treadle_reader *reader, treadle_batch **batch) {
  if (reader->owner != this_process) {
    fail(reader, "an iteration cannot go on in a forked process; start a new one there", 0);
    return TREADLE_FAILED;
  }
  pthread_mutex_lock(&reader->reading);
  while (!has_result(reader))
    if (await_frame(reader, -1)) read_frame(reader);
  *batch = reader->pending;
  reader->pending = NULL;
  treadle_outcome outcome = reader->outcome;
  pthread_mutex_unlock(&reader->reading);
  return outcome;
}

const char *treadle_message(const treadle_reader *reader) {
  return reader->message ? reader->message : "out of memory";
}

static void destroy(treadle_reader *reader) {
  pthread_mutex_lock(&readers_lock);
  treadle_reader **link = &readers;
  while (*link != reader) link = &(*link)->next;
  *link = reader->next;
  pthread_mutex_unlock(&readers_lock);
  if (reader->counters) munmap(reader->counters, sizeof(counters));
  if (reader->ring >= 0) close(reader->ring);
  pthread_mutex_destroy(&reader->reading);
  pthread_mutex_destroy(&reader->lending);
  free(reader->message);
  free(reader);
}

void treadle_close(treadle_reader *reader) {
  // A forked child shares the socket and the ring with a parent that is still using them.
  if (reader->owner != this_process) return;
  if (reader->pending) treadle_batch_release(reader->pending);
  hang_up(reader);
  pthread_mutex_lock(&reader->lending);
  reader->closed = true;
  bool unused = reader->lent_count == 0;
  pthread_mutex_unlock(&reader->lending);
  if (unused) destroy(reader);
}

const treadle_slot *treadle_batch_slot(const treadle_batch *batch) { return batch->slot; }

void treadle_batch_retain(treadle_batch *batch) { atomic_fetch_add(&batch->references, 1); }

void treadle_batch_release(treadle_batch *batch) {
  if (atomic_fetch_sub(&batch->references, 1) != 1) return;
  treadle_reader *reader = batch->lender;
  if (!reader) {
    free(batch);
    return;
  }
  if (reader->owner != this_process) return;
  pthread_mutex_lock(&reader->lending);
  reader->slots[batch->index].lent = false;
  reader->lent_count--;
  if (reader->hung_up)
    discard_slot(reader, batch->index);
  else
    return_slot(reader, batch->index);
  bool unused = reader->closed && reader->lent_count == 0;
  pthread_mutex_unlock(&reader->lending);
  if (unused) destroy(reader);
}

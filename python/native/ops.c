// Three TensorFlow ops. TreadleOpen starts an iteration and returns a token, whose deallocation
// ends it. TreadleWait says whether that iteration has a batch, has ended or has failed.
// TreadleNext then lends its next batch, as tensors that point into the ring.
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "client.h"
#include "tensorflow_abi.h"
#include "tstring.h"

// TensorFlow can cancel an iterator only between two calls of an op.
enum { WAIT_MILLISECONDS = 100 };

typedef struct iteration {
  _Alignas(TREADLE_ALIGNMENT) int64_t token;  // the token tensor's data
  treadle_reader *reader;
  atomic_bool has_failed, was_interrupted;
  struct iteration *next;
} iteration;

// Tokens are looked up, not followed as pointers: a copy of one may outlive its iteration.
static pthread_mutex_t iterations_lock = PTHREAD_MUTEX_INITIALIZER;
static iteration *iterations;
static int64_t last_token;

// Python raises KeyboardInterrupt only once its main thread is back from TensorFlow. So SIGINT is
// noted on its way to Python's handler, and the note is cleared when Python has acted on it.
static atomic_bool interrupt_is_pending;
static void (*python_handler)(int);

static void note_interrupt(int number) {
  interrupt_is_pending = true;
  python_handler(number);
}

TREADLE_API void treadle_clear_interrupt(void) { interrupt_is_pending = false; }

// Wraps the SIGINT handler that Python's signal.signal has just set. The next signal.signal removes
// the wrapper.
TREADLE_API void treadle_note_interrupts(void) {
  struct sigaction action;
  if (sigaction(SIGINT, NULL, &action) < 0 || action.sa_flags & SA_SIGINFO ||
      action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN ||
      action.sa_handler == note_interrupt)
    return;
  interrupt_is_pending = false;
  python_handler = action.sa_handler;
  action.sa_handler = note_interrupt;
  sigaction(SIGINT, &action, NULL);
}

static void end_iteration(void *data, size_t bytes, void *argument) {
  (void)data, (void)bytes;
  iteration *ended = argument;
  pthread_mutex_lock(&iterations_lock);
  iteration **link = &iterations;
  while (*link != ended) link = &(*link)->next;
  *link = ended->next;
  pthread_mutex_unlock(&iterations_lock);
  treadle_close(ended->reader);
  free(ended);
}

static iteration *find_iteration(const int64_t *token, TF_Status *status) {
  pthread_mutex_lock(&iterations_lock);
  iteration *found = iterations;
  while (found && found->token != *token) found = found->next;
  pthread_mutex_unlock(&iterations_lock);
  if (!found) TF_SetStatus(status, TF_FAILED_PRECONDITION, "this iteration has been closed");
  return found;
}

static void set_output(TF_OpKernelContext *context, int index, TF_Tensor *tensor,
                       TF_Status *status) {
  if (!tensor) {
    TF_SetStatus(status, TF_UNKNOWN, "TensorFlow refused a tensor from the feed");
    return;
  }
  TF_SetOutput(context, index, tensor, status);
  TF_DeleteTensor(tensor);
}

static void open_feed(TF_OpKernelContext *context, const void *input, TF_Status *status) {
  size_t size;
  const char *spec = tstring_read(input, &size);
  iteration *opened = aligned_alloc(_Alignof(iteration), sizeof *opened);
  if (opened) opened->reader = treadle_open(TREADLE_ITERATE, spec, size);
  if (!opened || !opened->reader) {
    free(opened);
    TF_SetStatus(status, TF_RESOURCE_EXHAUSTED, "out of memory while opening a feed");
    return;
  }
  pthread_mutex_lock(&iterations_lock);
  opened->token = ++last_token;
  opened->has_failed = opened->was_interrupted = false;
  opened->next = iterations;
  iterations = opened;
  pthread_mutex_unlock(&iterations_lock);
  set_output(
      context, 0,
      TF_NewTensor(TF_INT64, NULL, 0, &opened->token, sizeof opened->token, end_iteration, opened),
      status);
}

static void release_batch(void *data, size_t bytes, void *batch) {
  (void)data, (void)bytes;
  treadle_batch_release(batch);
}

// When a batch's long strings are freed, glibc returns their pages to the kernel, and faults them
// in again for the next batch. Freeing one larger block makes glibc raise its thresholds for doing
// that, as it would in any program that handles such blocks. Thresholds that the user has set stay.
static void keep_heap_warm(void) {
  enum { LARGEST_THAT_COUNTS = (32 << 20) - (64 << 10) };
  void *volatile block = malloc(LARGEST_THAT_COUNTS);
  free(block);
}

// Copies long strings into memory that TensorFlow owns. A view into the slot would dangle, because
// ops such as gather copy the view's pointer and then release the slot.
static void output_owned_strings(TF_OpKernelContext *context, int index, const treadle_slot *slot,
                                 const treadle_tensor *tensor, TF_Status *status) {
  TF_Tensor *output = TF_AllocateOutput(context, index, TF_STRING, tensor->dims, tensor->rank,
                                        tensor->bytes, status);
  if (!output) return;
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  if (slot->bytes > 1 << 20) pthread_once(&once, keep_heap_warm);
  tstring *strings = TF_TensorData(output);
  const char *base = (const char *)slot;
  const treadle_string *cells = (const treadle_string *)(base + tensor->offset);
  bool copied = true;
  for (size_t i = 0; copied && i < tensor->bytes / sizeof *cells; i++) {
    const treadle_string *cell = &cells[i];
    if (cell->small.tagged_size & 1)
      copied = tstring_fill(&strings[i], base + cell->large.offset, cell->large.tagged_size >> 2);
    else
      copied = tstring_fill(&strings[i], cell->small.bytes, cell->small.tagged_size >> 2);
  }
  if (!copied) TF_SetStatus(status, TF_RESOURCE_EXHAUSTED, "out of memory for a batch's strings");
  TF_DeleteTensor(output);
}

static void output_batch(TF_OpKernelContext *context, treadle_batch *batch, TF_Status *status) {
  const treadle_slot *slot = treadle_batch_slot(batch);
  if (slot->tensor_count != (uint64_t)TF_NumOutputs(context))
    TF_SetStatus(status, TF_FAILED_PRECONDITION,
                 "the batch does not have the tensors that the op declares");
  for (int i = 0; i < (int)slot->tensor_count && TF_GetCode(status) == TF_OK; i++) {
    const treadle_tensor *tensor = &slot->tensors[i];
    if (tensor->has_long_strings) {
      output_owned_strings(context, i, slot, tensor, status);
      continue;
    }
    treadle_batch_retain(batch);
    set_output(context, i,
               TF_NewTensor((int)tensor->dtype, tensor->dims, tensor->rank,
                            (char *)slot + tensor->offset, tensor->bytes, release_batch, batch),
               status);
  }
  treadle_batch_release(batch);
}

// An interrupt that stays pending for a whole wait means that the main thread is blocked in
// TensorFlow. The iteration then stays cancelled: stages such as batch drop the rows that they hold
// when an error passes through them, so going on would lose rows.
static bool wait_unless_interrupted(iteration *current) {
  if (current->was_interrupted) return false;
  bool was_pending = interrupt_is_pending;
  bool has_result = treadle_wait(current->reader, WAIT_MILLISECONDS);
  if (!has_result && was_pending && interrupt_is_pending) current->was_interrupted = true;
  return has_result;
}

static void wait_for_batch(TF_OpKernelContext *context, const void *token, TF_Status *status) {
  iteration *current = find_iteration(token, status);
  if (!current) return;
  bool has_result = wait_unless_interrupted(current);
  if (current->was_interrupted) {
    TF_SetStatus(status, TF_CANCELLED, "Ctrl-C interrupted this iteration; start a new one");
    return;
  }
  TF_Tensor *ready = TF_AllocateOutput(context, 0, TF_BOOL, NULL, 0, 1, status);
  if (!ready) return;
  *(bool *)TF_TensorData(ready) = has_result;
  TF_DeleteTensor(ready);
}

static void next_batch(TF_OpKernelContext *context, const void *token, TF_Status *status) {
  iteration *current = find_iteration(token, status);
  if (!current) return;
  treadle_batch *batch;
  treadle_outcome outcome = treadle_next(current->reader, &batch);
  if (outcome == TREADLE_BATCH) {
    output_batch(context, batch, status);
  } else if (outcome == TREADLE_END) {
    TF_SetStatus(status, TF_OUT_OF_RANGE, "end of the feed");
  } else {
    // A failure is final. ignore_errors would ask again for ever after any code but CANCELLED.
    int code = outcome == TREADLE_BAD_DATA ? TF_DATA_LOSS : TF_UNKNOWN;
    if (atomic_exchange(&current->has_failed, true)) code = TF_CANCELLED;
    TF_SetStatus(status, code, treadle_message(current->reader));
  }
}

static void compute(TF_OpKernelContext *context,
                    void (*body)(TF_OpKernelContext *, const void *scalar, TF_Status *)) {
  TF_Status *status = TF_NewStatus();
  TF_Tensor *input = NULL;
  TF_GetInput(context, 0, &input, status);
  if (TF_GetCode(status) == TF_OK) {
    if (TF_TensorElementCount(input) == 1)
      body(context, TF_TensorData(input), status);
    else
      TF_SetStatus(status, TF_FAILED_PRECONDITION, "the op's input must be a scalar");
    TF_DeleteTensor(input);
  }
  if (TF_GetCode(status) != TF_OK) TF_OpKernelContext_Failure(context, status);
  TF_DeleteStatus(status);
}

static void compute_open(void *kernel, TF_OpKernelContext *context) {
  (void)kernel;
  compute(context, open_feed);
}

static void compute_wait(void *kernel, TF_OpKernelContext *context) {
  (void)kernel;
  compute(context, wait_for_batch);
}

static void compute_next(void *kernel, TF_OpKernelContext *context) {
  (void)kernel;
  compute(context, next_batch);
}

static void register_op(const char *name, TF_OpDefinitionBuilder *op,
                        void (*kernel)(void *, TF_OpKernelContext *)) {
  TF_Status *status = TF_NewStatus();
  TF_OpDefinitionBuilderSetIsStateful(op, true);
  TF_OpDefinitionBuilderSetShapeInferenceFunction(op, TF_ShapeInferenceContextSetUnknownShape);
  TF_RegisterOpDefinition(op, status);
  if (TF_GetCode(status) == TF_OK)
    TF_RegisterKernelBuilder(name, TF_NewKernelBuilder(name, "CPU", NULL, kernel, NULL), status);
  if (TF_GetCode(status) != TF_OK)
    fprintf(stderr, "treadle: cannot register %s: %s\n", name, TF_Message(status));
  TF_DeleteStatus(status);
}

__attribute__((constructor)) static void register_ops(void) {
  TF_OpDefinitionBuilder *op = TF_NewOpDefinitionBuilder("TreadleOpen");
  TF_OpDefinitionBuilderAddInput(op, "spec: string");
  TF_OpDefinitionBuilderAddOutput(op, "token: int64");
  register_op("TreadleOpen", op, compute_open);

  op = TF_NewOpDefinitionBuilder("TreadleWait");
  TF_OpDefinitionBuilderAddInput(op, "token: int64");
  TF_OpDefinitionBuilderAddOutput(op, "ready: bool");
  register_op("TreadleWait", op, compute_wait);

  op = TF_NewOpDefinitionBuilder("TreadleNext");
  TF_OpDefinitionBuilderAddInput(op, "token: int64");
  TF_OpDefinitionBuilderAddOutput(op, "tensors: dtypes");
  TF_OpDefinitionBuilderAddAttr(op, "dtypes: list(type) >= 1");
  register_op("TreadleNext", op, compute_next);
}

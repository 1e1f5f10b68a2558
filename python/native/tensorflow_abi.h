// The few functions of TensorFlow's stable C API that the ops call, and its interface for file
// systems. Declaring them here, and not including TensorFlow's headers, lets one build serve every
// TensorFlow version.
#ifndef TREADLE_TENSORFLOW_ABI_H
#define TREADLE_TENSORFLOW_ABI_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct TF_Status TF_Status;
typedef struct TF_Tensor TF_Tensor;
typedef struct TF_OpDefinitionBuilder TF_OpDefinitionBuilder;
typedef struct TF_ShapeInferenceContext TF_ShapeInferenceContext;
typedef struct TF_KernelBuilder TF_KernelBuilder;
typedef struct TF_OpKernelConstruction TF_OpKernelConstruction;
typedef struct TF_OpKernelContext TF_OpKernelContext;

enum { TF_STRING = 7, TF_INT64 = 9, TF_BOOL = 10 };
enum {
  TF_OK = 0,
  TF_CANCELLED = 1,
  TF_UNKNOWN = 2,
  TF_RESOURCE_EXHAUSTED = 8,
  TF_FAILED_PRECONDITION = 9,
  TF_OUT_OF_RANGE = 11,
  TF_DATA_LOSS = 15,
};

TF_Status *TF_NewStatus(void);
void TF_DeleteStatus(TF_Status *);
void TF_SetStatus(TF_Status *, int code, const char *message);
int TF_GetCode(const TF_Status *);
const char *TF_Message(const TF_Status *);

TF_Tensor *TF_NewTensor(int dtype, const int64_t *dims, int rank, void *data, size_t bytes,
                        void (*deallocate)(void *data, size_t bytes, void *argument),
                        void *argument);
void TF_DeleteTensor(TF_Tensor *);
void *TF_TensorData(const TF_Tensor *);
int64_t TF_TensorElementCount(const TF_Tensor *);

TF_OpDefinitionBuilder *TF_NewOpDefinitionBuilder(const char *op);
void TF_OpDefinitionBuilderAddInput(TF_OpDefinitionBuilder *, const char *spec);
void TF_OpDefinitionBuilderAddOutput(TF_OpDefinitionBuilder *, const char *spec);
void TF_OpDefinitionBuilderAddAttr(TF_OpDefinitionBuilder *, const char *spec);
void TF_OpDefinitionBuilderSetIsStateful(TF_OpDefinitionBuilder *, bool);
void TF_OpDefinitionBuilderSetShapeInferenceFunction(TF_OpDefinitionBuilder *,
                                                     void (*)(TF_ShapeInferenceContext *,
                                                              TF_Status *));
void TF_ShapeInferenceContextSetUnknownShape(TF_ShapeInferenceContext *, TF_Status *);
void TF_RegisterOpDefinition(TF_OpDefinitionBuilder *, TF_Status *);

TF_KernelBuilder *TF_NewKernelBuilder(const char *op, const char *device,
                                      void *(*create)(TF_OpKernelConstruction *),
                                      void (*compute)(void *, TF_OpKernelContext *),
                                      void (*destroy)(void *));
void TF_RegisterKernelBuilder(const char *kernel, TF_KernelBuilder *, TF_Status *);

int TF_NumOutputs(TF_OpKernelContext *);
void TF_GetInput(TF_OpKernelContext *, int index, TF_Tensor **, TF_Status *);
void TF_SetOutput(TF_OpKernelContext *, int index, const TF_Tensor *, TF_Status *);
TF_Tensor *TF_AllocateOutput(TF_OpKernelContext *, int index, int dtype, const int64_t *dims,
                             int rank, size_t bytes, TF_Status *);
void TF_OpKernelContext_Failure(TF_OpKernelContext *, TF_Status *);

typedef struct TF_Filesystem TF_Filesystem;

// This stands for both TF_RandomAccessFile and TF_WritableFile, which have the same layout.
typedef struct {
  void *plugin_file;
} TF_File;

typedef struct {
  int64_t length, mtime_nsec;
  bool is_directory;
} TF_FileStatistics;

// Every function that takes a status gets one that is TF_OK.
typedef struct {
  void (*cleanup)(TF_File *);
  int64_t (*read)(const TF_File *, uint64_t offset, size_t size, char *into, TF_Status *);
} TF_RandomAccessFileOps;

typedef struct {
  void (*cleanup)(TF_File *);
  void (*append)(const TF_File *, const char *data, size_t size, TF_Status *);
  int64_t (*tell)(const TF_File *, TF_Status *);
  void (*flush)(const TF_File *, TF_Status *);
  void (*sync)(const TF_File *, TF_Status *);
  void (*close)(const TF_File *, TF_Status *);
} TF_WritableFileOps;

typedef void TF_Open(const TF_Filesystem *, const char *path, TF_File *, TF_Status *);
typedef void TF_OnPath(const TF_Filesystem *, const char *path, TF_Status *);
typedef void TF_OnTwoPaths(const TF_Filesystem *, const char *from, const char *to, TF_Status *);
typedef int TF_List(const TF_Filesystem *, const char *path, char ***names, TF_Status *);
typedef void TF_LeftToTensorFlow(void);

// This is only the start of TensorFlow's table. TensorFlow takes the remaining entries to be NULL.
typedef struct {
  void (*init)(TF_Filesystem *, TF_Status *);
  void (*cleanup)(TF_Filesystem *);
  TF_Open *new_random_access_file, *new_writable_file, *new_appendable_file;
  TF_LeftToTensorFlow *new_read_only_memory_region_from_file;
  TF_OnPath *create_dir, *recursively_create_dir, *delete_file, *delete_dir;
  void (*delete_recursively)(const TF_Filesystem *, const char *path, uint64_t *files_left,
                             uint64_t *folders_left, TF_Status *);
  TF_OnTwoPaths *rename_file, *copy_file;
  TF_OnPath *path_exists;
  TF_LeftToTensorFlow *paths_exist;
  void (*stat)(const TF_Filesystem *, const char *path, TF_FileStatistics *, TF_Status *);
  TF_LeftToTensorFlow *is_directory, *get_file_size;
  char *(*translate_name)(const TF_Filesystem *, const char *path);
  TF_List *get_children, *get_matching_paths;
} TF_FilesystemOps;

typedef struct {
  int abi, api;  // both 0
  size_t size;
  void *functions;
} TF_OpsTable;

typedef struct {
  char *scheme;
  TF_OpsTable filesystem, random_access_file, writable_file, read_only_memory_region;
} TF_FilesystemPluginOps;

typedef struct {
  size_t num_schemes;
  TF_FilesystemPluginOps *ops;
  void *(*allocate)(size_t);
  void (*release)(void *);
} TF_FilesystemPluginInfo;

#endif

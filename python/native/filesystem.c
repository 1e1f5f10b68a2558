// A TensorFlow file system plugin that passes every call to internal/storage/tfplugin.
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client.h"
#include "file_client.h"
#include "open_file.h"

enum { MAX_SCHEMES = 8 };

static char schemes[MAX_SCHEMES][16];
static size_t scheme_count;

// Makes one request, on a connection of its own.
static bool request(file_frame kind, const char *path, const char *target, answer *into,
                    TF_Status *status) {
  channel connection;
  channel_init(&connection);
  bool succeeded = channel_open(&connection, kind, path, target, into, status);
  channel_destroy(&connection);
  return succeeded;
}

static void init(TF_Filesystem *system, TF_Status *status) {
  (void)system;
  TF_SetStatus(status, TF_OK, "");
}

static void clean_up(TF_Filesystem *system) { (void)system; }

#define PATH_OPERATION(name, kind)                                                     \
  static void name(const TF_Filesystem *system, const char *path, TF_Status *status) { \
    (void)system;                                                                      \
    request(kind, path, NULL, NULL, status);                                           \
  }

PATH_OPERATION(make_folder, FILE_MAKE_FOLDER)
PATH_OPERATION(make_folders, FILE_MAKE_FOLDERS)
PATH_OPERATION(remove_file, FILE_REMOVE_FILE)
PATH_OPERATION(remove_folder, FILE_REMOVE_FOLDER)
PATH_OPERATION(check_existence, FILE_EXISTS)

static void remove_all(const TF_Filesystem *system, const char *path, uint64_t *files_left,
                       uint64_t *folders_left, TF_Status *status) {
  (void)system;
  *files_left = 0;
  *folders_left = !request(FILE_REMOVE_ALL, path, NULL, NULL, status);
}

static void rename_path(const TF_Filesystem *system, const char *from, const char *to,
                        TF_Status *status) {
  (void)system;
  request(FILE_RENAME, from, to, NULL, status);
}

static void copy_file(const TF_Filesystem *system, const char *from, const char *to,
                      TF_Status *status) {
  (void)system;
  request(FILE_COPY, from, to, NULL, status);
}

static void describe(const TF_Filesystem *system, const char *path, TF_FileStatistics *statistics,
                     TF_Status *status) {
  (void)system;
  answer described = {0};
  int64_t numbers[3] = {0};
  if (!request(FILE_STAT, path, NULL, &described, status)) return;
  if (described.size == sizeof numbers) memcpy(numbers, described.text, sizeof numbers);
  *statistics = (TF_FileStatistics){numbers[0], numbers[1], numbers[2] != 0};
  free(described.text);
}

// Without this, TensorFlow would strip the scheme and the host.
static char *keep_name(const TF_Filesystem *system, const char *path) {
  (void)system;
  return strdup(path);
}

static int ask_for_names(file_frame kind, const char *path, char ***names, TF_Status *status) {
  answer listed = {0};
  if (!request(kind, path, NULL, &listed, status)) return -1;
  int count = 0, copied = 0;
  for (size_t i = 0; i < listed.size; i++) count += listed.text[i] == '\0';
  if ((*names = calloc((size_t)count + 1, sizeof **names)))
    for (const char *name = listed.text; copied < count && ((*names)[copied] = strdup(name));
         name += strlen(name) + 1)
      copied++;
  free(listed.text);
  if (*names && copied == count) return count;
  while (copied > 0) free((*names)[--copied]);
  free(*names);
  report(status, TF_RESOURCE_EXHAUSTED, "out of memory");
  return -1;
}

static int list(const TF_Filesystem *system, const char *path, char ***names, TF_Status *status) {
  (void)system;
  return ask_for_names(FILE_LIST, path, names, status);
}

static int match(const TF_Filesystem *system, const char *glob, char ***paths, TF_Status *status) {
  (void)system;
  return ask_for_names(FILE_GLOB, glob, paths, status);
}

static const TF_FilesystemOps filesystem_ops = {
    .init = init,
    .cleanup = clean_up,
    .new_random_access_file = open_to_read,
    .new_writable_file = open_to_write,
    .new_appendable_file = open_to_append,
    .create_dir = make_folder,
    .recursively_create_dir = make_folders,
    .delete_file = remove_file,
    .delete_dir = remove_folder,
    .delete_recursively = remove_all,
    .rename_file = rename_path,
    .copy_file = copy_file,
    .path_exists = check_existence,
    .stat = describe,
    .translate_name = keep_name,
    .get_children = list,
    .get_matching_paths = match,
};

// Adds a scheme to those that the plugin's next registration claims.
TREADLE_API void treadle_claim_scheme(const char *scheme) {
  if (scheme_count < MAX_SCHEMES) snprintf(schemes[scheme_count++], sizeof *schemes, "%s", scheme);
}

// TensorFlow frees every table that it is given, so it gets copies. If memory runs out, the table
// is NULL, and TensorFlow refuses the plugin.
static void *copy_of(const void *original, size_t size) {
  void *copy = malloc(size);
  return copy ? memcpy(copy, original, size) : NULL;
}

#define TABLE(ops) {.size = sizeof ops, .functions = copy_of(&ops, sizeof ops)}

TREADLE_API void TF_InitPlugin(TF_FilesystemPluginInfo *plugin) {
  TF_FilesystemPluginOps *ops = calloc(scheme_count, sizeof *ops);
  *plugin = (TF_FilesystemPluginInfo){ops ? scheme_count : 0, ops, malloc, free};
  for (size_t i = 0; i < plugin->num_schemes; i++)
    ops[i] = (TF_FilesystemPluginOps){
        .scheme = strdup(schemes[i]),
        .filesystem = TABLE(filesystem_ops),
        .random_access_file = TABLE(reading_ops),
        .writable_file = TABLE(writing_ops),
    };
  scheme_count = 0;
}

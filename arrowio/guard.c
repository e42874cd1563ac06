#include "guard.h"

#include <stdint.h>
#include <unistd.h>

// The layout that the Arrow C data interface fixes.
struct array {
  int64_t counts[5];
  void *pointers[3];
  void (*release)(struct array *);
  void *private_data;
};

// Every export has the same release function, in the same process.
static void (*_Atomic release_in_go)(struct array *);
static _Atomic pid_t exporter;

static void release_unless_forked(struct array *array) {
  if (getpid() == exporter) {
    release_in_go(array);
  }
  array->release = 0;
}

void guard_release(void *address) {
  struct array *array = address;
  if (!release_in_go) {
    exporter = getpid();
    release_in_go = array->release;
  }
  array->release = release_unless_forked;
}

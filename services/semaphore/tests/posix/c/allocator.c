/* glibc's allocator behind a check. A signal may interrupt malloc, so a sem_post in a handler must
 * not allocate. The check finds that every time, where a deadlock would need luck. */

#include "harness.h"

_Thread_local volatile bool may_not_allocate;

#define CHECKED(type, function, parameters, values)                                                \
    type __libc_##function parameters;                                                             \
    type function parameters {                                                                     \
        if (may_not_allocate) {                                                                    \
            FAIL("%s was called in a signal handler", #function);                                  \
        }                                                                                          \
        return __libc_##function values;                                                           \
    }

CHECKED(void *, malloc, (size_t size), (size))
CHECKED(void *, calloc, (size_t count, size_t size), (count, size))
CHECKED(void *, realloc, (void *memory, size_t size), (memory, size))
CHECKED(void *, memalign, (size_t alignment, size_t size), (alignment, size))

void __libc_free(void *memory);
void free(void *memory) {
    CHECK(!memory || !may_not_allocate);
    __libc_free(memory);
}

int posix_memalign(void **memory, size_t alignment, size_t size) {
    *memory = memalign(alignment, size);
    return *memory ? 0 : ENOMEM;
}

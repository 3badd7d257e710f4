/* Slow storage, for LD_PRELOAD. Opening a file below LATENCY_BELOW sleeps LATENCY_MS, and adds a byte to
 * the file LATENCY_TALLY, so that the benchmark can tell that it happened. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void delay(const char *path, int flags) {
    const char *below = getenv("LATENCY_BELOW");
    if (!below || (flags & O_DIRECTORY) || strncmp(path, below, strlen(below)))
        return;
    usleep(1000 * atoi(getenv("LATENCY_MS")));
    int tally = openat(AT_FDCWD, getenv("LATENCY_TALLY"), O_WRONLY | O_APPEND);
    if (write(tally, ".", 1) != 1)
        abort();
    close(tally);
}

#define DELAYED(name)                                                                   \
    int name(const char *path, int flags, ...) {                                        \
        int (*real)(const char *, int, ...) = dlsym(RTLD_NEXT, #name);                  \
        va_list rest;                                                                   \
        va_start(rest, flags);                                                          \
        int creates = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE;            \
        mode_t mode = creates ? va_arg(rest, mode_t) : 0;                               \
        va_end(rest);                                                                   \
        delay(path, flags);                                                             \
        return real(path, flags, mode);                                                 \
    }

DELAYED(open)
DELAYED(open64)

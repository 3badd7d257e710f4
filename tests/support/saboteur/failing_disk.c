/* Preloaded, this counts the calls that change files under DISK_FOLDER, across all processes.
 * At call number DISK_AT the process group is killed (DISK_FAULT=kill), or the disk fills up
 * and stays full (DISK_FAULT=full). DISK_LOG gets one letter for each call, and '!' when it fires. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int fails(const char *path, char kind) {
    const char *folder = getenv("DISK_FOLDER");
    if (!folder || strncmp(path, folder, strlen(folder))) return 0;
    int log = open(getenv("DISK_LOG"), O_WRONLY | O_APPEND | O_CREAT, 0600);
    syscall(SYS_write, log, &kind, 1);
    int is_kill = !strcmp(getenv("DISK_FAULT"), "kill");
    int fires = lseek(log, 0, SEEK_CUR) >= atol(getenv("DISK_AT")) && (is_kill || kind == 'w');
    if (fires) syscall(SYS_write, log, "!", 1);
    close(log);
    if (fires && is_kill) kill(0, SIGKILL);
    if (fires) errno = ENOSPC;
    return fires;
}

static int descriptor_fails(int descriptor, char kind) {
    char link[64], path[4096] = {0};
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    return readlink(link, path, sizeof path - 1) > 0 && fails(path, kind);
}

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))
ssize_t write(int d, const void *b, size_t n) { return descriptor_fails(d, 'w') ? -1 : REAL(write)(d, b, n); }
ssize_t pwrite64(int d, const void *b, size_t n, off64_t at) {
    return descriptor_fails(d, 'w') ? -1 : REAL(pwrite64)(d, b, n, at);
}
int fsync(int d) { return descriptor_fails(d, 's') ? -1 : REAL(fsync)(d); }
int fdatasync(int d) { return descriptor_fails(d, 's') ? -1 : REAL(fdatasync)(d); }
int rename(const char *from, const char *to) { return fails(to, 'r') ? -1 : REAL(rename)(from, to); }
int unlink(const char *path) { return fails(path, 'u') ? -1 : REAL(unlink)(path); }

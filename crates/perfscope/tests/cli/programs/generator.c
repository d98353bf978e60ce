// A tiny JIT: for each name on standard input it generates a function, lists it in its perf map, and takes page
// faults in it until the next name comes.

#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SIZE = 32 };

void touch(volatile char *page) { *page = 1; }

int main(void) {
    char path[64], name[64], *page = mmap(0, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *code = mmap(0, 1, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    for (; scanf("%63s", name) == 1; code += SIZE) {
        memcpy(code, touch, SIZE);
        __builtin___clear_cache(code, code + SIZE);
        fprintf(map, "%p %x %s\n", code, SIZE, name);
        fflush(map);
        for (int patience = 4000; !poll(&(struct pollfd){0, POLLIN}, 1, 5); patience--) {
            if (patience == 0) return unlink(path), 1;
            ((void (*)(char *))code)(page);
            madvise(page, 1, MADV_DONTNEED);
        }
    }
    return unlink(path);
}

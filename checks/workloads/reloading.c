// A tiny runtime that puts three functions at one address in turn, and names its thread after each.
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#ifdef __aarch64__
static const uint32_t COUNT_DOWN[] = {0xf1000400, 0x54ffffe1, 0xd65f03c0};
#else
static const uint8_t COUNT_DOWN[] = {0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3};
#endif

static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

int main(void) {
    char path[32];
    snprintf(path, sizeof path, "jit-%d.dump", getpid());
    int dump = open(path, O_RDWR | O_CREAT | O_TRUNC, 0600);
    const uint32_t header[10] = {0x4a695444, 1, sizeof header};
    if (write(dump, header, sizeof header) < 0) return 1;
    char *code = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, COUNT_DOWN, sizeof COUNT_DOWN);
    __builtin___clear_cache(code, code + sizeof COUNT_DOWN);
    mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, dump, 0);

    const char *turns[] = {"first", "second", "third"};
    for (uint64_t turn = 0; turn < 3; turn++) {
        struct {
            uint32_t kind, size;
            uint64_t time, thread, address, start, length, index;
            char name[16], code[16];
        } load = {0, sizeof load, now(), 0, (uint64_t)code, (uint64_t)code, sizeof load.code, turn};
        snprintf(load.name, sizeof load.name, "jit_%s", turns[turn]);
        if (write(dump, &load, sizeof load) < 0) return 1;
        prctl(PR_SET_NAME, turns[turn]);
        // This maps the page anew, as runtimes that never have writable code do.
        mprotect(code, 4096, PROT_READ | PROT_EXEC);
        ((void (*)(long))code)(50000000);
        mprotect(code, 4096, PROT_READ | PROT_WRITE);
        // Like a collector's pause, this is longer than any error in tying the clocks.
        usleep(300000);
    }
}

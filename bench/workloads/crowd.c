// Very many of one thing, each of which runs for a moment: crowd processes|threads|functions COUNT
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static void spin(void) {
    for (volatile int turn = 0; turn < 100000; turn++) {}
}

static void processes(const char *self, int count) {
    for (int started = 0; started < count; started++) {
        if (vfork() == 0) _exit(execl(self, self, NULL));
        wait(NULL);
    }
}

static pthread_barrier_t all_started;

static void *thread(void *unused) {
    pthread_barrier_wait(&all_started);
    for (int turn = 0; turn < 10; turn++) spin();
    return unused;
}

static void threads(int count) {
    pthread_t *all = calloc(count, sizeof *all);
    pthread_barrier_init(&all_started, NULL, count);
    for (int at = 0; at < count; at++)
        if (pthread_create(&all[at], NULL, thread, NULL)) abort();
    for (int at = 0; at < count; at++) pthread_join(all[at], NULL);
}

// A loop that counts its argument down, and needs no relocation, so that it can be copied.
__attribute__((section("copied"), used)) static void countdown(long turns) {
    while (turns--) __asm__ volatile("");
}
extern const char __start_copied[], __stop_copied[];

static void functions(int count) {
    const size_t size = __stop_copied - __start_copied, room = (size + 63) & ~63ul;
    char *code = mmap(NULL, count * room, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    for (int at = 0; at < count; at++, code += room) {
        memcpy(code, __start_copied, size);
        __builtin___clear_cache(code, code + size);
        fprintf(map, "%lx %zx generated_%d\n", (unsigned long)code, size, at);
        ((void (*)(long))code)(200000);
    }
    fclose(map);
}

int main(int argc, char **argv) {
    if (argc < 3) spin();
    else if (!strcmp(argv[1], "processes")) processes(argv[0], atoi(argv[2]));
    else if (!strcmp(argv[1], "threads")) threads(atoi(argv[2]));
    else functions(atoi(argv[2]));
}

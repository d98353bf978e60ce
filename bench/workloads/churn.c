// `churn SECONDS FOLDER` does what that many seconds of a busy machine bring, twenty times as fast.
// Each second has 4,000 page faults and ten short processes. One is a new binary in FOLDER, and one generates code.

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { PAGE = 4096, FAULTS = 4000, PROCESSES = 10, NANOSECONDS = 50000000 };

static void copy_self(const char *path) {
    int from = open("/proc/self/exe", O_RDONLY), to = open(path, O_WRONLY | O_CREAT | O_EXCL, 0700);
    if (sendfile(to, from, NULL, 1 << 30) <= 0) exit(1);
    close(from), close(to);
}

static void run(const char *program, const char *argument) {
    int status;
    if (vfork() == 0) execl(program, program, argument, NULL), _exit(1);
    if (wait(&status) < 0 || status != 0) exit(1);
}

static void fault(int pages, int protection) {
    volatile char *memory = mmap(NULL, pages * PAGE, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)memory, pages * PAGE, MADV_NOHUGEPAGE);
    for (int page = 0; page < pages; page++) memory[page * PAGE];
    munmap((void *)memory, pages * PAGE);
}

int main(int count, char **words) {
    if (count == 2) fault(1, PROT_READ | PROT_EXEC);
    if (count < 3) return 0;
    struct timespec due;
    clock_gettime(CLOCK_MONOTONIC, &due);
    for (int second = 0; second < atoi(words[1]); second++) {
        char path[4096];
        snprintf(path, sizeof path, "%s/%d", words[2], second);
        copy_self(path);
        run(path, NULL);
        run(words[0], "generate");
        for (int process = 2; process < PROCESSES; process++) run(words[0], NULL);
        fault(FAULTS, PROT_READ);
        due.tv_nsec += NANOSECONDS;
        due.tv_sec += due.tv_nsec / 1000000000, due.tv_nsec %= 1000000000;
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
    }
}

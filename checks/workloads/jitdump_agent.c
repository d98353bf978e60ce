// A JVMTI agent that writes a jitdump of each method that the JVM compiles, with its first line.
#include <fcntl.h>
#include <jvmti.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

enum { CODE_LOAD = 0, DEBUG_INFO = 2 };

struct record {
    uint32_t kind, size;
    uint64_t time;
};

static int dump;
static _Atomic uint64_t loads;

static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

// One write a record, because the JVM calls from several threads.
static void put(uint32_t kind, void *fields, size_t size, char *text, const void *code, size_t length) {
    struct record head = {kind, sizeof head + size + strlen(text) + 1 + length, now()};
    struct iovec parts[] = {{&head, sizeof head}, {fields, size}, {text, strlen(text) + 1}, {(void *)code, length}};
    writev(dump, parts, 4);
}

static void generated(jvmtiEnv *jvm, const char *name, const void *code, jint length) {
    struct {
        uint32_t pid, tid;
        uint64_t mapped, start, length, index;
    } load = {getpid(), getpid(), (uintptr_t)code, (uintptr_t)code, length, loads++};
    put(CODE_LOAD, &load, sizeof load, (char *)name, code, length);
}

static void compiled(jvmtiEnv *jvm, jmethodID method, jint length, const void *code, jint places,
                     const jvmtiAddrLocationMap *map, const void *inlines) {
    char *name, *owner, *file, full[1024];
    jclass class;
    jint count;
    jvmtiLineNumberEntry *lines;
    if ((*jvm)->GetMethodName(jvm, method, &name, NULL, NULL) || (*jvm)->GetMethodDeclaringClass(jvm, method, &class) ||
        (*jvm)->GetClassSignature(jvm, class, &owner, NULL))
        return;
    if (!(*jvm)->GetSourceFileName(jvm, class, &file) && !(*jvm)->GetLineNumberTable(jvm, method, &count, &lines)) {
        struct {
            uint64_t start, count, address;
            uint32_t line, column;
        } place = {(uintptr_t)code, 1, (uintptr_t)code, lines[0].line_number, 0};
        put(DEBUG_INFO, &place, sizeof place, file, NULL, 0);
    }
    snprintf(full, sizeof full, "%s%s", owner, name);
    generated(jvm, full, code, length);
}

JNIEXPORT jint Agent_OnLoad(JavaVM *machine, char *options, void *reserved) {
    char path[32];
    snprintf(path, sizeof path, "jit-%d.dump", getpid());
    dump = open(path, O_RDWR | O_CREAT | O_TRUNC | O_APPEND, 0600);
    struct {
        uint32_t magic, version, size, machine, padding, pid;
        uint64_t time, flags;
    } header = {0x4a695444, 1, sizeof header, 62, 0, getpid(), now(), 0};
    write(dump, &header, sizeof header);
    // This mapping is how a recorder learns of the file.
    mmap(NULL, sizeof header, PROT_READ | PROT_EXEC, MAP_PRIVATE, dump, 0);

    jvmtiEnv *jvm;
    jvmtiCapabilities wanted = {
        .can_generate_compiled_method_load_events = 1, .can_get_source_file_name = 1, .can_get_line_numbers = 1};
    jvmtiEventCallbacks callbacks = {.CompiledMethodLoad = compiled, .DynamicCodeGenerated = generated};
    return (*machine)->GetEnv(machine, (void **)&jvm, JVMTI_VERSION_1_0) || (*jvm)->AddCapabilities(jvm, &wanted) ||
           (*jvm)->SetEventCallbacks(jvm, &callbacks, sizeof callbacks) ||
           (*jvm)->SetEventNotificationMode(jvm, JVMTI_ENABLE, JVMTI_EVENT_COMPILED_METHOD_LOAD, NULL) ||
           (*jvm)->SetEventNotificationMode(jvm, JVMTI_ENABLE, JVMTI_EVENT_DYNAMIC_CODE_GENERATED, NULL);
}

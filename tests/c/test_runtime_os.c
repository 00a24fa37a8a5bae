/* Files, core counts and CPU features. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os.h"
#include "base/text.h"
#include "runtime/cpu.h"

static tn_ctx *cx;
static char folder[64];

static void put(const char *path, const char *text) { tn_write_file(cx, path, text, strlen(text)); }

static void assert_holds(const char *path, const char *text) {
    const tn_bytes bytes = tn_map_file(cx, path);
    assert_string_equal(tn_copy_string(cx, bytes.data, bytes.size), text);
}

static void assert_no_draft(void) {
    glob_t drafts;
    assert_int_equal(glob(".tenon*", 0, NULL, &drafts), GLOB_NOMATCH);
}

static void map(tn_ctx *context, void *path) { tn_map_file(context, path); }
static void write_ten_bytes(tn_ctx *context, void *path) { tn_write_file(context, path, "0123456789", 10); }

static void unreadable_files_are_named(void) {
    assert_false(tn_try(cx, map, "absent"));
    assert_string_equal(cx->error, "cannot read 'absent': No such file or directory");
    assert_false(tn_try(cx, map, "."));
    assert_string_equal(cx->error, "cannot read '.': Is a directory");
    put("empty", "");
    assert_holds("empty", "");
}

static void a_failed_write_keeps_the_old_file(void) {
    put("file", "old");
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){5, usual.rlim_max});
    const bool written = tn_try(cx, write_ten_bytes, "file");
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_false(written);
    assert_string_equal(cx->error, "cannot write 'file': File too large");
    assert_holds("file", "old");
    assert_no_draft();
    assert_false(tn_try(cx, write_ten_bytes, "absent/file"));
    assert_false(tn_try(cx, write_ten_bytes, "."));
}

static void writing_keeps_links_permissions_and_pipes(void) {
    put("file", "old");
    assert_true(!chmod("file", 0600) && !symlink("file", "link"));
    put("link", "new");
    assert_holds("file", "new");
    struct stat status;
    assert_true(!stat("file", &status) && (status.st_mode & ACCESSPERMS) == 0600);

    assert_int_equal(mkfifo("pipe", 0600), 0);
    const int reader = open("pipe", O_RDONLY | O_NONBLOCK);
    put("pipe", "abc");
    char received[4];
    assert_true(reader >= 0 && read(reader, received, sizeof received) == 3 && !close(reader));
}

static void the_lowest_quota_in_the_hierarchy_counts(void) {
    static const char *const folders[] = {"a", "a/b", "cpu", "cpu/job"};
    for (int i = 0; i < TN_COUNT(folders); i++) assert_int_equal(mkdir(folders[i], 0700), 0);
    put("version2", "0::/a/b\n");
    put("a/b/cpu.max", "max 100000\n");
    assert_int_equal(tn_limit_to_quota(16, "version2", "."), 16);
    put("a/cpu.max", "450000 100000\n");
    assert_int_equal(tn_limit_to_quota(16, "version2", "."), 4);
    assert_int_equal(tn_limit_to_quota(3, "version2", "."), 3);

    put("version1", "3:cpuset:/other\n2:cpu,cpuacct:/job\n0::/\n");
    put("cpu/cpu.cfs_quota_us", "-1\n");
    put("cpu/job/cpu.cfs_quota_us", "100000\n");
    put("cpu/job/cpu.cfs_period_us", "50000\n");
    assert_int_equal(tn_limit_to_quota(16, "version1", "."), 2);
}

static void affinity_limits_the_cores(void) {
    cpu_set_t usual, one;
    sched_getaffinity(0, sizeof usual, &usual);
    assert_in_range(tn_usable_cores(), 1, CPU_COUNT(&usual));
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    assert_int_equal(tn_usable_cores(), 1);
    sched_setaffinity(0, sizeof usual, &usual);
}

static void cpu_features_agree_with_the_c_compiler(void) {
#define AGREES(name) assert_int_equal(tn_cpu_has(name, strlen(name)), !!__builtin_cpu_supports(name))
    AGREES("sse4.2");
    AGREES("popcnt");
    AGREES("avx");
    AGREES("avx2");
    AGREES("fma");
    AGREES("bmi");
    AGREES("bmi2");
    AGREES("avx512f");
    AGREES("avx512cd");
    AGREES("avx512bw");
    AGREES("avx512dq");
    AGREES("avx512vl");
    AGREES("avx512vbmi");
    AGREES("avx512vnni");
    AGREES("avx512bf16");
    assert_false(tn_cpu_has("sse2", 2));
}

static void call_case(tn_ctx *context, void *body) {
    (void)context;
    ((void (*)(void))body)();
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place) {
    (void)status, (void)type, (void)place;
    return remove(path);
}

/* In a new folder. */
static void run_case(void **body) {
    cx = tn_ctx_new();
    strcpy(folder, "/tmp/tenon os XXXXXX");
    assert_true(mkdtemp(folder) && !chdir(folder));
    if (!tn_try(cx, call_case, *body)) fail_msg("%s", cx->error);
    assert_int_equal(nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
    tn_ctx_free(cx);
}

int main(void) {
#define TEST(name)                        \
    {                                     \
        #name, run_case, NULL, NULL, name \
    }
    const struct CMUnitTest tests[] = {
        TEST(unreadable_files_are_named),
        TEST(a_failed_write_keeps_the_old_file),
        TEST(writing_keeps_links_permissions_and_pipes),
        TEST(the_lowest_quota_in_the_hierarchy_counts),
        TEST(affinity_limits_the_cores),
        TEST(cpu_features_agree_with_the_c_compiler),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The thread pool. Tasks wait for one another where a test needs a certain order, so none depends on speed. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xmmintrin.h>

#include "runtime/os.h"
#include "runtime/pool.h"

enum { MAX_THREADS = 6, MAX_TASKS = 3000, DEADLINE_SECONDS = 120, LONGER_THAN_A_SPIN_US = 3000 };

static char scratch[MAX_THREADS];
static struct {
    int runs, thread, order;
    unsigned float_mode;
} tasks[MAX_TASKS];
static atomic_int started, finished;

static void record(void *closure, int64_t index, void *own) {
    (void)closure;
    tasks[index].runs++;
    tasks[index].thread = (int)((char *)own - scratch);
    tasks[index].order = (*(unsigned char *)own)++;
    tasks[index].float_mode = _mm_getcsr() & ~_MM_EXCEPT_MASK;
}

static void launch(tn_task *task, int count, int threads) {
    memset(tasks, 0, (size_t)count * sizeof *tasks);
    memset(scratch, 0, sizeof scratch);
    started = finished = 0;
    tn_pool_run(&(tn_job){task, &threads, scratch, 1}, count, threads);
}

static void await(atomic_int *counter, int value) {
    while (*counter < value) sched_yield();
}

/* Every thread must take one before any goes on. */
static void meet(void *threads, int64_t index, void *own) {
    started++;
    await(&started, *(int *)threads);
    record(NULL, index, own);
}

static void every_task_runs_once(void **state) {
    (void)state;
    unsigned seed = 1;
    for (int round = 0; round < 5000; round++) {
        const int count = rand_r(&seed) % (round % 10 ? 12 : MAX_TASKS), threads = 1 + rand_r(&seed) % MAX_THREADS;
        launch(record, count, threads);
        for (int i = 0; i < count; i++) assert_true(tasks[i].runs == 1 && tasks[i].thread < threads);
    }
}

static void add_index(void *sums, int64_t index, void *own) { ((int64_t *)sums)[(char *)own - scratch] += index + 1; }

static void shares_larger_than_their_counters_run_whole(void **state) {
    (void)state;
    const int64_t count = 1000003;
    int64_t sums[3] = {0};
    tn_pool_run(&(tn_job){add_index, sums, scratch, 1}, count, 3);
    assert_int_equal(sums[0] + sums[1] + sums[2], count * (count + 1) / 2);
}

static void each_thread_starts_at_the_front_of_its_share(void **state) {
    (void)state;
    for (int round = 0; round < 3; round++) {
        launch(meet, 30, 3);
        for (ptrdiff_t thread = 0; thread < 3; thread++)
            assert_true(tasks[10 * thread].thread == thread && tasks[10 * thread].order == 0);
        usleep(LONGER_THAN_A_SPIN_US);
    }
}

/* The worker is stuck in its first task until all the others are done, and then outlasts the caller's spin. */
static void stall_worker(void *threads, int64_t index, void *own) {
    meet(threads, index, own);
    if (own != scratch) {
        await(&finished, 9);
        usleep(LONGER_THAN_A_SPIN_US);
    }
    finished++;
}

static void a_stalled_share_is_taken_from_the_back(void **state) {
    (void)state;
    launch(stall_worker, 10, 2);
    assert_int_equal(finished, 10);
    static const int order[] = {0, 1, 2, 3, 4, 0, 8, 7, 6, 5};
    for (int i = 0; i < 10; i++) assert_true(tasks[i].thread == (i == 5) && tasks[i].order == order[i]);
}

static void launch_again(void *closure, int64_t index, void *own) {
    (void)closure, (void)own;
    if (index == 0) tn_pool_run(&(tn_job){record, NULL, scratch, 1}, 2, 2);
}

static void a_caller_that_finds_the_pool_busy_works_alone(void **state) {
    (void)state;
    launch(launch_again, 2, 2);
    for (int i = 0; i < 2; i++) assert_true(tasks[i].runs == 1 && tasks[i].thread == 0);
}

static void workers_take_the_callers_float_mode(void **state) {
    (void)state;
    const unsigned usual = _mm_getcsr() & ~_MM_EXCEPT_MASK;
    const unsigned modes[] = {usual, usual | _MM_FLUSH_ZERO_ON | _MM_ROUND_UP, usual};
    for (int i = 0; i < 3; i++) {
        _mm_setcsr(modes[i]);
        launch(meet, 2, 2);
        assert_true(tasks[1].thread == 1 && tasks[1].float_mode == modes[i]);
    }
}

static void a_child_process_gets_its_own_workers(void **state) {
    (void)state;
    launch(meet, 3, 3);
    const pid_t child = fork();
    if (child == 0) {
        alarm(DEADLINE_SECONDS);
        launch(meet, 3, 3);
        _exit(tasks[2].thread);
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status) && WEXITSTATUS(status) == 2);
}

int main(void) {
    alarm(DEADLINE_SECONDS); /* a lost wake-up must fail, not hang */
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_task_runs_once),
        cmocka_unit_test(shares_larger_than_their_counters_run_whole),
        cmocka_unit_test(each_thread_starts_at_the_front_of_its_share),
        cmocka_unit_test(a_stalled_share_is_taken_from_the_back),
        cmocka_unit_test(a_caller_that_finds_the_pool_busy_works_alone),
        cmocka_unit_test(workers_take_the_callers_float_mode),
        cmocka_unit_test(a_child_process_gets_its_own_workers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

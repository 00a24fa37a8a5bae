/* A launch gives each thread a contiguous share of the tasks, the same one every time, so rows stay in one core's
 * cache from kernel to kernel. A thread takes chunks from the front of its share, then from the back of the others'.
 * The caller waits for chunks to finish and never for threads to arrive, so a sleeping or descheduled worker delays
 * nothing that it has not begun. */
#include "runtime/pool.h"

#include <stdalign.h>
#include <string.h>
#include <xmmintrin.h>

#include "runtime/os.h"

enum {
    APART = 128,             /* processors fetch cache lines in pairs */
    MAX_CHUNKS = UINT16_MAX, /* to a share; until then a chunk is one task */
    BITE = 4,         /* a thread takes this fraction of what is left: few atomic operations, yet an even finish */
    SPIN_NS = 300000, /* outlasts the gaps between a run's launches; waking a sleeper takes tens of microseconds */
    PAUSES_PER_CLOCK_READ = 64,
    MOVE_INTERVAL_NS = 5000000, /* with more threads than CPUs, moving cannot help */
};

/* The chunks of a share that nobody has taken. It changes as one word. */
typedef union {
    struct {
        uint16_t front, back;
        uint16_t threads, launch; /* together they tell one launch from the next */
    };
    uint64_t word;
} offer;

/* A worker learns everything about a launch from one cache line. Only a thread that holds an unfinished chunk may
 * read past `offer`: the next launch cannot start until that chunk is done. */
typedef struct {
    alignas(APART) _Atomic uint64_t offer;
    tn_job job;
    int64_t first, count;
    unsigned float_mode;
    alignas(APART) atomic_uint asleep;
} share;

static struct {
    alignas(APART) atomic_bool busy; /* guards the rest of this line */
    int workers;
    bool out_of_threads;
    uint16_t launch;
    unsigned awaited;                    /* what `finished` is between launches */
    alignas(APART) atomic_uint finished; /* chunks that workers have ever run */
    atomic_bool caller_asleep;
    alignas(APART) atomic_int cpus[TENON_MAX_THREADS]; /* where each thread was last seen */
    share shares[TENON_MAX_THREADS];                   /* the first is the caller's */
} pool;

/* Spins once. False when it is time to sleep instead. */
typedef struct {
    unsigned pauses;
    int64_t deadline;
} spinner;

static bool spin(spinner *state) {
    _mm_pause();
    if (++state->pauses % PAUSES_PER_CLOCK_READ) return true;
    const int64_t now = tn_nanoseconds();
    if (!state->deadline) state->deadline = now + SPIN_NS;
    return now < state->deadline;
}

static unsigned float_mode(void) { return _mm_getcsr() & ~_MM_EXCEPT_MASK; }

static int64_t chunk_size(int64_t tasks) { return (tasks + MAX_CHUNKS - 1) / MAX_CHUNKS; }

static offer read_offer(const share *from) {
    return (offer){.word = atomic_load_explicit(&from->offer, memory_order_relaxed)};
}

/* Runs chunks of one share until `launch` has none left there, and returns how many. */
static unsigned drain(int owner, int thread, offer launch) {
    share *from = &pool.shares[owner];
    unsigned taken = 0;
    for (offer seen = read_offer(from);
         seen.front < seen.back && seen.launch == launch.launch && seen.threads == launch.threads;) {
        offer rest = seen;
        const int left = seen.back - seen.front, chunks = left < BITE ? 1 : left / BITE;
        if (owner == thread)
            rest.front += chunks;
        else
            rest.back -= chunks;
        if (!atomic_compare_exchange_weak_explicit(&from->offer, &seen.word, rest.word, memory_order_acquire,
                                                   memory_order_relaxed))
            continue;
        if (thread && !taken && float_mode() != from->float_mode) _mm_setcsr(from->float_mode);
        const int64_t size = chunk_size(from->count), begin = size * (owner == thread ? seen.front : rest.back);
        const int64_t end = begin + size * chunks < from->count ? begin + size * chunks : from->count;
        tn_run_tasks(&from->job, from->first + begin, from->first + end, thread);
        taken += chunks;
        seen = rest;
    }
    return taken;
}

static offer await_launch(share *own, uint16_t last) {
    for (spinner spinning = {0};;) {
        const offer seen = read_offer(own);
        if (seen.launch != last || seen.front < seen.back) return seen;
        if (spin(&spinning)) continue;
        atomic_store(&own->asleep, 1);
        if (atomic_load(&own->offer) == seen.word) tn_sleep_while(&own->asleep, 1);
        atomic_store(&own->asleep, 0);
        spinning = (spinner){0};
    }
}

static int note_cpu(int thread) {
    const int cpu = tn_current_cpu();
    if (atomic_load_explicit(&pool.cpus[thread], memory_order_relaxed) != cpu)
        atomic_store_explicit(&pool.cpus[thread], cpu, memory_order_relaxed);
    return cpu;
}

/* In a virtual machine Linux may wake a worker on its waker's CPU, and leave the two there for seconds beside an idle
 * one. */
static void keep_apart(int thread, int64_t *last_move) {
    const int cpu = note_cpu(thread);
    for (int other = 0; other < thread; other++) {
        if (atomic_load_explicit(&pool.cpus[other], memory_order_relaxed) != cpu) continue;
        if (tn_nanoseconds() - *last_move < MOVE_INTERVAL_NS) return;
        tn_avoid_cpus(pool.cpus, thread);
        *last_move = tn_nanoseconds();
        return;
    }
}

static void *work(void *own) {
    const int thread = (int)((share *)own - pool.shares);
    int64_t last_move = 0;
    for (offer launch = {0};;) {
        launch = await_launch(own, launch.launch);
        keep_apart(thread, &last_move);
        for (int i = 0; i < launch.threads; i++) {
            const unsigned taken = drain((thread + i) % launch.threads, thread, launch);
            if (!taken) continue;
            atomic_fetch_add(&pool.finished, taken);
            if (atomic_load(&pool.caller_asleep)) tn_wake(&pool.finished);
        }
    }
    return NULL;
}

/* A child process has none of the workers, nor the thread that may have been launching. */
static void forget_workers(void) { memset(&pool, 0, (size_t)((char *)&pool.shares[pool.workers + 1] - (char *)&pool)); }

/* Returns how many of the threads there are. */
static int hire(int threads) {
    static bool watching_forks;
    if (!watching_forks) tn_on_fork(forget_workers);
    watching_forks = true;
    while (pool.workers + 1 < threads && !pool.out_of_threads) {
        pool.out_of_threads = !tn_start_thread(work, &pool.shares[++pool.workers]);
        pool.workers -= pool.out_of_threads;
    }
    return pool.workers + 1;
}

/* Returns the number of chunks. */
static unsigned publish(const tn_job *job, int64_t count, offer launch) {
    const unsigned mode = float_mode();
    const int64_t each = count / launch.threads, extra = count % launch.threads;
    unsigned chunks = 0;
    for (int thread = 0; thread < launch.threads; thread++) {
        share *to = &pool.shares[thread];
        const int64_t tasks = each + (thread < extra);
        launch.back = (uint16_t)((tasks + chunk_size(tasks) - 1) / chunk_size(tasks));
        chunks += launch.back;
        to->job = *job;
        to->first = thread * each + (thread < extra ? thread : extra);
        to->count = tasks;
        to->float_mode = mode;
        atomic_store_explicit(&to->offer, launch.word, memory_order_release);
    }
    /* Either a worker about to sleep sees its offer, or we see its flag. One fence lets the stores above overlap. */
    atomic_thread_fence(memory_order_seq_cst);
    for (int thread = 1; thread < launch.threads; thread++) {
        atomic_uint *asleep = &pool.shares[thread].asleep;
        if (atomic_load_explicit(asleep, memory_order_relaxed) && atomic_exchange(asleep, 0)) tn_wake(asleep);
    }
    return chunks;
}

static void await_workers(void) {
    for (spinner spinning = {0};;) {
        const unsigned finished = atomic_load_explicit(&pool.finished, memory_order_acquire);
        if (finished == pool.awaited) return;
        if (spin(&spinning)) continue;
        atomic_store(&pool.caller_asleep, true);
        tn_sleep_while(&pool.finished, finished);
        atomic_store(&pool.caller_asleep, false);
    }
}

void tn_pool_run(const tn_job *job, int64_t count, int threads) {
    if (count < threads) threads = (int)count;
    if (threads <= 1 || atomic_exchange_explicit(&pool.busy, true, memory_order_acquire)) {
        tn_run_tasks(job, 0, count, 0);
        return;
    }
    if (threads > pool.workers + 1) threads = hire(threads);
    const offer launch = {.threads = (uint16_t)threads, .launch = ++pool.launch};
    note_cpu(0);
    pool.awaited += publish(job, count, launch);
    for (int owner = 0; owner < threads; owner++) pool.awaited -= drain(owner, 0, launch);
    await_workers();
    atomic_store_explicit(&pool.busy, false, memory_order_release);
}

/* Signals and cancels a thread in its MQGET. That ends in a unit of work, without an MQDISC.
   It needs the queue THREADS. */

#define _POSIX_C_SOURCE 200809L

#include <assert.h>
#include <cmqc.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

static MQHCONN workers_connection;
static MQLONG handlers_reason;
static sem_t is_handled;

static MQHOBJ open_queue(MQHCONN *hconn) {
    MQOD od = {MQOD_DEFAULT};
    MQHOBJ queue;
    MQLONG cc, rc;
    strcpy(od.ObjectName, "THREADS");
    MQCONN("", hconn, &cc, &rc);
    MQOPEN(*hconn, &od, MQOO_INPUT_SHARED | MQOO_OUTPUT | MQOO_INQUIRE, &queue, &cc, &rc);
    assert(rc == MQRC_NONE);
    return queue;
}

static MQLONG get_backout_count(MQHCONN hconn, MQHOBJ queue) {
    MQMD md = {MQMD_DEFAULT};
    MQGMO gmo = {MQGMO_DEFAULT};
    MQLONG length, cc, rc;
    md.CorrelId[0] = 'x';
    gmo.Options = MQGMO_WAIT | MQGMO_SYNCPOINT;
    gmo.WaitInterval = MQWI_UNLIMITED;
    MQGET(hconn, queue, &md, &gmo, 0, NULL, &length, &cc, &rc);
    assert(rc == MQRC_NONE);
    return md.BackoutCount;
}

static void disconnect(int number) {
    MQLONG cc;
    (void)number;
    MQDISC(&workers_connection, &cc, &handlers_reason);
    sem_post(&is_handled);
}

static void *work(void *unused) {
    MQHOBJ queue = open_queue(&workers_connection);
    get_backout_count(workers_connection, queue);
    pthread_testcancel();
    return unused;
}

int main(void) {
    MQMD md = {MQMD_DEFAULT};
    MQPMO pmo = {MQPMO_DEFAULT};
    MQHCONN hconn;
    MQHOBJ queue = open_queue(&hconn);
    MQLONG selector = MQIA_OPEN_INPUT_COUNT, readers = 0, cc, rc;
    pthread_t worker;
    void *end;

    sem_init(&is_handled, 0, 0);
    signal(SIGUSR1, disconnect);
    pthread_create(&worker, NULL, work, NULL);
    /* Each handle counts, and so does a get that matches. */
    while (readers < 3) {
        MQINQ(hconn, queue, 1, &selector, 1, &readers, 0, NULL, &cc, &rc);
        assert(rc == MQRC_NONE);
    }
    pthread_kill(worker, SIGUSR1);
    sem_wait(&is_handled);
    printf("the handler got %d\n", handlers_reason);

    pthread_cancel(worker);
    md.CorrelId[0] = 'x';
    MQPUT(hconn, queue, &md, &pmo, 0, NULL, &cc, &rc);
    pthread_join(worker, &end);
    printf("%s\n", end == PTHREAD_CANCELED ? "cancelled" : "returned");

    printf("backout count %d\n", get_backout_count(hconn, queue));
    MQDISC(&hconn, &cc, &rc);
    return rc;
}

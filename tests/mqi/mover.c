/* Moves each message of FROM to TO in a unit of work of its own, and connects again whenever it has
   to. It prints a dot for each commit, and runs until it is killed. */

#include <cmqc.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

#define RETRY_MILLIS 10

static MQHCONN hconn;
static MQLONG cc, rc;

static int open_queue(const char *name, MQLONG options, MQHOBJ *queue) {
    MQOD od = {MQOD_DEFAULT};
    strcpy(od.ObjectName, name);
    MQOPEN(hconn, &od, options, queue, &cc, &rc);
    return cc == MQCC_OK;
}

static int move(MQHOBJ from, MQHOBJ to) {
    MQMD md = {MQMD_DEFAULT};
    MQGMO gmo = {MQGMO_DEFAULT};
    MQPMO pmo = {MQPMO_DEFAULT};
    MQLONG length;
    char body[64];
    gmo.Options = MQGMO_SYNCPOINT | MQGMO_WAIT;
    gmo.WaitInterval = MQWI_UNLIMITED;
    pmo.Options = MQPMO_SYNCPOINT;

    MQGET(hconn, from, &md, &gmo, sizeof body, body, &length, &cc, &rc);
    if (cc == MQCC_OK) {
        MQPUT(hconn, to, &md, &pmo, length, body, &cc, &rc);
    }
    if (cc == MQCC_OK) {
        MQCMIT(hconn, &cc, &rc);
    }
    return cc == MQCC_OK;
}

int main(void) {
    MQCHAR48 manager = "";
    MQHOBJ from, to;
    do {
        MQCONN(manager, &hconn, &cc, &rc);
        if (cc == MQCC_OK && open_queue("FROM", MQOO_INPUT_SHARED, &from) &&
            open_queue("TO", MQOO_OUTPUT, &to)) {
            while (move(from, to)) {
                putchar('.');
                fflush(stdout);
            }
        }
        poll(NULL, 0, RETRY_MILLIS);
    } while (rc == MQRC_CONNECTION_BROKEN || rc == MQRC_CALL_INTERRUPTED ||
             rc == MQRC_HOST_NOT_AVAILABLE || rc == MQRC_Q_MGR_NOT_AVAILABLE);
    fprintf(stderr, "%s\n", WaybillLastCause());
    return 1;
}

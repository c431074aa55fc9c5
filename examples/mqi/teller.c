/* Has each order in the queue ORDERS priced by whoever serves QUOTES, and puts the answer in PRICED.
   An order that it cannot read is backed out, until the broker moves it to the dead-letter queue.
   Nothing here is Waybill's own: it is an ordinary MQ program. */

#include <cmqc.h>
#include <cmqstrc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PATIENCE_MILLIS 60000

typedef struct {
    MQMD md;
    MQLONG length;
    char body[1024];
} Message;

static MQHCONN connection;
static MQLONG completion, reason;

/* Without an MQDISC, whatever is not committed is backed out. */
static void check(const char *call) {
    if (completion != MQCC_OK) {
        fprintf(stderr, "%s ended with %d %s\n", call, reason, MQRC_STR(reason));
        exit(EXIT_FAILURE);
    }
}

/* For a model queue, `opened` gets the name of the queue that was made. */
static MQHOBJ open_queue(const char *name, MQLONG options, MQCHAR48 opened) {
    MQOD od = {MQOD_DEFAULT};
    MQHOBJ queue;
    strcpy(od.ObjectName, name);
    MQOPEN(connection, &od, options | MQOO_FAIL_IF_QUIESCING, &queue, &completion, &reason);
    check("MQOPEN");
    if (opened) {
        memcpy(opened, od.ObjectName, MQ_Q_NAME_LENGTH);
    }
    return queue;
}

/* Returns whether there was one. */
static int get(MQHOBJ queue, const void *correlation_id, MQLONG wait_millis, Message *message) {
    MQMD md = {MQMD_DEFAULT};
    MQGMO gmo = {MQGMO_DEFAULT};
    memcpy(md.CorrelId, correlation_id, MQ_CORREL_ID_LENGTH);
    gmo.Options = MQGMO_SYNCPOINT | MQGMO_WAIT | MQGMO_CONVERT;
    gmo.WaitInterval = wait_millis;
    MQGET(connection, queue, &md, &gmo, sizeof message->body, message->body, &message->length,
          &completion, &reason);
    if (reason == MQRC_NO_MSG_AVAILABLE) {
        return 0;
    }
    check("MQGET");
    message->md = md;
    return 1;
}

static void put(MQHOBJ queue, MQMD *md, Message *message) {
    MQPMO pmo = {MQPMO_DEFAULT};
    pmo.Options = MQPMO_SYNCPOINT | MQPMO_NEW_MSG_ID;
    md->Persistence = MQPER_PERSISTENT;
    memcpy(md->Format, MQFMT_STRING, MQ_FORMAT_LENGTH);
    MQPUT(connection, queue, md, &pmo, message->length, message->body, &completion, &reason);
    check("MQPUT");
}

static void commit(void) {
    MQCMIT(connection, &completion, &reason);
    check("MQCMIT");
}

int main(void) {
    MQCHAR48 manager = "", reply_queue;
    MQHOBJ orders, quotes, priced, replies;
    Message order, reply;

    MQCONN(manager, &connection, &completion, &reason);
    check("MQCONN");
    orders = open_queue("ORDERS", MQOO_INPUT_SHARED, NULL);
    quotes = open_queue("QUOTES", MQOO_OUTPUT, NULL);
    priced = open_queue("PRICED", MQOO_OUTPUT, NULL);
    replies = open_queue("SYSTEM.DEFAULT.MODEL.QUEUE", MQOO_INPUT_EXCLUSIVE, reply_queue);

    while (get(orders, MQCI_NONE, 0, &order)) {
        MQMD request = {MQMD_DEFAULT}, result = {MQMD_DEFAULT};

        if (memcmp(order.md.Format, MQFMT_STRING, MQ_FORMAT_LENGTH) != 0) {
            printf("unreadable, backout count %d\n", order.md.BackoutCount);
            MQBACK(connection, &completion, &reason);
            check("MQBACK");
            continue;
        }

        /* The order leaves and its request arrives in one step. Only then can it be answered. */
        request.MsgType = MQMT_REQUEST;
        memcpy(request.ReplyToQ, reply_queue, MQ_Q_NAME_LENGTH);
        put(quotes, &request, &order);
        commit();

        if (!get(replies, request.MsgId, PATIENCE_MILLIS, &reply)) {
            check("MQGET");
        }
        put(priced, &result, &reply);
        commit();
        printf("%.*s\n", reply.length, reply.body);
    }

    MQDISC(&connection, &completion, &reason);
    check("MQDISC");
    return EXIT_SUCCESS;
}

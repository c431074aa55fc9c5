/* Passes each version of each structure in a block of exactly its size, for valgrind to watch,
   and then every pointer that must not be null. It needs the queue BOUNDARY. */

#include <cmqxc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) ((MQLONG)(sizeof(array) / sizeof(*array)))
#define EXPECT(wanted, call) (call, expect(wanted, #call))

static MQHCONN hconn;
static MQLONG cc, rc;
static void *blocks[256];
static int block_count;

static void expect(MQLONG wanted, const char *call) {
    if (rc != wanted || (cc == MQCC_OK) != (wanted == MQRC_NONE)) {
        fprintf(stderr, "%s gave %d and %d: %s\n", call, cc, rc, WaybillLastCause());
        exit(EXIT_FAILURE);
    }
}

static void *cut(const void *structure, size_t size) {
    return memcpy(blocks[block_count++] = malloc(size), structure, size);
}

static void connect_with_each_version(void) {
    static const size_t cno_sizes[] = {12, 24, 152, 168, 200, 224, 256, 272};
    static const size_t cd_sizes[] = {984,  1312, 1480, 1568, 1584, 1688,
                                      1792, 1888, 1912, 1920, 1984, 1992, 2000};
    static const size_t sco_sizes[] = {536, 544, 560, 568, 632, 648, 672};
    static const size_t csp_sizes[] = {56, 80, 104};
    for (MQLONG i = 0; i < COUNT(cd_sizes); i++) {
        MQCNO cno = {MQCNO_DEFAULT};
        MQCD cd = {MQCD_CLIENT_CONN_DEFAULT};
        MQSCO sco = {MQSCO_DEFAULT};
        MQCSP csp = {MQCSP_DEFAULT};
        cd.Version = 1 + i;
        strcpy(cd.ShortConnectionName, "localhost");
        strcpy(cd.ConnectionName, "localhost");
        sco.Version = 1 + i % COUNT(sco_sizes);
        csp.Version = 1 + i % COUNT(csp_sizes);
        cno.ClientConnPtr = cut(&cd, cd_sizes[i]);
        cno.SSLConfigPtr = cut(&sco, sco_sizes[sco.Version - 1]);
        cno.SecurityParmsPtr = cut(&csp, csp_sizes[csp.Version - 1]);
        /* Those that point to the others come round again. */
        cno.Version = i < COUNT(cno_sizes) ? 1 + i : 5;
        EXPECT(0, MQCONNX(cut("", 1), cut(&cno, cno_sizes[cno.Version - 1]), &hconn, &cc, &rc));
        EXPECT(0, MQDISC(&hconn, &cc, &rc));
    }
}

static void point_by_an_offset(void) {
    struct {
        MQCNO cno;
        MQCD cd;
    } both = {{MQCNO_DEFAULT}, {MQCD_CLIENT_CONN_DEFAULT}};
    both.cno.Version = MQCNO_VERSION_2;
    both.cno.ClientConnOffset = sizeof both.cno;
    strcpy(both.cd.ConnectionName, "localhost");
    strcpy(both.cd.SecurityExit, "refused");
    EXPECT(MQRC_CD_ERROR, MQCONNX(NULL, &both.cno, &hconn, &cc, &rc));
}

static void put_and_get_with_each_version(void) {
    static const size_t od_sizes[] = {168, 208, 344, 424}, md_sizes[] = {324, 364};
    static const size_t pmo_sizes[] = {128, 160, 184}, gmo_sizes[] = {72, 80, 100, 112};
    for (MQLONG i = 0; i < COUNT(od_sizes); i++) {
        MQOD od = {MQOD_DEFAULT};
        MQMD md = {MQMD_DEFAULT};
        MQPMO pmo = {MQPMO_DEFAULT};
        MQGMO gmo = {MQGMO_DEFAULT};
        MQHOBJ queue;
        MQLONG length;
        char *body = cut("...", 3);
        od.Version = gmo.Version = 1 + i;
        md.Version = 1 + i % COUNT(md_sizes);
        pmo.Version = 1 + i % COUNT(pmo_sizes);
        strcpy(od.ObjectName, "BOUNDARY");
        gmo.Options = MQGMO_ACCEPT_TRUNCATED_MSG;

        EXPECT(0, MQOPEN(hconn, cut(&od, od_sizes[i]), MQOO_INPUT_SHARED, &queue, &cc, &rc));
        EXPECT(0, MQPUT1(hconn, cut(&od, od_sizes[i]), cut(&md, md_sizes[md.Version - 1]),
                         cut(&pmo, pmo_sizes[pmo.Version - 1]), 5, cut("hello", 5), &cc, &rc));
        EXPECT(MQRC_TRUNCATED_MSG_ACCEPTED,
               MQGET(hconn, queue, cut(&md, md_sizes[md.Version - 1]), cut(&gmo, gmo_sizes[i]), 3,
                     body, &length, &cc, &rc));
        printf("%.3s of %d\n", body, length);
        EXPECT(0, MQCLOSE(hconn, &queue, MQCO_NONE, &cc, &rc));
    }
}

static void pass_what_is_wrong(void) {
    MQOD od = {MQOD_DEFAULT};
    MQMD md = {MQMD_DEFAULT};
    MQPMO pmo = {MQPMO_DEFAULT};
    MQGMO gmo = {MQGMO_DEFAULT};
    MQSD sd = {MQSD_DEFAULT};
    MQHOBJ q, other;
    MQLONG length, name = MQCA_Q_NAME;
    char body[1];
    strcpy(od.ObjectName, "BOUNDARY");
    EXPECT(0, MQOPEN(hconn, &od, MQOO_INPUT_SHARED | MQOO_OUTPUT | MQOO_INQUIRE, &q, &cc, &rc));

    EXPECT(MQRC_HCONN_ERROR, MQCONN(NULL, NULL, &cc, &rc));
    EXPECT(MQRC_CNO_ERROR, MQCONNX(NULL, NULL, &other, &cc, &rc));
    EXPECT(MQRC_HCONN_ERROR, MQDISC(NULL, &cc, &rc));
    EXPECT(MQRC_HCONN_ERROR, MQCMIT(hconn + 1, &cc, &rc));
    EXPECT(MQRC_OD_ERROR, MQOPEN(hconn, NULL, MQOO_OUTPUT, &other, &cc, &rc));
    EXPECT(MQRC_OD_ERROR, MQOPEN(hconn, cut("MD  ", 4), MQOO_OUTPUT, &other, &cc, &rc));
    EXPECT(MQRC_HOBJ_ERROR, MQOPEN(hconn, &od, MQOO_OUTPUT, NULL, &cc, &rc));
    EXPECT(MQRC_HOBJ_ERROR, MQCLOSE(hconn, NULL, MQCO_NONE, &cc, &rc));
    EXPECT(MQRC_HOBJ_ERROR, MQPUT(hconn, q + 1, &md, &pmo, 0, NULL, &cc, &rc));
    EXPECT(MQRC_MD_ERROR, MQPUT(hconn, q, NULL, &pmo, 0, NULL, &cc, &rc));
    EXPECT(MQRC_PMO_ERROR, MQPUT(hconn, q, &md, &gmo, 0, NULL, &cc, &rc));
    EXPECT(MQRC_BUFFER_ERROR, MQPUT(hconn, q, &md, &pmo, 1, NULL, &cc, &rc));
    EXPECT(MQRC_BUFFER_LENGTH_ERROR, MQPUT(hconn, q, &md, &pmo, -1, body, &cc, &rc));
    EXPECT(MQRC_GMO_ERROR, MQGET(hconn, q, &md, NULL, 1, body, &length, &cc, &rc));
    EXPECT(MQRC_BUFFER_ERROR, MQGET(hconn, q, &md, &gmo, 1, NULL, &length, &cc, &rc));
    EXPECT(MQRC_DATA_LENGTH_ERROR, MQGET(hconn, q, &md, &gmo, 1, body, NULL, &cc, &rc));
    EXPECT(MQRC_SELECTOR_ERROR, MQINQ(hconn, q, 1, NULL, 0, NULL, 0, NULL, &cc, &rc));
    EXPECT(MQRC_SELECTOR_COUNT_ERROR, MQINQ(hconn, q, -1, &name, 0, NULL, 0, NULL, &cc, &rc));
    EXPECT(MQRC_CHAR_ATTRS_ERROR, MQINQ(hconn, q, 1, &name, 0, NULL, 48, NULL, &cc, &rc));
    EXPECT(MQRC_CHAR_ATTRS_TOO_SHORT, MQINQ(hconn, q, 1, &name, 0, NULL, 2, cut("..", 2), &cc, &rc));
    EXPECT(MQRC_SD_ERROR, MQSUB(hconn, NULL, &other, &other, &cc, &rc));
    sd.ObjectString.VSLength = 5;
    EXPECT(MQRC_OBJECT_STRING_ERROR, MQSUB(hconn, &sd, &other, &other, &cc, &rc));
    for (md.Version = -1; md.Version <= 3; md.Version += md.Version == 0 ? 3 : 1) {
        EXPECT(MQRC_MD_ERROR, MQPUT(hconn, q, &md, &pmo, 0, NULL, &cc, &rc));
    }

    /* With nowhere to report to, it puts nothing. */
    md.Version = MQMD_VERSION_1;
    MQPUT(hconn, q, &md, &pmo, 0, NULL, NULL, NULL);
    EXPECT(MQRC_NO_MSG_AVAILABLE, MQGET(hconn, q, &md, &gmo, 0, NULL, &length, &cc, &rc));

    EXPECT(MQRC_ENVIRONMENT_ERROR, MQBEGIN(hconn, NULL, &cc, &rc));
    EXPECT(2298, MQBUFMH(hconn, 0, NULL, NULL, 0, NULL, NULL, &cc, &rc));
    EXPECT(2298, MQMHBUF(hconn, 0, NULL, NULL, NULL, 0, NULL, NULL, &cc, &rc));
    EXPECT(2298, MQCB(hconn, 0, NULL, q, NULL, NULL, &cc, &rc));
    EXPECT(2298, MQCTL(hconn, 0, NULL, &cc, &rc));
    EXPECT(2298, MQSET(hconn, q, 0, NULL, 0, NULL, 0, NULL, &cc, &rc));
    EXPECT(2298, MQSTAT(hconn, 0, NULL, &cc, &rc));
    EXPECT(2298, MQSUBRQ(hconn, q, 0, NULL, &cc, &rc));
    EXPECT(2298, MQXCNVC(hconn, 0, 0, 0, NULL, 0, 0, NULL, NULL, &cc, &rc));
}

int main(void) {
    /* A name that fills its field has no zero. */
    char name[MQ_Q_MGR_NAME_LENGTH];
    memset(name, 'Q', sizeof name);

    connect_with_each_version();
    point_by_an_offset();
    EXPECT(0, MQCONN(cut(name, sizeof name), &hconn, &cc, &rc));
    put_and_get_with_each_version();
    pass_what_is_wrong();
    EXPECT(0, MQDISC(&hconn, &cc, &rc));
    EXPECT(MQRC_HCONN_ERROR, MQDISC(&hconn, &cc, &rc));
    while (block_count > 0) {
        free(blocks[--block_count]);
    }
    return EXIT_SUCCESS;
}

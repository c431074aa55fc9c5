/* Waybill's MQI library: the calls. docs/mqi.md says what each of them does. */

#ifndef WAYBILL_CMQC_H
#define WAYBILL_CMQC_H

#include "waybill_mqi_constants.h"
#include "waybill_mqi_structures.h"

#define MQENTRY
#define MQPOINTER *

#ifdef __cplusplus
extern "C" {
#endif

void MQCONN(PMQCHAR name, PMQHCONN hconn, PMQLONG completion, PMQLONG reason);
void MQCONNX(PMQCHAR name, PMQCNO cno, PMQHCONN hconn, PMQLONG completion, PMQLONG reason);
void MQDISC(PMQHCONN hconn, PMQLONG completion, PMQLONG reason);

void MQOPEN(MQHCONN hconn, PMQVOID od, MQLONG options, PMQHOBJ hobj, PMQLONG completion,
            PMQLONG reason);
void MQSUB(MQHCONN hconn, PMQVOID sd, PMQHOBJ hobj, PMQHOBJ hsub, PMQLONG completion,
           PMQLONG reason);
void MQCLOSE(MQHCONN hconn, PMQHOBJ hobj, MQLONG options, PMQLONG completion, PMQLONG reason);
void MQINQ(MQHCONN hconn, MQHOBJ hobj, MQLONG selector_count, PMQLONG selectors,
           MQLONG integer_count, PMQLONG integers, MQLONG text_length, PMQCHAR text,
           PMQLONG completion, PMQLONG reason);

void MQPUT(MQHCONN hconn, MQHOBJ hobj, PMQVOID md, PMQVOID pmo, MQLONG length, PMQVOID body,
           PMQLONG completion, PMQLONG reason);
void MQPUT1(MQHCONN hconn, PMQVOID od, PMQVOID md, PMQVOID pmo, MQLONG length, PMQVOID body,
            PMQLONG completion, PMQLONG reason);
void MQGET(MQHCONN hconn, MQHOBJ hobj, PMQVOID md, PMQVOID gmo, MQLONG room, PMQVOID buffer,
           PMQLONG length, PMQLONG completion, PMQLONG reason);

void MQCMIT(MQHCONN hconn, PMQLONG completion, PMQLONG reason);
void MQBACK(MQHCONN hconn, PMQLONG completion, PMQLONG reason);

void MQCRTMH(MQHCONN hconn, PMQVOID cmho, PMQHMSG hmsg, PMQLONG completion, PMQLONG reason);
void MQDLTMH(MQHCONN hconn, PMQHMSG hmsg, PMQVOID dmho, PMQLONG completion, PMQLONG reason);
void MQSETMP(MQHCONN hconn, MQHMSG hmsg, PMQVOID smpo, PMQVOID name, PMQVOID pd, MQLONG type,
             MQLONG length, PMQVOID value, PMQLONG completion, PMQLONG reason);
void MQINQMP(MQHCONN hconn, MQHMSG hmsg, PMQVOID impo, PMQVOID name, PMQVOID pd, PMQLONG type,
             MQLONG room, PMQVOID value, PMQLONG length, PMQLONG completion, PMQLONG reason);
void MQDLTMP(MQHCONN hconn, MQHMSG hmsg, PMQVOID dmpo, PMQVOID name, PMQLONG completion,
             PMQLONG reason);

/* Not a part of the MQI: why this thread's last call gave its reason code, or "" if it gave none.
   The text lasts until the thread's next call. */
const char *WaybillLastCause(void);

/* These are here so that programs link. MQBEGIN fails with MQRC_ENVIRONMENT_ERROR, and the others
   with MQRC_FUNCTION_NOT_SUPPORTED. */
void MQBEGIN(MQHCONN hconn, PMQVOID bo, PMQLONG completion, PMQLONG reason);
void MQBUFMH(MQHCONN hconn, MQHMSG hmsg, PMQVOID bmho, PMQVOID md, MQLONG room, PMQVOID buffer,
             PMQLONG length, PMQLONG completion, PMQLONG reason);
void MQMHBUF(MQHCONN hconn, MQHMSG hmsg, PMQVOID mhbo, PMQVOID name, PMQVOID md, MQLONG room,
             PMQVOID buffer, PMQLONG length, PMQLONG completion, PMQLONG reason);
void MQCB(MQHCONN hconn, MQLONG operation, PMQVOID cbd, MQHOBJ hobj, PMQVOID md, PMQVOID gmo,
          PMQLONG completion, PMQLONG reason);
void MQCTL(MQHCONN hconn, MQLONG operation, PMQVOID ctlo, PMQLONG completion, PMQLONG reason);
void MQSET(MQHCONN hconn, MQHOBJ hobj, MQLONG selector_count, PMQLONG selectors,
           MQLONG integer_count, PMQLONG integers, MQLONG text_length, PMQCHAR text,
           PMQLONG completion, PMQLONG reason);
void MQSTAT(MQHCONN hconn, MQLONG type, PMQVOID sts, PMQLONG completion, PMQLONG reason);
void MQSUBRQ(MQHCONN hconn, MQHOBJ hsub, MQLONG action, PMQVOID sro, PMQLONG completion,
             PMQLONG reason);
void MQXCNVC(MQHCONN hconn, MQLONG options, MQLONG source_ccsid, MQLONG source_length,
             PMQCHAR source, MQLONG target_ccsid, MQLONG room, PMQCHAR target, PMQLONG length,
             PMQLONG completion, PMQLONG reason);

#ifdef __cplusplus
}
#endif

#endif

/* The types and structures of the MQI. Include cmqc.h, not this. */

#ifndef WAYBILL_MQI_STRUCTURES_H
#define WAYBILL_MQI_STRUCTURES_H

#include <stddef.h>
#include <stdint.h>

typedef char MQCHAR, *PMQCHAR, **PPMQCHAR;
typedef unsigned char MQBYTE, *PMQBYTE;
typedef int8_t MQINT8, *PMQINT8;
typedef int16_t MQINT16, *PMQINT16;
typedef int32_t MQLONG, *PMQLONG, MQINT32, *PMQINT32;
typedef uint32_t MQULONG, *PMQULONG, MQUINT32;
typedef int64_t MQINT64, *PMQINT64;
typedef uint64_t MQUINT64;
typedef float MQFLOAT32, *PMQFLOAT32;
typedef double MQFLOAT64, *PMQFLOAT64;
typedef void *MQPTR, *PMQVOID, **PPMQVOID;
typedef MQLONG MQBOOL, *PMQBOOL, MQHCONN, *PMQHCONN, MQHOBJ, *PMQHOBJ;
typedef MQINT64 MQHMSG, *PMQHMSG;

typedef MQCHAR MQCHAR4[4];
typedef MQCHAR MQCHAR8[8];
typedef MQCHAR MQCHAR12[12];
typedef MQCHAR MQCHAR16[16];
typedef MQCHAR MQCHAR20[20];
typedef MQCHAR MQCHAR28[28];
typedef MQCHAR MQCHAR32[32];
typedef MQCHAR MQCHAR48[48];
typedef MQCHAR MQCHAR64[64];
typedef MQCHAR MQCHAR128[128];
typedef MQCHAR MQCHAR256[256];
typedef MQCHAR MQCHAR264[264];
typedef MQBYTE MQBYTE4[4];
typedef MQBYTE MQBYTE8[8];
typedef MQBYTE MQBYTE16[16];
typedef MQBYTE MQBYTE24[24];
typedef MQBYTE MQBYTE32[32];
typedef MQBYTE MQBYTE40[40];
typedef MQBYTE MQBYTE48[48];
typedef MQBYTE MQBYTE128[128];

/* The size that a structure with pointers had before it gained this field. */
#define WAYBILL_PADDED(type, field) ((MQLONG)((offsetof(type, field) + 7) / 8 * 8))

/* A string of any length: at a pointer, or at an offset from the structure that holds it. */
typedef struct tagMQCHARV {
    MQPTR VSPtr;
    MQLONG VSOffset;
    MQLONG VSBufSize;
    MQLONG VSLength;
    MQLONG VSCCSID;
} MQCHARV, *PMQCHARV;

#define MQCHARV_DEFAULT NULL, 0, 0, 0, MQCCSI_APPL

/* The message descriptor. */
typedef struct tagMQMD {
    MQCHAR StrucId[4];
    MQLONG Version;
    MQLONG Report;
    MQLONG MsgType;
    MQLONG Expiry;
    MQLONG Feedback;
    MQLONG Encoding;
    MQLONG CodedCharSetId;
    MQCHAR Format[8];
    MQLONG Priority;
    MQLONG Persistence;
    MQBYTE MsgId[24];
    MQBYTE CorrelId[24];
    MQLONG BackoutCount;
    MQCHAR ReplyToQ[48];
    MQCHAR ReplyToQMgr[48];
    MQCHAR UserIdentifier[12];
    MQBYTE AccountingToken[32];
    MQCHAR ApplIdentityData[32];
    MQLONG PutApplType;
    MQCHAR PutApplName[28];
    MQCHAR PutDate[8];
    MQCHAR PutTime[8];
    MQCHAR ApplOriginData[4];
    /* From version 2 */
    MQBYTE GroupId[24];
    MQLONG MsgSeqNumber;
    MQLONG Offset;
    MQLONG MsgFlags;
    MQLONG OriginalLength;
} MQMD, *PMQMD;

#define MQMD_STRUC_ID "MD  "
#define MQMD_STRUC_ID_ARRAY 'M', 'D', ' ', ' '
#define MQMD_VERSION_1 1
#define MQMD_VERSION_2 2
#define MQMD_CURRENT_VERSION 2
#define MQMD_LENGTH_1 ((MQLONG)offsetof(MQMD, GroupId))
#define MQMD_LENGTH_2 ((MQLONG)sizeof(MQMD))
#define MQMD_CURRENT_LENGTH MQMD_LENGTH_2
#define MQMD_DEFAULT \
    {MQMD_STRUC_ID_ARRAY}, MQMD_VERSION_1, 0, MQMT_DATAGRAM, MQEI_UNLIMITED, 0, MQENC_NATIVE, 0, \
    {MQFMT_NONE_ARRAY}, MQPRI_PRIORITY_AS_Q_DEF, MQPER_PERSISTENCE_AS_Q_DEF, {0}, {0}, 0, {0}, \
    {0}, {0}, {0}, {0}, 0, {0}, {0}, {0}, {0}, {0}, 1, 0, 0, MQOL_UNDEFINED

/* What to open. */
typedef struct tagMQOD {
    MQCHAR StrucId[4];
    MQLONG Version;
    MQLONG ObjectType;
    MQCHAR ObjectName[48];
    MQCHAR ObjectQMgrName[48];
    MQCHAR DynamicQName[48];
    MQCHAR AlternateUserId[12];
    /* From version 2 */
    MQLONG RecsPresent;
    MQLONG KnownDestCount;
    MQLONG UnknownDestCount;
    MQLONG InvalidDestCount;
    MQLONG ObjectRecOffset;
    MQLONG ResponseRecOffset;
    MQPTR ObjectRecPtr;
    MQPTR ResponseRecPtr;
    /* From version 3 */
    MQBYTE AlternateSecurityId[40];
    MQCHAR ResolvedQName[48];
    MQCHAR ResolvedQMgrName[48];
    /* From version 4 */
    MQCHARV ObjectString;
    MQCHARV SelectionString;
    MQCHARV ResObjectString;
    MQLONG ResolvedType;
} MQOD, *PMQOD;

#define MQOD_STRUC_ID "OD  "
#define MQOD_STRUC_ID_ARRAY 'O', 'D', ' ', ' '
#define MQOD_VERSION_1 1
#define MQOD_VERSION_2 2
#define MQOD_VERSION_3 3
#define MQOD_VERSION_4 4
#define MQOD_CURRENT_VERSION 4
#define MQOD_LENGTH_1 ((MQLONG)offsetof(MQOD, RecsPresent))
#define MQOD_LENGTH_2 ((MQLONG)offsetof(MQOD, AlternateSecurityId))
#define MQOD_LENGTH_3 ((MQLONG)offsetof(MQOD, ObjectString))
#define MQOD_LENGTH_4 ((MQLONG)sizeof(MQOD))
#define MQOD_CURRENT_LENGTH MQOD_LENGTH_4
#define MQOD_DEFAULT \
    {MQOD_STRUC_ID_ARRAY}, MQOD_VERSION_1, MQOT_Q, {0}, {0}, {"AMQ.*"}, {0}, 0, 0, 0, 0, 0, 0, \
    NULL, NULL, {0}, {0}, {0}, {MQCHARV_DEFAULT}, {MQCHARV_DEFAULT}, {MQCHARV_DEFAULT}, 0

/* How to put. */
typedef struct tagMQPMO {
    MQCHAR StrucId[4];
    MQLONG Version;
    MQLONG Options;
    MQLONG Timeout;
    MQLONG Context;
    MQLONG KnownDestCount;
    MQLONG UnknownDestCount;
    MQLONG InvalidDestCount;
    MQCHAR ResolvedQName[48];
    MQCHAR ResolvedQMgrName[48];
    /* From version 2 */
    MQLONG RecsPresent;
    MQLONG PutMsgRecFields;
    MQLONG PutMsgRecOffset;
    MQLONG ResponseRecOffset;
    MQPTR PutMsgRecPtr;
    MQPTR ResponseRecPtr;
    /* From version 3 */
    MQHMSG OriginalMsgHandle;
    MQHMSG NewMsgHandle;
    MQLONG Action;
    MQLONG PubLevel;
} MQPMO, *PMQPMO;

#define MQPMO_STRUC_ID "PMO "
#define MQPMO_STRUC_ID_ARRAY 'P', 'M', 'O', ' '
#define MQPMO_VERSION_1 1
#define MQPMO_VERSION_2 2
#define MQPMO_VERSION_3 3
#define MQPMO_CURRENT_VERSION 3
#define MQPMO_DEFAULT \
    {MQPMO_STRUC_ID_ARRAY}, MQPMO_VERSION_1, 0, -1, 0, 0, 0, 0, {0}, {0}, 0, 0, 0, 0, NULL, \
    NULL, 0, 0, 0, 9

/* How to get. */
typedef struct tagMQGMO {
    MQCHAR StrucId[4];
    MQLONG Version;
    MQLONG Options;
    MQLONG WaitInterval;
    MQLONG Signal1;
    MQLONG Signal2;
    MQCHAR ResolvedQName[48];
    /* From version 2 */
    MQLONG MatchOptions;
    MQCHAR GroupStatus;
    MQCHAR SegmentStatus;
    MQCHAR Segmentation;
    MQCHAR Reserved1;
    /* From version 3 */
    MQBYTE MsgToken[16];
    MQLONG ReturnedLength;
    /* From version 4 */
    MQLONG Reserved2;
    MQHMSG MsgHandle;
} MQGMO, *PMQGMO;

#define MQGMO_STRUC_ID "GMO "
#define MQGMO_STRUC_ID_ARRAY 'G', 'M', 'O', ' '
#define MQGMO_VERSION_1 1
#define MQGMO_VERSION_2 2
#define MQGMO_VERSION_3 3
#define MQGMO_VERSION_4 4
#define MQGMO_CURRENT_VERSION 4
#define MQGMO_DEFAULT \
    {MQGMO_STRUC_ID_ARRAY}, MQGMO_VERSION_1, 0, 0, 0, 0, {0}, (MQMO_MATCH_MSG_ID | \
    MQMO_MATCH_CORREL_ID), MQGS_NOT_IN_GROUP, MQSS_NOT_A_SEGMENT, MQSEG_INHIBITED, ' ', {0}, \
    MQRL_UNDEFINED, 0, 0

/* What to subscribe to. */
typedef struct tagMQSD {
    MQCHAR StrucId[4];
    MQLONG Version;
    MQLONG Options;
    MQCHAR ObjectName[48];
    MQCHAR AlternateUserId[12];
    MQBYTE AlternateSecurityId[40];
    MQLONG SubExpiry;
    MQCHARV ObjectString;
    MQCHARV SubName;
    MQCHARV SubUserData;
    MQBYTE SubCorrelId[24];
    MQLONG PubPriority;
    MQBYTE PubAccountingToken[32];
    MQCHAR PubApplIdentityData[32];
    MQCHARV SelectionString;
    MQLONG SubLevel;
    MQCHARV ResObjectString;
} MQSD, *PMQSD;

#define MQSD_STRUC_ID "SD  "
#define MQSD_STRUC_ID_ARRAY 'S', 'D', ' ', ' '
#define MQSD_VERSION_1 1
#define MQSD_CURRENT_VERSION 1
#define MQSD_DEFAULT \
    {MQSD_STRUC_ID_ARRAY}, MQSD_VERSION_1, 0, {0}, {0}, {0}, MQEI_UNLIMITED, {MQCHARV_DEFAULT}, \
    {MQCHARV_DEFAULT}, {MQCHARV_DEFAULT}, {0}, MQPRI_PRIORITY_AS_PUBLISHED, {0}, {0}, \
    {MQCHARV_DEFAULT}, 1, {MQCHARV_DEFAULT}

/* A login. */
typedef struct tagMQCSP {
    MQCHAR StrucId[4];
    MQLONG Version;
    MQLONG AuthenticationType;
    MQBYTE Reserved1[4];
    MQPTR CSPUserIdPtr;
    MQLONG CSPUserIdOffset;
    MQLONG CSPUserIdLength;
    MQBYTE Reserved2[8];
    MQPTR CSPPasswordPtr;
    MQLONG CSPPasswordOffset;
    MQLONG CSPPasswordLength;
    /* From version 2 */
    MQBYTE Reserved3[8];
    MQPTR InitialKeyPtr;
    MQLONG InitialKeyOffset;
    MQLONG InitialKeyLength;
    /* From version 3 */
    MQBYTE Reserved4[8];
    MQPTR TokenPtr;
    MQLONG TokenOffset;
    MQLONG TokenLength;
} MQCSP, *PMQCSP;

#define MQCSP_STRUC_ID "CSP "
#define MQCSP_STRUC_ID_ARRAY 'C', 'S', 'P', ' '
#define MQCSP_VERSION_1 1
#define MQCSP_VERSION_2 2
#define MQCSP_VERSION_3 3
#define MQCSP_CURRENT_VERSION 3
#define MQCSP_DEFAULT \
    {MQCSP_STRUC_ID_ARRAY}, MQCSP_VERSION_1, 0, {0}, NULL, 0, 0, {0}, NULL, 0, 0, {0}, NULL, 0, \
    0, {0}, NULL, 0, 0

/* Options for TLS. */
typedef struct tagMQSCO {
    MQCHAR StrucId[4];
    MQLONG Version;
    MQCHAR KeyRepository[256];
    MQCHAR CryptoHardware[256];
    MQLONG AuthInfoRecCount;
    MQLONG AuthInfoRecOffset;
    MQPTR AuthInfoRecPtr;
    /* From version 2 */
    MQLONG KeyResetCount;
    MQLONG FipsRequired;
    /* From version 3 */
    MQLONG EncryptionPolicySuiteB[4];
    /* From version 4 */
    MQLONG CertificateValPolicy;
    /* From version 5 */
    MQCHAR CertificateLabel[64];
    /* From version 6 */
    MQPTR KeyRepoPasswordPtr;
    MQLONG KeyRepoPasswordOffset;
    MQLONG KeyRepoPasswordLength;
    /* From version 7 */
    MQLONG HTTPSCertValidation;
    MQLONG HTTPSCertRevocation;
    MQPTR HTTPSKeyStorePtr;
    MQLONG HTTPSKeyStoreOffset;
    MQLONG HTTPSKeyStoreLength;
} MQSCO, *PMQSCO;

#define MQSCO_STRUC_ID "SCO "
#define MQSCO_STRUC_ID_ARRAY 'S', 'C', 'O', ' '
#define MQSCO_VERSION_1 1
#define MQSCO_VERSION_2 2
#define MQSCO_VERSION_3 3
#define MQSCO_VERSION_4 4
#define MQSCO_VERSION_5 5
#define MQSCO_VERSION_6 6
#define MQSCO_VERSION_7 7
#define MQSCO_CURRENT_VERSION 7
#define MQSCO_DEFAULT \
    {MQSCO_STRUC_ID_ARRAY}, MQSCO_VERSION_1, {0}, {0}, 0, 0, NULL, 0, 0, {MQ_SUITE_B_NONE, 0, 0, \
    0}, 0, {0}, NULL, 0, 0, 0, 0, NULL, 0, 0

/* How to connect. */
typedef struct tagMQCNO {
    MQCHAR StrucId[4];
    MQLONG Version;
    MQLONG Options;
    /* From version 2 */
    MQLONG ClientConnOffset;
    MQPTR ClientConnPtr;
    /* From version 3 */
    MQBYTE ConnTag[128];
    /* From version 4 */
    PMQSCO SSLConfigPtr;
    MQLONG SSLConfigOffset;
    /* From version 5 */
    MQBYTE ConnectionId[24];
    MQLONG SecurityParmsOffset;
    PMQCSP SecurityParmsPtr;
    /* From version 6 */
    PMQCHAR CCDTUrlPtr;
    MQLONG CCDTUrlOffset;
    MQLONG CCDTUrlLength;
    MQBYTE Reserved[8];
    /* From version 7 */
    MQCHAR ApplName[28];
    MQBYTE Reserved2[4];
    /* From version 8 */
    MQPTR BalanceParmsPtr;
    MQLONG BalanceParmsOffset;
    MQBYTE Reserved3[4];
} MQCNO, *PMQCNO;

#define MQCNO_STRUC_ID "CNO "
#define MQCNO_STRUC_ID_ARRAY 'C', 'N', 'O', ' '
#define MQCNO_VERSION_1 1
#define MQCNO_VERSION_2 2
#define MQCNO_VERSION_3 3
#define MQCNO_VERSION_4 4
#define MQCNO_VERSION_5 5
#define MQCNO_VERSION_6 6
#define MQCNO_VERSION_7 7
#define MQCNO_VERSION_8 8
#define MQCNO_CURRENT_VERSION 8
#define MQCNO_DEFAULT \
    {MQCNO_STRUC_ID_ARRAY}, MQCNO_VERSION_1, 0, 0, NULL, {0}, NULL, 0, {0}, 0, NULL, NULL, 0, 0, \
    {0}, {0}, {0}, NULL, 0, {0}

/* How to create a message handle. */
typedef struct tagMQCMHO {
    MQCHAR StrucId[4];
    MQLONG Version;
    MQLONG Options;
} MQCMHO, *PMQCMHO;

#define MQCMHO_STRUC_ID "CMHO"
#define MQCMHO_STRUC_ID_ARRAY 'C', 'M', 'H', 'O'
#define MQCMHO_VERSION_1 1
#define MQCMHO_CURRENT_VERSION 1
#define MQCMHO_DEFAULT {MQCMHO_STRUC_ID_ARRAY}, MQCMHO_VERSION_1, 0

/* How to delete a message handle. */
typedef struct tagMQDMHO {
    MQCHAR StrucId[4];
    MQLONG Version;
    MQLONG Options;
} MQDMHO, *PMQDMHO;

#define MQDMHO_STRUC_ID "DMHO"
#define MQDMHO_STRUC_ID_ARRAY 'D', 'M', 'H', 'O'
#define MQDMHO_VERSION_1 1
#define MQDMHO_CURRENT_VERSION 1
#define MQDMHO_DEFAULT {MQDMHO_STRUC_ID_ARRAY}, MQDMHO_VERSION_1, 0

/* How to set a property. */
typedef struct tagMQSMPO {
    MQCHAR StrucId[4];
    MQLONG Version;
    MQLONG Options;
    MQLONG ValueEncoding;
    MQLONG ValueCCSID;
} MQSMPO, *PMQSMPO;

#define MQSMPO_STRUC_ID "SMPO"
#define MQSMPO_STRUC_ID_ARRAY 'S', 'M', 'P', 'O'
#define MQSMPO_VERSION_1 1
#define MQSMPO_CURRENT_VERSION 1
#define MQSMPO_DEFAULT {MQSMPO_STRUC_ID_ARRAY}, MQSMPO_VERSION_1, 0, MQENC_NATIVE, MQCCSI_APPL

/* How to read a property. */
typedef struct tagMQIMPO {
    MQCHAR StrucId[4];
    MQLONG Version;
    MQLONG Options;
    MQLONG RequestedEncoding;
    MQLONG RequestedCCSID;
    MQLONG ReturnedEncoding;
    MQLONG ReturnedCCSID;
    MQLONG Reserved1;
    MQCHARV ReturnedName;
    MQCHAR TypeString[8];
} MQIMPO, *PMQIMPO;

#define MQIMPO_STRUC_ID "IMPO"
#define MQIMPO_STRUC_ID_ARRAY 'I', 'M', 'P', 'O'
#define MQIMPO_VERSION_1 1
#define MQIMPO_CURRENT_VERSION 1
#define MQIMPO_DEFAULT \
    {MQIMPO_STRUC_ID_ARRAY}, MQIMPO_VERSION_1, 0, MQENC_NATIVE, MQCCSI_APPL, MQENC_NATIVE, 0, 0, \
    {MQCHARV_DEFAULT}, {0}

/* How to delete a property. */
typedef struct tagMQDMPO {
    MQCHAR StrucId[4];
    MQLONG Version;
    MQLONG Options;
} MQDMPO, *PMQDMPO;

#define MQDMPO_STRUC_ID "DMPO"
#define MQDMPO_STRUC_ID_ARRAY 'D', 'M', 'P', 'O'
#define MQDMPO_VERSION_1 1
#define MQDMPO_CURRENT_VERSION 1
#define MQDMPO_DEFAULT {MQDMPO_STRUC_ID_ARRAY}, MQDMPO_VERSION_1, 0

/* The attributes of a property. */
typedef struct tagMQPD {
    MQCHAR StrucId[4];
    MQLONG Version;
    MQLONG Options;
    MQLONG Support;
    MQLONG Context;
    MQLONG CopyOptions;
} MQPD, *PMQPD;

#define MQPD_STRUC_ID "PD  "
#define MQPD_STRUC_ID_ARRAY 'P', 'D', ' ', ' '
#define MQPD_VERSION_1 1
#define MQPD_CURRENT_VERSION 1
#define MQPD_DEFAULT \
    {MQPD_STRUC_ID_ARRAY}, MQPD_VERSION_1, 0, MQPD_SUPPORT_OPTIONAL, 0, MQCOPY_DEFAULT

/* What a program puts before a body that it sends to a dead-letter queue itself. */
typedef struct tagMQDLH {
    MQCHAR StrucId[4];
    MQLONG Version;
    MQLONG Reason;
    MQCHAR DestQName[48];
    MQCHAR DestQMgrName[48];
    MQLONG Encoding;
    MQLONG CodedCharSetId;
    MQCHAR Format[8];
    MQLONG PutApplType;
    MQCHAR PutApplName[28];
    MQCHAR PutDate[8];
    MQCHAR PutTime[8];
} MQDLH, *PMQDLH;

#define MQDLH_STRUC_ID "DLH "
#define MQDLH_STRUC_ID_ARRAY 'D', 'L', 'H', ' '
#define MQDLH_VERSION_1 1
#define MQDLH_CURRENT_VERSION 1
#define MQDLH_LENGTH_1 ((MQLONG)sizeof(MQDLH))
#define MQDLH_CURRENT_LENGTH MQDLH_LENGTH_1
#define MQDLH_DEFAULT \
    {MQDLH_STRUC_ID_ARRAY}, MQDLH_VERSION_1, 0, {0}, {0}, 0, 0, {MQFMT_NONE_ARRAY}, 0, {0}, {0}, \
    {0}

/* The fixed part of a header that a program builds or parses itself. */
typedef struct tagMQRFH2 {
    MQCHAR StrucId[4];
    MQLONG Version;
    MQLONG StrucLength;
    MQLONG Encoding;
    MQLONG CodedCharSetId;
    MQCHAR Format[8];
    MQLONG Flags;
    MQLONG NameValueCCSID;
} MQRFH2, *PMQRFH2;

#define MQRFH_STRUC_ID "RFH "
#define MQRFH_STRUC_ID_ARRAY 'R', 'F', 'H', ' '
#define MQRFH_VERSION_2 2
#define MQRFH_STRUC_LENGTH_FIXED_2 36
#define MQRFH_NONE 0
#define MQRFH2_DEFAULT \
    {MQRFH_STRUC_ID_ARRAY}, MQRFH_VERSION_2, MQRFH_STRUC_LENGTH_FIXED_2, MQENC_NATIVE, \
    MQCCSI_INHERIT, {MQFMT_NONE_ARRAY}, 0, 1208

/* The argument of a program that was written to be started by a trigger monitor. */
typedef struct tagMQTMC2 {
    MQCHAR StrucId[4];
    MQCHAR Version[4];
    MQCHAR QName[48];
    MQCHAR ProcessName[48];
    MQCHAR TriggerData[64];
    MQCHAR ApplType[4];
    MQCHAR ApplId[256];
    MQCHAR EnvData[128];
    MQCHAR UserData[128];
    MQCHAR QMgrName[48];
} MQTMC2, *PMQTMC2;

#define MQTMC_STRUC_ID "TMC "
#define MQTMC_STRUC_ID_ARRAY 'T', 'M', 'C', ' '
#define MQTMC_VERSION_2 "   2"
#define MQTMC_VERSION_2_ARRAY ' ', ' ', ' ', '2'
#define MQTMC2_DEFAULT \
    {MQTMC_STRUC_ID_ARRAY}, {MQTMC_VERSION_2_ARRAY}, {0}, {0}, {0}, {0}, {0}, {0}, {0}, {0}

#endif

/* The channel definition that MQCONNX takes, for Waybill's MQI library. It has no exits. */

#ifndef WAYBILL_CMQXC_H
#define WAYBILL_CMQXC_H

#include "cmqc.h"

/* Channels */
#define MQCHT_CLNTCONN 6
#define MQCHT_SENDER 1

#define MQXPT_LU62 1
#define MQXPT_TCP 2

#define MQRCN_NO 0
#define MQRCN_YES 1
#define MQRCN_Q_MGR 2
#define MQRCN_DISABLED 3

/* A channel. */
typedef struct tagMQCD {
    MQCHAR ChannelName[20];
    MQLONG Version;
    MQLONG ChannelType;
    MQLONG TransportType;
    MQCHAR Desc[64];
    MQCHAR QMgrName[48];
    MQCHAR XmitQName[48];
    MQCHAR ShortConnectionName[20];
    MQCHAR MCAName[20];
    MQCHAR ModeName[8];
    MQCHAR TpName[64];
    MQLONG BatchSize;
    MQLONG DiscInterval;
    MQLONG ShortRetryCount;
    MQLONG ShortRetryInterval;
    MQLONG LongRetryCount;
    MQLONG LongRetryInterval;
    MQCHAR SecurityExit[128];
    MQCHAR MsgExit[128];
    MQCHAR SendExit[128];
    MQCHAR ReceiveExit[128];
    MQLONG SeqNumberWrap;
    MQLONG MaxMsgLength;
    MQLONG PutAuthority;
    MQLONG DataConversion;
    MQCHAR SecurityUserData[32];
    MQCHAR MsgUserData[32];
    MQCHAR SendUserData[32];
    MQCHAR ReceiveUserData[32];
    /* From version 2 */
    MQCHAR UserIdentifier[12];
    MQCHAR Password[12];
    MQCHAR MCAUserIdentifier[12];
    MQLONG MCAType;
    MQCHAR ConnectionName[264];
    MQCHAR RemoteUserIdentifier[12];
    MQCHAR RemotePassword[12];
    /* From version 3 */
    MQCHAR MsgRetryExit[128];
    MQCHAR MsgRetryUserData[32];
    MQLONG MsgRetryCount;
    MQLONG MsgRetryInterval;
    /* From version 4 */
    MQLONG HeartbeatInterval;
    MQLONG BatchInterval;
    MQLONG NonPersistentMsgSpeed;
    MQLONG StrucLength;
    MQLONG ExitNameLength;
    MQLONG ExitDataLength;
    MQLONG MsgExitsDefined;
    MQLONG SendExitsDefined;
    MQLONG ReceiveExitsDefined;
    MQPTR MsgExitPtr;
    MQPTR MsgUserDataPtr;
    MQPTR SendExitPtr;
    MQPTR SendUserDataPtr;
    MQPTR ReceiveExitPtr;
    MQPTR ReceiveUserDataPtr;
    /* From version 5 */
    MQPTR ClusterPtr;
    MQLONG ClustersDefined;
    MQLONG NetworkPriority;
    /* From version 6 */
    MQLONG LongMCAUserIdLength;
    MQLONG LongRemoteUserIdLength;
    MQPTR LongMCAUserIdPtr;
    MQPTR LongRemoteUserIdPtr;
    MQBYTE MCASecurityId[40];
    MQBYTE RemoteSecurityId[40];
    /* From version 7 */
    MQCHAR SSLCipherSpec[32];
    MQPTR SSLPeerNamePtr;
    MQLONG SSLPeerNameLength;
    MQLONG SSLClientAuth;
    MQLONG KeepAliveInterval;
    MQCHAR LocalAddress[48];
    MQLONG BatchHeartbeat;
    /* From version 8 */
    MQLONG HdrCompList[2];
    MQLONG MsgCompList[16];
    MQLONG CLWLChannelRank;
    MQLONG CLWLChannelPriority;
    MQLONG CLWLChannelWeight;
    MQLONG ChannelMonitoring;
    MQLONG ChannelStatistics;
    /* From version 9 */
    MQLONG SharingConversations;
    MQLONG PropertyControl;
    MQLONG MaxInstances;
    MQLONG MaxInstancesPerClient;
    MQLONG ClientChannelWeight;
    MQLONG ConnectionAffinity;
    /* From version 10 */
    MQLONG BatchDataLimit;
    MQLONG UseDLQ;
    MQLONG DefReconnect;
    /* From version 11 */
    MQCHAR CertificateLabel[64];
    /* From version 12 */
    MQLONG SPLProtection;
    /* From version 13 */
    MQLONG QuantumSafeAlgorithm;
    MQLONG QuantumSafeRequired;
} MQCD, *PMQCD;

#define MQCD_VERSION_1 1
#define MQCD_VERSION_2 2
#define MQCD_VERSION_3 3
#define MQCD_VERSION_4 4
#define MQCD_VERSION_5 5
#define MQCD_VERSION_6 6
#define MQCD_VERSION_7 7
#define MQCD_VERSION_8 8
#define MQCD_VERSION_9 9
#define MQCD_VERSION_10 10
#define MQCD_VERSION_11 11
#define MQCD_VERSION_12 12
#define MQCD_VERSION_13 13
#define MQCD_CURRENT_VERSION 13
#define MQCD_LENGTH_1 ((MQLONG)offsetof(MQCD, UserIdentifier))
#define MQCD_LENGTH_2 ((MQLONG)offsetof(MQCD, MsgRetryExit))
#define MQCD_LENGTH_3 ((MQLONG)offsetof(MQCD, HeartbeatInterval))
#define MQCD_LENGTH_4 ((MQLONG)offsetof(MQCD, ClusterPtr))
#define MQCD_LENGTH_5 ((MQLONG)offsetof(MQCD, LongMCAUserIdLength))
#define MQCD_LENGTH_6 ((MQLONG)offsetof(MQCD, SSLCipherSpec))
#define MQCD_LENGTH_7 ((MQLONG)offsetof(MQCD, HdrCompList))
#define MQCD_LENGTH_8 WAYBILL_PADDED(MQCD, SharingConversations)
#define MQCD_LENGTH_9 WAYBILL_PADDED(MQCD, BatchDataLimit)
#define MQCD_LENGTH_10 ((MQLONG)offsetof(MQCD, CertificateLabel))
#define MQCD_LENGTH_11 ((MQLONG)offsetof(MQCD, SPLProtection))
#define MQCD_LENGTH_12 WAYBILL_PADDED(MQCD, QuantumSafeAlgorithm)
#define MQCD_LENGTH_13 ((MQLONG)sizeof(MQCD))
#define MQCD_CURRENT_LENGTH MQCD_LENGTH_13
#define MQCD_CLIENT_CONN_DEFAULT \
    {0}, MQCD_VERSION_6, MQCHT_CLNTCONN, MQXPT_TCP, {0}, {0}, {0}, {0}, {0}, {0}, {0}, 50, 6000, \
    10, 60, 999999999, 1200, {0}, {0}, {0}, {0}, 999999999, 4194304, 1, 0, {0}, {0}, {0}, {0}, \
    {0}, {0}, {0}, 1, {0}, {0}, {0}, {0}, {0}, 10, 1000, 1, 0, 2, MQCD_LENGTH_6, 128, 32, 0, 0, \
    0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, NULL, NULL, {0}, {0}, {0}, NULL, 0, \
    0, -1, {0}, 0, {0, -1}, {0, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1}, 0, \
    0, 50, 0, 0, 10, 0, 999999999, 999999999, 0, 1, 5000, 2, 0, {0}, 0, 0, 0

#define MQCD_DEFAULT MQCD_CLIENT_CONN_DEFAULT

#endif

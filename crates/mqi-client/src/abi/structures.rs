//! The structures, with the fields that each version adds. Names are those of the headers.

#![allow(non_snake_case, clippy::upper_case_acronyms)]

use crate::ffi::Address;

/// A structure whose every bit pattern is a value: integers, addresses and arrays of them.
pub trait Structure: Copy {
    const NAME: &str;
    const ZERO: Self;
    /// For each version from 1 on, its fields with their offsets and sizes.
    const VERSIONS: &[&[(&str, usize, usize)]];

    /// Up to the end of its last field, since a caller need not have any padding after that.
    fn size_bytes(version: usize) -> Option<usize> {
        let (_, offset, size) = Self::VERSIONS.get(version.checked_sub(1)?)?.last()?;
        Some(offset + size)
    }
}

trait Zero {
    const ZERO: Self;
}

macro_rules! numbers {
    ($($type:ty),*) => {$(
        impl Zero for $type {
            const ZERO: Self = 0;
        }
    )*};
}

numbers!(u8, i32, i64);

impl<T: Zero, const N: usize> Zero for [T; N] {
    const ZERO: Self = [T::ZERO; N];
}

macro_rules! structures {
    ($($(#[$doc:meta])* $name:ident { $($version:literal { $($field:ident: $type:ty),* $(,)? })* })*) => {
        $(
            $(#[$doc])*
            #[derive(Clone, Copy, Debug, PartialEq)]
            #[repr(C)]
            pub struct $name {
                $($(pub $field: $type,)*)*
            }

            impl Structure for $name {
                const NAME: &str = stringify!($name);
                const ZERO: Self = Self { $($($field: <$type>::ZERO,)*)* };
                const VERSIONS: &[&[(&str, usize, usize)]] = &[$(&[$(
                    (stringify!($field), std::mem::offset_of!($name, $field), size_of::<$type>()),
                )*]),*];
            }
        )*

        #[cfg(test)]
        pub const LAYOUTS: &[(&str, usize, &[&[(&str, usize, usize)]])] =
            &[$(($name::NAME, size_of::<$name>(), $name::VERSIONS)),*];
    };
}

structures! {
    /// A string of any length: at a pointer, or at an offset from the structure that holds it.
    MQCHARV {
        1 { VSPtr: Address, VSOffset: i32, VSBufSize: i32, VSLength: i32, VSCCSID: i32 }
    }

    /// The message descriptor.
    MQMD {
        1 {
            StrucId: [u8; 4], Version: i32, Report: i32, MsgType: i32, Expiry: i32, Feedback: i32,
            Encoding: i32, CodedCharSetId: i32, Format: [u8; 8], Priority: i32, Persistence: i32,
            MsgId: [u8; 24], CorrelId: [u8; 24], BackoutCount: i32, ReplyToQ: [u8; 48],
            ReplyToQMgr: [u8; 48], UserIdentifier: [u8; 12], AccountingToken: [u8; 32],
            ApplIdentityData: [u8; 32], PutApplType: i32, PutApplName: [u8; 28], PutDate: [u8; 8],
            PutTime: [u8; 8], ApplOriginData: [u8; 4],
        }
        2 { GroupId: [u8; 24], MsgSeqNumber: i32, Offset: i32, MsgFlags: i32, OriginalLength: i32 }
    }

    /// What to open.
    MQOD {
        1 {
            StrucId: [u8; 4], Version: i32, ObjectType: i32, ObjectName: [u8; 48],
            ObjectQMgrName: [u8; 48], DynamicQName: [u8; 48], AlternateUserId: [u8; 12],
        }
        2 {
            RecsPresent: i32, KnownDestCount: i32, UnknownDestCount: i32, InvalidDestCount: i32,
            ObjectRecOffset: i32, ResponseRecOffset: i32, ObjectRecPtr: Address,
            ResponseRecPtr: Address,
        }
        3 { AlternateSecurityId: [u8; 40], ResolvedQName: [u8; 48], ResolvedQMgrName: [u8; 48] }
        4 {
            ObjectString: MQCHARV, SelectionString: MQCHARV, ResObjectString: MQCHARV,
            ResolvedType: i32,
        }
    }

    /// How to put.
    MQPMO {
        1 {
            StrucId: [u8; 4], Version: i32, Options: i32, Timeout: i32, Context: i32,
            KnownDestCount: i32, UnknownDestCount: i32, InvalidDestCount: i32,
            ResolvedQName: [u8; 48], ResolvedQMgrName: [u8; 48],
        }
        2 {
            RecsPresent: i32, PutMsgRecFields: i32, PutMsgRecOffset: i32, ResponseRecOffset: i32,
            PutMsgRecPtr: Address, ResponseRecPtr: Address,
        }
        3 { OriginalMsgHandle: i64, NewMsgHandle: i64, Action: i32, PubLevel: i32 }
    }

    /// How to get.
    MQGMO {
        1 {
            StrucId: [u8; 4], Version: i32, Options: i32, WaitInterval: i32, Signal1: i32,
            Signal2: i32, ResolvedQName: [u8; 48],
        }
        2 {
            MatchOptions: i32, GroupStatus: u8, SegmentStatus: u8, Segmentation: u8, Reserved1: u8,
        }
        3 { MsgToken: [u8; 16], ReturnedLength: i32 }
        4 { Reserved2: i32, MsgHandle: i64 }
    }

    /// What to subscribe to.
    MQSD {
        1 {
            StrucId: [u8; 4], Version: i32, Options: i32, ObjectName: [u8; 48],
            AlternateUserId: [u8; 12], AlternateSecurityId: [u8; 40], SubExpiry: i32,
            ObjectString: MQCHARV, SubName: MQCHARV, SubUserData: MQCHARV, SubCorrelId: [u8; 24],
            PubPriority: i32, PubAccountingToken: [u8; 32], PubApplIdentityData: [u8; 32],
            SelectionString: MQCHARV, SubLevel: i32, ResObjectString: MQCHARV,
        }
    }

    /// A login.
    MQCSP {
        1 {
            StrucId: [u8; 4], Version: i32, AuthenticationType: i32, Reserved1: [u8; 4],
            CSPUserIdPtr: Address, CSPUserIdOffset: i32, CSPUserIdLength: i32, Reserved2: [u8; 8],
            CSPPasswordPtr: Address, CSPPasswordOffset: i32, CSPPasswordLength: i32,
        }
        2 {
            Reserved3: [u8; 8], InitialKeyPtr: Address, InitialKeyOffset: i32,
            InitialKeyLength: i32,
        }
        3 { Reserved4: [u8; 8], TokenPtr: Address, TokenOffset: i32, TokenLength: i32 }
    }

    /// Options for TLS.
    MQSCO {
        1 {
            StrucId: [u8; 4], Version: i32, KeyRepository: [u8; 256], CryptoHardware: [u8; 256],
            AuthInfoRecCount: i32, AuthInfoRecOffset: i32, AuthInfoRecPtr: Address,
        }
        2 { KeyResetCount: i32, FipsRequired: i32 }
        3 { EncryptionPolicySuiteB: [i32; 4] }
        4 { CertificateValPolicy: i32 }
        5 { CertificateLabel: [u8; 64] }
        6 { KeyRepoPasswordPtr: Address, KeyRepoPasswordOffset: i32, KeyRepoPasswordLength: i32 }
        7 {
            HTTPSCertValidation: i32, HTTPSCertRevocation: i32, HTTPSKeyStorePtr: Address,
            HTTPSKeyStoreOffset: i32, HTTPSKeyStoreLength: i32,
        }
    }

    /// How to connect.
    MQCNO {
        1 { StrucId: [u8; 4], Version: i32, Options: i32 }
        2 { ClientConnOffset: i32, ClientConnPtr: Address }
        3 { ConnTag: [u8; 128] }
        4 { SSLConfigPtr: Address, SSLConfigOffset: i32 }
        5 { ConnectionId: [u8; 24], SecurityParmsOffset: i32, SecurityParmsPtr: Address }
        6 { CCDTUrlPtr: Address, CCDTUrlOffset: i32, CCDTUrlLength: i32, Reserved: [u8; 8] }
        7 { ApplName: [u8; 28], Reserved2: [u8; 4] }
        8 { BalanceParmsPtr: Address, BalanceParmsOffset: i32, Reserved3: [u8; 4] }
    }

    /// How to create a message handle.
    MQCMHO {
        1 { StrucId: [u8; 4], Version: i32, Options: i32 }
    }

    /// How to delete a message handle.
    MQDMHO {
        1 { StrucId: [u8; 4], Version: i32, Options: i32 }
    }

    /// How to set a property.
    MQSMPO {
        1 { StrucId: [u8; 4], Version: i32, Options: i32, ValueEncoding: i32, ValueCCSID: i32 }
    }

    /// How to read a property.
    MQIMPO {
        1 {
            StrucId: [u8; 4], Version: i32, Options: i32, RequestedEncoding: i32,
            RequestedCCSID: i32, ReturnedEncoding: i32, ReturnedCCSID: i32, Reserved1: i32,
            ReturnedName: MQCHARV, TypeString: [u8; 8],
        }
    }

    /// How to delete a property.
    MQDMPO {
        1 { StrucId: [u8; 4], Version: i32, Options: i32 }
    }

    /// The attributes of a property.
    MQPD {
        1 {
            StrucId: [u8; 4], Version: i32, Options: i32, Support: i32, Context: i32,
            CopyOptions: i32,
        }
    }

    /// A channel.
    MQCD {
        1 {
            ChannelName: [u8; 20], Version: i32, ChannelType: i32, TransportType: i32,
            Desc: [u8; 64], QMgrName: [u8; 48], XmitQName: [u8; 48], ShortConnectionName: [u8; 20],
            MCAName: [u8; 20], ModeName: [u8; 8], TpName: [u8; 64], BatchSize: i32,
            DiscInterval: i32, ShortRetryCount: i32, ShortRetryInterval: i32, LongRetryCount: i32,
            LongRetryInterval: i32, SecurityExit: [u8; 128], MsgExit: [u8; 128],
            SendExit: [u8; 128], ReceiveExit: [u8; 128], SeqNumberWrap: i32, MaxMsgLength: i32,
            PutAuthority: i32, DataConversion: i32, SecurityUserData: [u8; 32],
            MsgUserData: [u8; 32], SendUserData: [u8; 32], ReceiveUserData: [u8; 32],
        }
        2 {
            UserIdentifier: [u8; 12], Password: [u8; 12], MCAUserIdentifier: [u8; 12],
            MCAType: i32, ConnectionName: [u8; 264], RemoteUserIdentifier: [u8; 12],
            RemotePassword: [u8; 12],
        }
        3 {
            MsgRetryExit: [u8; 128], MsgRetryUserData: [u8; 32], MsgRetryCount: i32,
            MsgRetryInterval: i32,
        }
        4 {
            HeartbeatInterval: i32, BatchInterval: i32, NonPersistentMsgSpeed: i32,
            StrucLength: i32, ExitNameLength: i32, ExitDataLength: i32, MsgExitsDefined: i32,
            SendExitsDefined: i32, ReceiveExitsDefined: i32, MsgExitPtr: Address,
            MsgUserDataPtr: Address, SendExitPtr: Address, SendUserDataPtr: Address,
            ReceiveExitPtr: Address, ReceiveUserDataPtr: Address,
        }
        5 { ClusterPtr: Address, ClustersDefined: i32, NetworkPriority: i32 }
        6 {
            LongMCAUserIdLength: i32, LongRemoteUserIdLength: i32, LongMCAUserIdPtr: Address,
            LongRemoteUserIdPtr: Address, MCASecurityId: [u8; 40], RemoteSecurityId: [u8; 40],
        }
        7 {
            SSLCipherSpec: [u8; 32], SSLPeerNamePtr: Address, SSLPeerNameLength: i32,
            SSLClientAuth: i32, KeepAliveInterval: i32, LocalAddress: [u8; 48],
            BatchHeartbeat: i32,
        }
        8 {
            HdrCompList: [i32; 2], MsgCompList: [i32; 16], CLWLChannelRank: i32,
            CLWLChannelPriority: i32, CLWLChannelWeight: i32, ChannelMonitoring: i32,
            ChannelStatistics: i32,
        }
        9 {
            SharingConversations: i32, PropertyControl: i32, MaxInstances: i32,
            MaxInstancesPerClient: i32, ClientChannelWeight: i32, ConnectionAffinity: i32,
        }
        10 { BatchDataLimit: i32, UseDLQ: i32, DefReconnect: i32 }
        11 { CertificateLabel: [u8; 64] }
        12 { SPLProtection: i32 }
        13 { QuantumSafeAlgorithm: i32, QuantumSafeRequired: i32 }
    }
}

//! The calls that are exported only so that programs link.

use super::ending::call;
use super::memory::Pointer;
use crate::abi::*;

type Any = Pointer<u8>;

macro_rules! unsupported {
    ($code:ident: $($name:ident($($type:ty),*);)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($(_: $type,)* completion: Pointer<i32>, reason: Pointer<i32>) {
            call(stringify!($name), completion, reason, || {
                Err(reason!($code, "Waybill's MQI does not have this call"))
            });
        }
    )*};
}

// As from any MQ client, which cannot coordinate other resources either.
unsupported! { MQRC_ENVIRONMENT_ERROR:
    MQBEGIN(i32, Any);
}

unsupported! { MQRC_FUNCTION_NOT_SUPPORTED:
    MQBUFMH(i32, i64, Any, Any, i32, Any, Any);
    MQMHBUF(i32, i64, Any, Any, Any, i32, Any, Any);
    MQCB(i32, i32, Any, i32, Any, Any);
    MQCTL(i32, i32, Any);
    MQSET(i32, i32, i32, Any, i32, Any, i32, Any);
    MQSTAT(i32, i32, Any);
    MQSUBRQ(i32, i32, i32, Any);
    MQXCNVC(i32, i32, i32, i32, Any, i32, i32, Any, Any);

    // The administration interface, which bindings for other languages look up as they load.
    mqAddBag(i32, i32, i32);
    mqAddByteString(i32, i32, i32, Any);
    mqAddByteStringFilter(i32, i32, i32, Any, i32);
    mqAddInquiry(i32, i32);
    mqAddInteger(i32, i32, i32);
    mqAddInteger64(i32, i32, i64);
    mqAddIntegerFilter(i32, i32, i32, i32);
    mqAddString(i32, i32, i32, Any);
    mqAddStringFilter(i32, i32, i32, Any, i32);
    mqBagToBuffer(i32, i32, i32, Any, Any);
    mqBufferToBag(i32, i32, Any, i32);
    mqClearBag(i32);
    mqCountItems(i32, i32, Any);
    mqCreateBag(i32, Any);
    mqDeleteBag(Any);
    mqDeleteItem(i32, i32, i32);
    mqExecute(i32, i32, i32, i32, i32, i32, i32);
    mqGetBag(i32, i32, Any, Any, i32);
    mqInquireBag(i32, i32, i32, Any);
    mqInquireByteString(i32, i32, i32, i32, Any, Any);
    mqInquireByteStringFilter(i32, i32, i32, i32, Any, Any, Any);
    mqInquireInteger(i32, i32, i32, Any);
    mqInquireInteger64(i32, i32, i32, Any);
    mqInquireIntegerFilter(i32, i32, i32, Any, Any);
    mqInquireItemInfo(i32, i32, i32, Any, Any);
    mqInquireString(i32, i32, i32, i32, Any, Any, Any);
    mqInquireStringFilter(i32, i32, i32, i32, Any, Any, Any, Any);
    mqPad(Any, i32, Any);
    mqPutBag(i32, i32, Any, Any, i32);
    mqSetByteString(i32, i32, i32, i32, Any);
    mqSetByteStringFilter(i32, i32, i32, i32, Any, i32);
    mqSetInteger(i32, i32, i32, i32);
    mqSetInteger64(i32, i32, i32, i64);
    mqSetIntegerFilter(i32, i32, i32, i32, i32);
    mqSetString(i32, i32, i32, i32, Any);
    mqSetStringFilter(i32, i32, i32, i32, Any, i32);
    mqTrim(i32, Any, Any);
    mqTruncateBag(i32, i32);
}

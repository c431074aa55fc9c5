//! MQCONN, MQCONNX, MQDISC, MQCMIT and MQBACK.

use super::ending::call;
use super::memory::{Copied, Pointer};
use crate::abi::*;
use crate::connections::{self, Sharing};
use crate::endpoint::{Login, Wishes};
use crate::reason::{Result, Warning};

const SHARING: i32 =
    MQCNO_HANDLE_SHARE_NONE | MQCNO_HANDLE_SHARE_BLOCK | MQCNO_HANDLE_SHARE_NO_BLOCK;
/// These say how to reach a queue manager, and change no call's meaning.
const ADVICE: i32 = MQCNO_FASTPATH_BINDING
    | MQCNO_SHARED_BINDING
    | MQCNO_ISOLATED_BINDING
    | MQCNO_LOCAL_BINDING
    | MQCNO_CLIENT_BINDING
    | MQCNO_NO_CONV_SHARING
    | MQCNO_ALL_CONVS_SHARE;

#[unsafe(no_mangle)]
extern "C" fn MQCONN(
    name: Pointer<u8>,
    hconn: Pointer<i32>,
    completion: Pointer<i32>,
    reason: Pointer<i32>,
) {
    call("MQCONN", completion, reason, || connect(name, None, hconn));
}

#[unsafe(no_mangle)]
extern "C" fn MQCONNX(
    name: Pointer<u8>,
    cno: Pointer<MQCNO>,
    hconn: Pointer<i32>,
    completion: Pointer<i32>,
    reason: Pointer<i32>,
) {
    call("MQCONNX", completion, reason, || connect(name, Some(cno), hconn));
}

#[unsafe(no_mangle)]
extern "C" fn MQDISC(hconn: Pointer<i32>, completion: Pointer<i32>, reason: Pointer<i32>) {
    call("MQDISC", completion, reason, || {
        let hconn = hconn.one("Hconn", MQRC_HCONN_ERROR)?;
        let manager = connections::remove(hconn.get())?;
        hconn.set(MQHC_UNUSABLE_HCONN);
        manager.disconnect()
    });
}

#[unsafe(no_mangle)]
extern "C" fn MQCMIT(hconn: i32, completion: Pointer<i32>, reason: Pointer<i32>) {
    call("MQCMIT", completion, reason, || {
        connections::with(hconn, |it| it.commit()).map(|()| None)
    });
}

#[unsafe(no_mangle)]
extern "C" fn MQBACK(hconn: i32, completion: Pointer<i32>, reason: Pointer<i32>) {
    call("MQBACK", completion, reason, || {
        connections::with(hconn, |it| it.back_out()).map(|()| None)
    });
}

fn connect(name: Pointer<u8>, cno: Option<Pointer<MQCNO>>, hconn: Pointer<i32>) -> Result<Warning> {
    let hconn = hconn.one("Hconn", MQRC_HCONN_ERROR)?;
    hconn.set(MQHC_UNUSABLE_HCONN);
    let name = name.terminated(MQ_Q_MGR_NAME_LENGTH as usize);
    let mut wishes = Wishes {
        queue_manager: text_of(&name, "QMgrName", MQRC_Q_MGR_NAME_ERROR)?.into(),
        ..Wishes::default()
    };
    let mut cno = cno.map(|cno| cno.read(MQRC_CNO_ERROR)).transpose()?;
    let sharing = cno.as_ref().map_or(Ok(Sharing::None), |cno| read_options(cno, &mut wishes))?;

    let (handle, warning) = connections::connect(&wishes, sharing)?;
    hconn.set(handle);
    if let Some(cno) = cno.as_mut().filter(|cno| cno.fields.Version >= 5) {
        cno.fields.ConnectionId = connections::with(handle, |manager| Ok(manager.id()))?;
        cno.write_back();
    }
    Ok(warning)
}

fn read_options(copy: &Copied<MQCNO>, wishes: &mut Wishes) -> Result<Sharing> {
    let cno = &copy.fields;
    let options = Options::new("MQCNO_", cno.Options, SHARING | ADVICE | MQCNO_RECONNECT_DISABLED)?;
    ensure!(cno.CCDTUrlLength == 0, MQRC_CCDT_URL_ERROR, "channel tables are not supported");
    let balancing = copy.follow::<u8>(cno.BalanceParmsPtr, cno.BalanceParmsOffset);
    ensure!(balancing.is_null(), MQRC_CNO_ERROR, "not supported: BalanceParmsPtr");
    wishes.program = text_of(&cno.ApplName, "ApplName", MQRC_CNO_ERROR)?.into();

    let channel = copy.follow::<MQCD>(cno.ClientConnPtr, cno.ClientConnOffset);
    if !channel.is_null() {
        wishes.take_channel(&channel.read_unnamed(MQRC_CD_ERROR)?.fields)?;
    }
    let tls = copy.follow::<MQSCO>(cno.SSLConfigPtr, cno.SSLConfigOffset);
    if !tls.is_null() {
        wishes.take_tls_options(&tls.read(MQRC_SCO_ERROR)?.fields)?;
    }
    let security = copy.follow::<MQCSP>(cno.SecurityParmsPtr, cno.SecurityParmsOffset);
    if !security.is_null() {
        wishes.login = read_login(&security.read(MQRC_CSP_ERROR)?)?.or(wishes.login.take());
    }
    Ok(match options.one_of(SHARING)? {
        MQCNO_HANDLE_SHARE_BLOCK => Sharing::Block,
        MQCNO_HANDLE_SHARE_NO_BLOCK => Sharing::NoBlock,
        _ => Sharing::None,
    })
}

fn read_login(copy: &Copied<MQCSP>) -> Result<Option<Login>> {
    let csp = &copy.fields;
    let text = |name, address, offset, length| -> Result<String> {
        let field = MQCHARV { VSPtr: address, VSOffset: offset, VSLength: length, ..MQCHARV::ZERO };
        // Programs often count a terminating zero.
        Ok(copy.text(&field, name, MQRC_CSP_ERROR)?.trim_end_matches('\0').into())
    };
    let password = match csp.AuthenticationType {
        MQCSP_AUTH_NONE => return Ok(None),
        MQCSP_AUTH_USER_ID_AND_PWD => {
            text("the password", csp.CSPPasswordPtr, csp.CSPPasswordOffset, csp.CSPPasswordLength)?
        }
        MQCSP_AUTH_ID_TOKEN => text("the token", csp.TokenPtr, csp.TokenOffset, csp.TokenLength)?,
        other => return Err(reason!(MQRC_CSP_ERROR, "there is no AuthenticationType {other}")),
    };
    let user = text("the user id", csp.CSPUserIdPtr, csp.CSPUserIdOffset, csp.CSPUserIdLength)?;
    Ok(Some(Login { user: user.trim_end().into(), password }))
}

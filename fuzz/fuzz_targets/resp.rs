//! Arbitrary input through the RESP reader, the connection, the service and the real engine. Nothing
//! may panic, and whatever the broker answers must be well-formed.
//!
//! Two clients take turns: a byte 1 ends one's read. The first byte chooses whether a read is raw
//! bytes, or lines of words that are framed here, so that the fuzzer need not find the lengths.

#![no_main]

use waybill_fuzz::Broker;
use waybill_resp::RespConnection;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((choice, rest)) = data.split_first() else { return };
    let mut broker = Broker::new(&[waybill_resp::new_service]);
    let clients = [(); 2].map(|()| broker.connect(RespConnection::new));
    for (read, client) in rest.split(|&byte| byte == 1).zip(clients.into_iter().cycle()) {
        match choice % 2 {
            0 => broker.receive(client, read),
            _ => broker.receive(client, &framed(read)),
        }
    }
    for answers in clients.map(|client| broker.close(client)) {
        assert!(!String::from_utf8_lossy(&answers).contains("-ERR internal error"));
        let mut rest = &answers[..];
        while !rest.is_empty() {
            rest = after_value(rest).expect("a whole and sound value");
        }
    }
});

fn framed(lines: &[u8]) -> Vec<u8> {
    let mut commands = Vec::new();
    for line in lines.split(|&byte| byte == b'\n') {
        let words = line.split(|&byte| byte == b' ');
        commands.extend(format!("*{}\r\n", words.clone().count()).bytes());
        for word in words {
            commands.extend([format!("${}\r\n", word.len()).as_bytes(), word, b"\r\n"].concat());
        }
    }
    commands
}

fn after_value(answers: &[u8]) -> Option<&[u8]> {
    let (marker, rest) = answers.split_first()?;
    let (line, rest) = rest.split_at(rest.iter().position(|byte| b"\r\n".contains(byte))?);
    let rest = rest.strip_prefix(b"\r\n")?;
    let number = str::from_utf8(line).ok()?.parse::<i64>().ok();
    match (marker, number) {
        (b'+' | b'-' | b'_', _) | (b':', Some(_)) | (b'$', Some(-1)) => Some(rest),
        (b'$' | b'=', Some(length)) => rest.get(length as usize..)?.strip_prefix(b"\r\n"),
        (b'*' | b'~' | b'>', Some(count)) => (0..count).try_fold(rest, |rest, _| after_value(rest)),
        (b'%', Some(pairs)) => (0..2 * pairs).try_fold(rest, |rest, _| after_value(rest)),
        _ => None,
    }
}

use std::io::Write;
use std::process::{Command, Stdio};

use super::*;

/// Has the C compiler assert each of them.
fn assert_in_c(claims: impl Iterator<Item = String>) {
    let assertions: String =
        claims.map(|it| format!("_Static_assert({it}, \"{it}\");\n")).collect();
    let mut compiler = Command::new("cc")
        .args(["-std=c11", "-fsyntax-only", "-xc", "-", "-include", "cmqxc.h", "-I"])
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/include"))
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    compiler.stdin.take().unwrap().write_all(assertions.as_bytes()).unwrap();
    assert!(compiler.wait().unwrap().success());
}

#[test]
fn the_headers_have_the_same_constants() {
    let all = REASONS.iter().chain(OTHERS).chain(&[("MQENC_NATIVE", MQENC_NATIVE)]);
    assert_in_c(all.map(|(name, value)| format!("{name} == {value}")));
}

#[test]
fn the_headers_have_the_same_layouts() {
    assert_in_c(LAYOUTS.iter().flat_map(|&(name, size_bytes, versions)| {
        let fields = versions.iter().copied().flatten().map(move |(field, offset, size)| {
            format!(
                "offsetof({name}, {field}) == {offset} && sizeof((({name} *)0)->{field}) == {size}"
            )
        });
        let version = (name != MQCHARV::NAME)
            .then(|| format!("{name}_CURRENT_VERSION == {}", versions.len()));
        fields.chain([format!("sizeof({name}) == {size_bytes}")]).chain(version)
    }));
}

#[test]
#[cfg(target_pointer_width = "64")]
fn each_version_has_its_documented_length() {
    fn lengths<T: Structure>() -> Vec<usize> {
        (1..).map_while(T::size_bytes).map(|size| size.next_multiple_of(4)).collect()
    }
    assert_eq!(lengths::<MQMD>(), [324, 364]);
    assert_eq!(lengths::<MQGMO>(), [72, 80, 100, 112]);
    assert_eq!(lengths::<MQPMO>(), [128, 160, 184]);
    // The last is 424 with its padding.
    assert_eq!(lengths::<MQOD>(), [168, 208, 344, 420]);
    assert_eq!(lengths::<MQSD>(), [344]);
    let channel = [984, 1312, 1480, 1568, 1584, 1688, 1792, 1888, 1912, 1920, 1984, 1992, 2000];
    assert_in_c((1..).zip(channel).map(|(version, it)| format!("MQCD_LENGTH_{version} == {it}")));
}

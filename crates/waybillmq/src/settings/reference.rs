//! Keeps the table in `docs/settings.md` the same as the declarations.

use std::fmt::Write;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/settings.md");
const TABLE_HEAD: &str = "| setting | default | meaning |\n| --- | --- | --- |\n";

#[test]
fn the_reference_lists_every_setting_as_it_is_declared() {
    let page = std::fs::read_to_string(PAGE).unwrap();
    let (introduction, _) = page.split_once(TABLE_HEAD).unwrap();
    let mut expected = format!("{introduction}{TABLE_HEAD}");
    let declared =
        super::describe().into_iter().map(|(key, default, doc)| (key, default, doc.into()));
    for (key, default, meaning) in super::ports::describe().chain(declared) {
        let default = if default.is_empty() { "none".to_owned() } else { format!("`{default}`") };
        writeln!(expected, "| `{key}` | {default} |{meaning} |").unwrap();
    }
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(PAGE, &expected).unwrap();
    }
    let page = std::fs::read_to_string(PAGE).unwrap();
    assert_eq!(page, expected, "run `UPDATE_DOCS=1 cargo test -p waybillmq` to rewrite the table");
}

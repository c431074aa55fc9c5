//! The user that a client certificate names.

use der::asn1::AnyRef;
use der::{Decode, Reader, SliceReader, Tag, Tagged};
use rustls::pki_types::CertificateDer;

/// The object identifier 2.5.4.3.
const COMMON_NAME: &[u8] = &[0x55, 4, 3];

/// Its common name, or else its first DNS name.
pub fn of(certificate: &CertificateDer<'_>) -> Option<String> {
    let certificate = webpki::EndEntityCert::try_from(certificate).ok()?;
    match common_name(certificate.subject()).ok()? {
        Some(name) => text(name).filter(|name| !name.is_empty()),
        None => certificate.valid_dns_names().next().map(str::to_owned),
    }
}

/// RFC 5280, 4.1.2.4: a name is a sequence of sets of (type, value). Of several common names the
/// last is the most specific, as in `CN=Users, CN=ann`.
fn common_name(subject: &[u8]) -> der::Result<Option<AnyRef<'_>>> {
    let mut last = None;
    for set in elements(subject)? {
        for attribute in elements(set.value())? {
            if let [kind, value] = elements(attribute.value())?[..]
                && kind.value() == COMMON_NAME
            {
                last = Some(value);
            }
        }
    }
    Ok(last)
}

fn elements(bytes: &[u8]) -> der::Result<Vec<AnyRef<'_>>> {
    let (mut reader, mut elements) = (SliceReader::new(bytes)?, Vec::new());
    while !reader.is_finished() {
        elements.push(AnyRef::decode(&mut reader)?);
    }
    Ok(elements)
}

fn text(value: AnyRef<'_>) -> Option<String> {
    match value.tag() {
        Tag::Utf8String | Tag::PrintableString | Tag::Ia5String => {
            String::from_utf8(value.value().to_vec()).ok()
        }
        Tag::TeletexString => Some(value.value().iter().copied().map(char::from).collect()),
        Tag::BmpString => {
            let (units, []) = value.value().as_chunks() else { return None };
            char::decode_utf16(units.iter().copied().map(u16::from_be_bytes))
                .collect::<Result<_, _>>()
                .ok()
        }
        _ => None,
    }
}

//! From a stream's bytes to its elements in the plain form, within limits (RFC 6120, section 11).
//!
//! `rxml` checks that the input is well-formed, and knows no DTDs, entities or instructions.

use std::ops::Range;

use rxml::error::EndOrError;
use rxml::{NcName, Parse, RawEvent, RawParser, RawQName};
use waybill_model::{Excerpt, Limit};

use super::writer::{push_attribute, push_text};
use crate::fault::StreamError;
use crate::ns;

/// These two keep the work for one tag small. No extension comes near them.
const MAX_ATTRIBUTES: usize = 64;
const MAX_DECLARATIONS: usize = 384;

#[derive(Clone, Copy)]
pub struct Bounds {
    /// Holds for an element as it is sent, and in the plain form.
    pub size: Limit,
    pub depth: Limit,
}

#[derive(Debug, PartialEq)]
pub enum Piece {
    /// As an empty element, and the namespace that it gives to stanzas.
    Header(String, String),
    Element(String),
    End,
}

pub struct Reader {
    parser: RawParser,
    /// What stanzas are in, which the plain form leaves out.
    content: &'static str,
    /// Each element is a document of its own (RFC 7395, section 3.3.3).
    is_framed: bool,
    /// The prefixes in scope, and `None` for a default namespace.
    declarations: Vec<(Option<NcName>, String)>,
    open: Vec<Open>,
    /// The tag that is being read.
    tag: Option<RawQName>,
    attributes: Vec<(RawQName, String)>,
    plain: String,
    sent_bytes: usize,
}

struct Open {
    /// Where its name is in `plain`, and where its content begins.
    name: Range<usize>,
    content_at: usize,
    /// Which of the declarations gives its namespace.
    namespace: Option<usize>,
    /// How many declarations there were before its own.
    outer_declarations: usize,
}

impl Reader {
    pub fn new(content: &'static str, is_framed: bool) -> Self {
        let mut reader = Self {
            parser: RawParser::new(),
            content,
            is_framed,
            declarations: Vec::new(),
            open: Vec::new(),
            tag: None,
            attributes: Vec::new(),
            plain: String::new(),
            sent_bytes: 0,
        };
        if is_framed {
            let any = Limit { setting: "", value: u64::MAX };
            reader
                .read(&mut &b"<frames>"[..], Bounds { size: any, depth: any })
                .expect("that is a tag");
        }
        reader
    }

    /// For a new stream on the same connection.
    pub fn restart(&mut self) {
        *self = Self::new(self.content, self.is_framed);
    }

    pub fn held_bytes(&self) -> usize {
        self.sent_bytes.max(self.plain.len())
    }

    /// `None` when it needs more input. It takes no byte beyond the piece that it returns.
    pub fn read(
        &mut self,
        input: &mut &[u8],
        bounds: Bounds,
    ) -> Result<Option<Piece>, StreamError> {
        if self.sent_bytes == 0 && !self.skip_to_element(input)? {
            // An idle connection keeps no buffer.
            self.parser.release_temporaries();
            return Ok(None);
        }
        loop {
            let before_bytes = input.len();
            let event = self.parser.parse(input, false);
            self.sent_bytes += before_bytes - input.len();
            let piece = match event {
                Ok(Some(event)) => Some(self.take(event, bounds)?),
                Ok(None) | Err(EndOrError::NeedMoreData) => None,
                Err(EndOrError::Error(error)) => return Err(explain(&error)),
            };
            self.check_size(bounds)?;
            match piece {
                None => return Ok(None),
                Some(None) => {}
                Some(Some(mut piece)) => {
                    if let Piece::Header(xml, _) | Piece::Element(xml) = &mut piece {
                        *xml = std::mem::take(&mut self.plain);
                    }
                    self.sent_bytes = 0;
                    return Ok(Some(piece));
                }
            }
        }
    }

    /// Passes over keep-alives. Returns whether an element begins.
    fn skip_to_element(&mut self, input: &mut &[u8]) -> Result<bool, StreamError> {
        const MAX_DECLARATION_BYTES: usize = 100;
        loop {
            *input = input.trim_ascii_start();
            match input {
                [] => return Ok(false),
                [b'<'] if self.is_framed => return Ok(false),
                [b'<', b'?', ..] if self.is_framed && !self.open.is_empty() => {
                    let front = &input[..input.len().min(MAX_DECLARATION_BYTES)];
                    match front.iter().position(|&byte| byte == b'>') {
                        Some(end) if front.starts_with(b"<?xml ") => *input = &input[end + 1..],
                        end => return Ok(end.is_some() || front.len() == MAX_DECLARATION_BYTES),
                    }
                }
                [b'<', ..] => return Ok(true),
                [0x16, ..] if self.open.is_empty() => {
                    return Err(StreamError::new(
                        "not-well-formed",
                        "this port expects XML, and TLS only after STARTTLS",
                    ));
                }
                _ => {
                    return Err(StreamError::new(
                        "not-well-formed",
                        "there is text outside of any stanza",
                    ));
                }
            }
        }
    }

    /// A stanza that a client could send has since been stamped, and had its prefixes declared.
    fn max_attributes(&self) -> usize {
        if self.content == ns::SERVER { 2 * MAX_ATTRIBUTES + 4 } else { MAX_ATTRIBUTES }
    }

    fn check_size(&self, Bounds { size, .. }: Bounds) -> Result<(), StreamError> {
        match size.allows(self.held_bytes() as u64) {
            true => Ok(()),
            false => Err(StreamError::new(
                "policy-violation",
                format_args!("a stanza is too large: {size}"),
            )),
        }
    }

    /// A piece that it returns has yet to be given its text.
    fn take(&mut self, event: RawEvent, bounds: Bounds) -> Result<Option<Piece>, StreamError> {
        match event {
            RawEvent::XmlDeclaration(..) => {}
            RawEvent::ElementHeadOpen(_, name) => self.tag = Some(name),
            RawEvent::Attribute(..) if self.attributes.len() == self.max_attributes() => {
                return Err(too_many("attributes on one element", self.max_attributes()));
            }
            RawEvent::Attribute(_, name, value) => self.attributes.push((name, value)),
            RawEvent::ElementHeadClose(_) => return self.open_element(bounds),
            RawEvent::Text(_, text) if self.open.len() > 1 => push_text(&mut self.plain, &text),
            RawEvent::Text(..) => {
                return Err(StreamError::new("bad-format", "there is text outside of any stanza"));
            }
            RawEvent::ElementFoot(_) => return Ok(self.close_element()),
        }
        Ok(None)
    }

    fn open_element(&mut self, Bounds { depth, .. }: Bounds) -> Result<Option<Piece>, StreamError> {
        if !depth.allows(self.open.len() as u64) {
            let text = format_args!("a stanza is nested too deep: {depth}");
            return Err(StreamError::new("policy-violation", text));
        }
        let (prefix, name) = self.tag.take().expect("a tag has begun");
        let outer_declarations = self.declarations.len();
        let attributes = self.take_declarations()?;
        let namespace = self.declaration_of(prefix.as_ref())?;

        self.plain.extend(["<", name.as_str()]);
        let name = self.plain.len() - name.len()..self.plain.len();
        let uri =
            |declaration: Option<usize>| declaration.map_or("", |at| &self.declarations[at].1[..]);
        let is_inherited = match &self.open[..] {
            [] => false,
            [_] => uri(namespace) == self.content,
            [.., parent] => {
                parent.namespace == namespace || uri(parent.namespace) == uri(namespace)
            }
        };
        if !is_inherited {
            push_attribute(&mut self.plain, "xmlns", uri(namespace));
        }
        self.write_attributes(&attributes)?;
        self.plain.push_str(if self.open.is_empty() { "/>" } else { ">" });
        self.open.push(Open { name, content_at: self.plain.len(), namespace, outer_declarations });
        if self.open.len() > 1 {
            return Ok(None);
        }
        let content = self.declaration_of(None)?.map(|at| self.declarations[at].1.clone());
        Ok(Some(Piece::Header(String::new(), content.unwrap_or_default())))
    }

    /// Returns the other attributes.
    fn take_declarations(&mut self) -> Result<Vec<(RawQName, String)>, StreamError> {
        let mut attributes = std::mem::take(&mut self.attributes);
        if (1..attributes.len())
            .any(|at| attributes[..at].iter().any(|it| it.0 == attributes[at].0))
        {
            return Err(repeated_attribute());
        }
        attributes.retain_mut(|((prefix, name), value)| {
            let declared = match prefix {
                None if *name == "xmlns" => None,
                Some(prefix) if *prefix == "xmlns" => Some(name.clone()),
                _ => return true,
            };
            self.declarations.push((declared, std::mem::take(value)));
            false
        });
        if self.declarations.len() > MAX_DECLARATIONS {
            return Err(too_many("namespace declarations in scope", MAX_DECLARATIONS));
        }
        Ok(attributes)
    }

    fn write_attributes(&mut self, attributes: &[(RawQName, String)]) -> Result<(), StreamError> {
        let mut prefixed = Vec::<(usize, &NcName)>::new();
        for ((prefix, name), value) in attributes {
            let Some(prefix) = prefix else {
                push_attribute(&mut self.plain, name, value);
                continue;
            };
            if *prefix != "xml" {
                let own =
                    self.declaration_of(Some(prefix))?.expect("only a default can be missing");
                let uri = &self.declarations[own].1;
                if prefixed
                    .iter()
                    .any(|&(at, other)| other == name && self.declarations[at].1 == *uri)
                {
                    return Err(repeated_attribute());
                }
                if prefixed.iter().all(|&(at, _)| at != own) {
                    push_attribute(&mut self.plain, &format!("xmlns:{prefix}"), uri);
                }
                prefixed.push((own, name));
            }
            push_attribute(&mut self.plain, &format!("{prefix}:{name}"), value);
        }
        Ok(())
    }

    /// No reader of the plain form could take an element in one of XML's own namespaces.
    fn declaration_of(&self, prefix: Option<&NcName>) -> Result<Option<usize>, StreamError> {
        let found = self.declarations.iter().rposition(|it| it.0.as_ref() == prefix);
        let is_reserved =
            |at: usize| [rxml::XMLNS_XML, rxml::XMLNS_XMLNS].contains(&&*self.declarations[at].1);
        if (found.is_none() && prefix.is_some()) || found.is_some_and(is_reserved) {
            let prefix = Excerpt::of(prefix.map_or("", |prefix| prefix));
            return Err(StreamError::new(
                "bad-namespace-prefix",
                format_args!("prefix {prefix} has no usable namespace"),
            ));
        }
        Ok(found)
    }

    fn close_element(&mut self) -> Option<Piece> {
        let Open { name, content_at, outer_declarations, .. } = self.open.pop()?;
        self.declarations.truncate(outer_declarations);
        if self.open.is_empty() {
            return Some(Piece::End);
        }
        if self.plain.len() == content_at {
            self.plain.replace_range(content_at - 1.., "/>");
        } else {
            self.plain.push_str("</");
            self.plain.extend_from_within(name);
            self.plain.push('>');
        }
        (self.open.len() == 1).then(|| Piece::Element(String::new()))
    }
}

fn too_many(what: &str, most: usize) -> StreamError {
    StreamError::new("policy-violation", format_args!("there are more than {most} {what}"))
}

fn repeated_attribute() -> StreamError {
    StreamError::new("not-well-formed", "an element has the same attribute twice")
}

fn explain(error: &rxml::Error) -> StreamError {
    match error {
        rxml::Error::InvalidSyntax(text) if text.contains("cdata or comment") => {
            StreamError::new("restricted-xml", "XMPP allows no DTD")
        }
        rxml::Error::UndeclaredEntity => {
            StreamError::new("restricted-xml", "XMPP allows only XML's five entities")
        }
        rxml::Error::RestrictedXml(text) if text.starts_with("long") => {
            too_many("bytes in a name or an attribute", 8192)
        }
        rxml::Error::RestrictedXml(text) if text.contains("utf-8") => {
            StreamError::new("unsupported-encoding", text)
        }
        rxml::Error::InvalidUtf8Byte(_) => StreamError::new("unsupported-encoding", error),
        rxml::Error::RestrictedXml(_) => StreamError::new("restricted-xml", error),
        _ => StreamError::new("not-well-formed", waybill_model::printable(&error.to_string())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEADER: &str =
        "<?xml version='1.0'?><s:stream xmlns='jabber:server' xmlns:s='S' to=\"d\">";
    const BOUNDS: Bounds = Bounds {
        size: Limit { setting: "size", value: 400 },
        depth: Limit { setting: "depth", value: 3 },
    };

    fn read_in_steps(
        mut reader: Reader,
        xml: &str,
        step: usize,
    ) -> Result<Vec<Piece>, StreamError> {
        let (mut pieces, mut taken) = (Vec::new(), 0);
        for end in (0..xml.len() + step).step_by(step) {
            let end = end.min(xml.len());
            let mut input = &xml.as_bytes()[taken..end];
            while let Some(piece) = reader.read(&mut input, BOUNDS)? {
                pieces.push(piece);
            }
            taken = end - input.len();
        }
        Ok(pieces)
    }

    fn read(xml: &str) -> Result<Vec<Piece>, StreamError> {
        read_in_steps(Reader::new(ns::SERVER, false), &[HEADER, xml].concat(), usize::MAX / 2)
    }

    #[test]
    fn the_plain_form_is_the_same_wherever_the_input_is_cut() {
        let xml = " \n<m  a=\"'&#x41;\" xmlns:p='P'><p:x p:b='1' xml:lang='é'><p:y></p:y><z/></p:x>\
                   &quot;<![CDATA[<>]]></m> <n/></s:stream>";
        let expected = [
            Piece::Header("<stream xmlns='S' to='d'/>".into(), ns::SERVER.into()),
            Piece::Element(
                "<m a='&apos;A'><x xmlns='P' xmlns:p='P' p:b='1' xml:lang='é'><y/>\
                 <z xmlns='jabber:server'/></x>\"&lt;&gt;</m>"
                    .into(),
            ),
            Piece::Element("<n/>".into()),
            Piece::End,
        ];
        for step in 1..40 {
            let reader = Reader::new(ns::SERVER, false);
            assert_eq!(read_in_steps(reader, &[HEADER, xml].concat(), step).unwrap(), expected);
        }
    }

    #[test]
    fn each_frame_of_a_websocket_may_have_a_declaration() {
        let xml =
            "<?xml version='1.0'?><a xmlns='A'/><?xml version='1.0'?>\n<b xmlns='jabber:client'/>";
        for step in 1..30 {
            let pieces = read_in_steps(Reader::new(ns::CLIENT, true), xml, step).unwrap();
            assert_eq!(pieces, ["<a xmlns='A'/>", "<b/>"].map(|it| Piece::Element(it.into())));
        }
    }

    #[test]
    fn refuses_what_is_restricted_malformed_or_past_a_limit() {
        let swelling = format!("<a xmlns:p='{}'>{}</a>", "n".repeat(100), "<p:b/>".repeat(9));
        for (xml, condition) in [
            ("<!DOCTYPE a>", "restricted-xml"),
            ("<a>&e;</a>", "restricted-xml"),
            ("<a><!-- b --></a>", "restricted-xml"),
            ("<?a?>", "restricted-xml"),
            ("a", "not-well-formed"),
            ("<a></b>", "not-well-formed"),
            ("<a b='1' b='2'/>", "not-well-formed"),
            ("<a xmlns:p='n' xmlns:q='n' p:b='1' q:b='2'/>", "not-well-formed"),
            ("<p:a/>", "bad-namespace-prefix"),
            ("<a><a><a><a>", "policy-violation"),
            (&swelling, "policy-violation"),
            (&format!("<a{}", " ".repeat(400)), "policy-violation"),
        ] {
            assert!(
                read(xml).unwrap_err().to_xml().starts_with(&format!("<{condition} ")),
                "{xml}"
            );
        }
    }
}

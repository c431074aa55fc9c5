//! Access is by Waybill's permissions, so ACLs are refused as by a Kafka without an authorizer.

use super::Kafka;
use super::visit::Visit;
use crate::code::{Code, Outcome};
use crate::wire::{NOT_THROTTLED, Parsed, Reader, Writer};

impl Kafka {
    pub(super) fn describe_acls<'a>(
        &mut self,
        _: &mut Visit<'a>,
        request: &mut Reader<'a>,
        response: &mut Writer,
    ) -> Parsed {
        skip_acl(request)?;
        refuse(response.put(NOT_THROTTLED)).empty();
        Ok(())
    }

    pub(super) fn create_acls<'a>(
        &mut self,
        _: &mut Visit<'a>,
        request: &mut Reader<'a>,
        response: &mut Writer,
    ) -> Parsed {
        response
            .put(NOT_THROTTLED)
            .each(request.each(skip_acl)?, |response, ()| _ = refuse(response));
        Ok(())
    }

    pub(super) fn delete_acls<'a>(
        &mut self,
        _: &mut Visit<'a>,
        request: &mut Reader<'a>,
        response: &mut Writer,
    ) -> Parsed {
        response
            .put(NOT_THROTTLED)
            .each(request.each(skip_acl)?, |response, ()| _ = refuse(response).empty());
        Ok(())
    }
}

/// Or a filter, which has the same fields.
fn skip_acl(request: &mut Reader<'_>) -> Parsed {
    let _resource: (i8, Option<&str>, i8) = (request.get()?, request.get()?, request.get()?);
    let _entry: (Option<&str>, Option<&str>, i8, i8) =
        (request.get()?, request.get()?, request.get()?, request.get()?);
    Ok(())
}

fn refuse(response: &mut Writer) -> &mut Writer {
    let outcome: Outcome =
        Err(Code::SECURITY_DISABLED
            .because("ACLs are not supported: Waybill's own permissions apply"));
    response.code(&outcome).cause(0, &outcome)
}

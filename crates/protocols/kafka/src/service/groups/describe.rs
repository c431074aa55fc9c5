//! ListGroups, DescribeGroups and DeleteGroups.

use std::collections::BTreeSet;

use waybill_model::Access;

use super::Phase;
use crate::code::{Code, Outcome};
use crate::service::Kafka;
use crate::service::metadata::{DELETE, DESCRIBE, OPERATIONS_NOT_ASKED, READ};
use crate::service::visit::{Visit, distinct};
use crate::wire::{NOT_THROTTLED, Parsed, Reader, Writer};

const KIND: &str = "classic";

impl Kafka {
    pub(in crate::service) fn list_groups<'a>(
        &mut self,
        visit: &mut Visit<'a>,
        request: &mut Reader<'a>,
        response: &mut Writer,
    ) -> Parsed {
        let [states, kinds]: [Vec<&str>; 2] =
            [request.since(4)?, request.since(5)?].map(Option::unwrap_or_default);
        let [states, kinds] = [states, kinds]
            .map(|filter| filter.into_iter().map(str::to_ascii_lowercase).collect::<BTreeSet<_>>());
        let passes = |filter: &BTreeSet<String>, name: &str| {
            filter.is_empty() || filter.contains(&name.to_ascii_lowercase())
        };
        let groups = self.groups.values().filter(|group| {
            passes(&states, group.state())
                && passes(&kinds, KIND)
                && visit.desk.allows(visit.caller, Access::Read, &group.name)
        });
        response.since(1, NOT_THROTTLED).put(Code::NONE).each(
            groups.collect::<Vec<_>>(),
            |response, group| {
                response
                    .put(&*group.name)
                    .put(&*group.roll.protocol_type)
                    .since(4, group.state())
                    .since(5, KIND);
            },
        );
        Ok(())
    }

    pub(in crate::service) fn describe_groups<'a>(
        &mut self,
        visit: &mut Visit<'a>,
        request: &mut Reader<'a>,
        response: &mut Writer,
    ) -> Parsed {
        let (names, wants_operations) =
            (request.get::<Vec<&str>>()?, request.since(3)? == Some(true));
        response.since(1, NOT_THROTTLED).each(distinct(names, |name| *name), |response, name| {
            let found =
                visit.check_group(Access::Read, name).and_then(|()| match self.groups.get(name) {
                    None if response.version >= 6 => Err(Code::GROUP_ID_NOT_FOUND.into()),
                    group => Ok(group),
                });
            let group = found.as_ref().ok().copied().flatten();
            let protocol = group
                .filter(|group| group.phase == Phase::Settled)
                .and_then(|group| group.roll.protocol.as_deref());
            response
                .code(&found)
                .cause(6, &found)
                .put(name)
                .put(group.map_or("Dead", |group| group.state()));
            response
                .put(group.map_or("", |group| &group.roll.protocol_type))
                .put(protocol.unwrap_or_default());
            response.each(
                group.iter().flat_map(|group| &group.roll.members).collect::<Vec<_>>(),
                |response, (id, member)| {
                    response
                        .put(&**id)
                        .since(4, member.instance.as_deref())
                        .put(&*member.client_id)
                        .put(&*member.client_host);
                    response
                        .put(member.metadata(protocol).unwrap_or_default())
                        .put(protocol.map_or(&[][..], |_| &member.assignment));
                },
            );
            let may_delete = visit.desk.allows(visit.caller, Access::Configure, name);
            let operations = READ | DESCRIBE | if may_delete { DELETE } else { 0 };
            response.since(
                3,
                if wants_operations && found.is_ok() { operations } else { OPERATIONS_NOT_ASKED },
            );
        });
        Ok(())
    }

    pub(in crate::service) fn delete_groups<'a>(
        &mut self,
        visit: &mut Visit<'a>,
        request: &mut Reader<'a>,
        response: &mut Writer,
    ) -> Parsed {
        let names: Vec<&str> = request.get()?;
        response.put(NOT_THROTTLED).each(names, |response, name| {
            let outcome: Outcome = visit.check_group(Access::Configure, name).and_then(|()| {
                let group = self.groups.get(name).ok_or(Code::GROUP_ID_NOT_FOUND)?;
                Ok(group.roll.members.is_empty().then_some(()).ok_or(Code::NON_EMPTY_GROUP)?)
            });
            outcome.iter().for_each(|()| self.remove_group(name, visit.desk));
            response.put(name).code(&outcome);
        });
        Ok(())
    }
}

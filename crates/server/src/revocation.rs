//! Keeping live connections to what their users are allowed now.

use waybill_model::{Interruption, Quoted, Rights};

use crate::connections::Standing;
use crate::login::IMPERSONATOR;
use crate::mailbox::Notice;
use crate::{Connected, Directory, Identity, Shared};

impl Shared {
    /// Call after the directory has changed from `earlier`.
    pub(crate) fn review_connections(&self, earlier: &Directory) {
        let directory = self.directory();
        self.logins.sessions.review(&directory);
        for connected in self.registry.all() {
            let host = directory.host(connected.vhost());
            if host.is_none_or(|host| host.folder != connected.host.folder()) {
                let reason = format!("vhost {} has been deleted", Quoted(connected.vhost()));
                connected.interrupt(Interruption::Dismissed(reason.into()));
            } else if !directory.agrees_on_user(earlier, &connected.client.user) {
                self.review(&connected, &mut connected.standing(), &directory);
            }
        }
    }

    /// The client has shown a new token, or its password again.
    pub(crate) fn renew(&self, connected: &Connected, identity: Identity) {
        let mut standing = connected.standing();
        standing.identity = identity;
        // Read under the connection's lock, so that it cannot undo a review by a later directory.
        self.review(connected, &mut standing, &self.directory());
    }

    /// What a client has set up under wider rights, such as its consumers, is not checked again. So
    /// rights can grow in place, but taking any away takes the connection too.
    fn review(&self, connected: &Connected, standing: &mut Standing, directory: &Directory) {
        let (identity, name) = (&standing.identity, connected.client.name.as_deref());
        let rights = self.logins.rights(directory, identity, connected.vhost(), name);
        let may_impersonate = identity.has_tag(directory, IMPERSONATOR);
        let loss = match (identity.lapse(directory), &rights) {
            (Some(lapse), _) => Some(lapse),
            (None, None) => Some("the user's permission for this vhost has been removed"),
            (None, Some(rights)) if !rights.cover(&standing.rights) => {
                Some("the user's permissions have changed")
            }
            _ if standing.may_impersonate && !may_impersonate => {
                Some("the user is no longer an impersonator")
            }
            _ => None,
        };
        // The engine hears first, so that nothing more is done under the old rights.
        let rights = rights.unwrap_or_else(Rights::none);
        if rights != standing.rights {
            connected.host.set_rights(connected.id, rights.clone());
        }
        match loss {
            Some(loss) => connected.interrupt(Interruption::Revoked(loss)),
            None if may_impersonate => connected.mailbox.notify(Notice::MayImpersonate),
            None => {}
        }
        (standing.rights, standing.may_impersonate) = (rights, may_impersonate);
    }
}

//! Temporary destinations. A Java client refuses to send to one of which it has not been told.

use waybill_model::service::{Caller, Desk};
use waybill_model::{Address, Error, Request};

use super::JmsService;
use crate::calls::{Notice, Temporary};
use crate::destination;

impl Temporary {
    fn weight(&self) -> usize {
        128 + self.name.len()
    }

    fn queue(&self) -> Option<String> {
        match destination::to_address(&self.to_destination()) {
            Address::Queue(name) => Some(name),
            Address::Topic(_) => None,
        }
    }
}

impl JmsService {
    pub(super) fn add_temporary(
        &mut self,
        caller: Caller,
        temporary: Temporary,
        desk: &mut dyn Desk,
    ) -> Result<(), Error> {
        let own =
            &mut self.clients.get_mut(&caller.connection).ok_or(Error::Abandoned)?.temporaries;
        if own.contains(&temporary) {
            return Ok(());
        }
        desk.reserve(temporary.weight())?;
        if let Some(name) = temporary.queue() {
            desk.request(caller, Request::DeclareReplies { name })
                .inspect_err(|_| desk.release(temporary.weight()))?;
        }
        own.insert(temporary.clone());
        self.announce(temporary, true, desk);
        Ok(())
    }

    pub(super) fn remove_temporary(
        &mut self,
        caller: Caller,
        temporary: &Temporary,
        desk: &mut dyn Desk,
    ) -> Result<(), Error> {
        let own =
            &mut self.clients.get_mut(&caller.connection).ok_or(Error::Abandoned)?.temporaries;
        if own.remove(temporary) {
            self.end_temporary(temporary, desk);
        }
        Ok(())
    }

    pub(super) fn end_temporary(&self, temporary: &Temporary, desk: &mut dyn Desk) {
        temporary.queue().inspect(|name| desk.delete_queue(name));
        desk.release(temporary.weight());
        self.announce(temporary.clone(), false, desk);
    }

    pub(super) fn watch(&mut self, caller: Caller, desk: &mut dyn Desk) {
        self.watchers.insert(caller);
        for temporary in self.clients.values().flat_map(|client| &client.temporaries) {
            desk.tell(caller, &Notice::Advisory { about: temporary.clone(), exists: true });
        }
    }

    fn announce(&self, about: Temporary, exists: bool, desk: &mut dyn Desk) {
        let advisory = Notice::Advisory { about, exists };
        self.watchers.iter().for_each(|&watcher| desk.tell(watcher, &advisory));
    }
}

//! Keeping the clients' route in line with who leads.

use std::time::Duration;

use tokio::time::Instant;
use waybill_cluster::Replicated;

use super::Runner;
use super::front::Route;

/// A follower that has missed some heartbeats, or has just been given a copy, knows no leader for a
/// moment. Its clients are no worse off for that.
const DOUBT_PATIENCE: Duration = Duration::from_millis(500);

impl Runner {
    /// Follows a leader on another node. The route to the engine here goes by its turns.
    pub(super) fn steer(&mut self) {
        let site = &self.member.site;
        let leader = self.replicated.as_ref().and_then(|it| it.replica.leader());
        match (self.front.route(), leader) {
            (Route::Here, _) => return,
            (Route::Via(_, relay), _) if relay.is_closed() => {
                self.front.lose_route("the vhost's leader is out of reach")
            }
            (Route::Via(node, _), Some(leader)) if node == leader => {
                return self.sure_at = Instant::now();
            }
            (Route::Via(..), Some(_)) => self.front.lose_route("the vhost's leader has changed"),
            (Route::Via(..), None) if self.replicated.is_none() => {
                return self.sure_at = Instant::now();
            }
            (Route::Via(..), None) if self.sure_at.elapsed() < DOUBT_PATIENCE => return,
            (Route::Via(..), None) => self.front.lose_route("the vhost's leader is out of reach"),
            (Route::Nowhere, _) => {}
        }
        if let Some(leader) = leader.filter(|leader| *leader != site.node())
            && let Ok(relay) = site.mesh.relay(leader)
        {
            self.sure_at = Instant::now();
            self.find_route(Route::Via(leader.clone(), relay));
        }
    }

    pub(super) fn find_route(&mut self, route: Route) {
        self.front.find_route(route, self.replicated.as_mut().and_then(Replicated::serving_host));
        self.inquiries
            .resume(self.front.route(), self.replicated.as_mut().and_then(Replicated::host));
    }
}

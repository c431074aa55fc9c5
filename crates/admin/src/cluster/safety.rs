//! The changes that are refused because of the nodes that are out of reach just now.

use waybill_server::Reseat;

use super::view::NodeView;

pub fn check(change: &Reseat, nodes: &[NodeView]) -> Result<(), String> {
    let (Reseat::Remove(leaver) | Reseat::Drain(leaver, true)) = change else { return Ok(()) };
    let others = || nodes.iter().filter(|node| node.name != *leaver);
    let (size, reachable) = (others().count(), others().filter(|node| node.reachable).count());
    if matches!(change, Reseat::Remove(_)) && reachable <= size / 2 {
        let missing: Vec<_> = others().filter(|it| !it.reachable).map(|it| &*it.name).collect();
        return Err(format!(
            "without {leaver}, only {reachable} of {size} nodes could be reached, which is no \
             majority; first bring back or remove {}",
            missing.join(" or ")
        ));
    }
    if !others().any(|node| node.ready) {
        return Err(format!(
            "no node but {leaver} can take clients: the others are drained, out of reach or not ready"
        ));
    }
    Ok(())
}

use waybill_sim::{PlantedBug, Tally, simulate, simulate_with};

const SEEDS: u64 = 100;

#[test]
fn every_promise_holds_and_every_fault_is_reached() {
    let mut tally = Tally::default();
    for seed in 0..10 * SEEDS {
        // Any change shuffles what the seeds do, and the rarest cases may then need more of them.
        if seed >= SEEDS && tally.never_reached().is_empty() {
            break;
        }
        tally.merge(&simulate(seed).unwrap_or_else(|failure| panic!("{failure}")).tally);
    }
    assert_eq!(tally.never_reached(), [], "\n{tally}");
}

#[test]
fn a_seed_replays_identically() {
    let [first, again, other] = [7, 7, 9].map(|seed| simulate(seed).unwrap());
    assert_eq!(first, again);
    assert_ne!(first.fingerprint, other.fingerprint);
}

fn causes(bug: PlantedBug) -> impl Iterator<Item = String> {
    (0..SEEDS)
        .filter_map(move |seed| simulate_with(seed, Some(bug)).err())
        .map(|failure| failure.cause)
}

#[test]
fn a_sync_that_does_nothing_is_caught() {
    assert!(causes(PlantedBug::SyncDoesNothing).any(|cause| cause.contains("is damaged")));
}

#[test]
fn a_confirm_before_the_write_is_caught_as_a_loss() {
    assert!(
        causes(PlantedBug::ConfirmBeforeWrite).any(|cause| cause.contains("is lost from queue"))
    );
}

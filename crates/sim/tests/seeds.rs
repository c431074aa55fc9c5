use waybill_sim::{PlantedBug, Tally, simulate, simulate_with};

const SEEDS: u64 = 100;

#[test]
fn every_promise_holds_and_every_fault_is_reached() {
    let mut tally = Tally::default();
    for seed in 0..SEEDS {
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

#[test]
fn a_sync_that_does_nothing_is_caught_as_a_loss() {
    let mut failures =
        (0..SEEDS).filter_map(|seed| simulate_with(seed, Some(PlantedBug::SyncDoesNothing)).err());
    assert!(failures.any(|failure| failure.cause.contains("is lost from queue")));
}

//! How often each fault and mechanism was reached. A seed proves nothing about what it missed.

use std::fmt;

macro_rules! reached {
    ($($name:ident)*) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Reached { $($name),* }

        const ALL: &[Reached] = &[$(Reached::$name),*];
    };
}

reached! {
    PowerCut Kill FailedSync CleanStop
    CrashInFirstStart CrashInRecovery CrashInAppend CrashInCheckpoint CrashInCompaction
    CrashInSalvage TornTail
    ForeignFileFilledDisk AppendMetFullDisk SpillMetFullDisk BallastGivenUp Blocked Unblocked
    SlowDisk DeliveredOnSlowDisk
    FlippedBit ZeroedBlocks TruncatedFile EmptiedFile MissingFile
    NoticedByOpen NoticedByColdRead NoticedByCheckAlone HarmlessDamage Salvage
    Roll Recycle Checkpoint Compaction Spill Unspill ColdLoad StagedMessage
    Confirmed Refused Delivered Redelivered Got Acknowledged Rejected Requeued Recovered
    Fanout Purge QueueDeleted ExchangeDeleted CreditStalled ClientClosed ClientVanished
    Predicted Raced CrashBeforeOperation CrashAfterOperation CrashAmidMoves OperationOnFullDisk ClockJump
    ClockSetBack Committed RolledBack CommitMetFullQueue CommitMetFullDisk CommitOfManyTurns
    CommitOfManyBatches ClosedDuringCommit CrashDuringCommit
    Prepared BranchListed BranchRecovered BranchCommitted BranchRolledBack BranchLostRoute LockRecovered
    GroupHeldUp GroupAtItsLimit GroupKeptByHash GotFromGroup Repeat RepeatAfterRestart IdForgotten
    Resent CountRecovered Rested GroupRested RestRecovered
    DiedRejected DiedExpired DiedOverflow DiedAtDeliveryLimit Discarded DeadLetterCycle
    DeadLetterRefused FellBackToDlq DoomedRecovered RetiredRecovered ClearedWithDeadLetters
    QueueExpired FellDue DelayRecovered DroppedForLength DroppedForBytes RefusedByLimit
    Overtook ConsumerPreferred ActiveConsumerChanged HeldByPause Browsed SelectorSkipped
    RoutedByHeaders RoutedByHash RoutedToExchange RoutedToAlternate RoutedByCopyKey Returned
    MqttLinkReplaced MqttSentAgain MqttRepeatIgnored MqttRefused MqttRetained MqttWill
}

#[derive(Clone, Debug, PartialEq)]
pub struct Tally([u64; ALL.len()]);

impl Default for Tally {
    fn default() -> Self {
        Self([0; ALL.len()])
    }
}

impl Tally {
    pub fn add(&mut self, reached: Reached) {
        self.0[reached as usize] += 1;
    }

    pub fn count(&self, reached: Reached) -> u64 {
        self.0[reached as usize]
    }

    pub fn merge(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(count, more)| *count += more);
    }

    pub fn never_reached(&self) -> Vec<Reached> {
        ALL.iter().copied().filter(|&reached| self.count(reached) == 0).collect()
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for row in ALL.chunks(3) {
            for &reached in row {
                write!(f, "{:>9} {:<22}", self.count(reached), format!("{reached:?}"))?;
            }
            writeln!(f)?;
        }
        Ok(())
    }
}

impl Extend<Reached> for Tally {
    fn extend<I: IntoIterator<Item = Reached>>(&mut self, all: I) {
        all.into_iter().for_each(|reached| self.add(reached));
    }
}

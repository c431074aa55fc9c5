package narayana;

/** Where two-phase commit can stand. Its calls are prepare, prepare, commit and commit. */
enum Step {
  BEFORE_PREPARES(1, false),
  BETWEEN_PREPARES(2, false),
  /** Both have voted, and the decision is not in the coordinator's log yet. */
  AFTER_PREPARES(2, true),
  BEFORE_COMMITS(3, false),
  BETWEEN_COMMITS(4, false),
  /** The decision is still in the log. */
  AFTER_COMMITS(4, true),
  FINISHED(0, false);

  private final int call;
  private final boolean hasReturned;

  Step(int call, boolean hasReturned) {
    this.call = call;
    this.hasReturned = hasReturned;
  }

  boolean isAt(int call, boolean hasReturned) {
    return this.call == call && this.hasReturned == hasReturned;
  }
}

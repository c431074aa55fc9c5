package load;

/** How the consumer acknowledges. */
enum Acknowledging {
  /** Each message, by {@code AUTO_ACKNOWLEDGE}. */
  AUTO,
  /** Many at once, by {@code CLIENT_ACKNOWLEDGE}. */
  BATCHED
}

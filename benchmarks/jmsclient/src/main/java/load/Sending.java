package load;

/** How a producer learns that its messages are stored. */
enum Sending {
  /** Each send waits. This is the client's default for persistent messages. */
  SYNCHRONOUS,
  /** With {@code useAsyncSend}. Only the last send waits. */
  ASYNCHRONOUS,
  /** Each commit of a batch waits. */
  TRANSACTED
}

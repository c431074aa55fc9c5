package harness;

import java.util.function.Predicate;
import org.apache.activemq.command.Command;
import org.apache.activemq.command.MessageAck;
import org.apache.activemq.command.TransactionInfo;

/** The commands at which a {@link Proxy} can strike. */
public final class Triggers {
  public static final Predicate<Command> SEND = Command::isMessage;
  public static final Predicate<Command> PREPARE = transaction(TransactionInfo.PREPARE);
  public static final Predicate<Command> COMMIT = transaction(TransactionInfo.COMMIT_ONE_PHASE);
  public static final Predicate<Command> SECOND_PHASE =
      transaction(TransactionInfo.COMMIT_TWO_PHASE);

  /** One that takes a message out of its queue. Others only make room in the prefetch. */
  public static final Predicate<Command> ACK =
      command ->
          command instanceof MessageAck ack
              && (ack.isStandardAck() || ack.isIndividualAck())
              && ack.getDestination().isQueue();

  private Triggers() {}

  private static Predicate<Command> transaction(byte verb) {
    return command -> command instanceof TransactionInfo info && info.getType() == verb;
  }
}

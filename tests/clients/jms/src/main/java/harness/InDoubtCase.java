package harness;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import jakarta.jms.Queue;
import java.util.List;
import javax.transaction.xa.Xid;

/** The story of two prepared branches, for any fault that ends all connections. */
public abstract class InDoubtCase extends JmsCase {
  protected final Queue out = queue("out");

  protected InDoubtCase() {}

  /** They are in doubt after the fault, are then finished, and stay so after a second one. */
  protected void assertBranchesOutlast(Runnable fault) throws Exception {
    send(queue("a"), "committed");
    send(queue("b"), "rolled back");
    var client = xaClientOf(bystanderUrl());
    Xid toCommit = client.prepared(client.moving(queue("a"), out));
    Xid toRollBack = client.prepared(client.moving(queue("b"), out));

    fault.run();
    closeAll();

    var manager = xaClientOf(bystanderUrl());
    assertTrue(manager.isInDoubt(toCommit));
    assertTrue(manager.isInDoubt(toRollBack));
    for (Queue each : List.of(queue("a"), queue("b"), out)) {
      assertEquals(List.of(), drain(each));
    }
    manager.resource.commit(toCommit, false);
    manager.resource.rollback(toRollBack);
    // A crash may undo the last acknowledgements, unless their connection has closed.
    closeAll();

    fault.run();

    manager = xaClientOf(bystanderUrl());
    assertFalse(manager.isInDoubt(toCommit));
    assertFalse(manager.isInDoubt(toRollBack));
    assertEquals(List.of(), drain(queue("a")));
    assertEquals(List.of("rolled back"), drain(queue("b")));
    assertEquals(List.of("committed"), drain(out));
  }
}

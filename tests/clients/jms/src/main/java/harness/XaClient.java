package harness;

import static javax.transaction.xa.XAResource.TMENDRSCAN;
import static javax.transaction.xa.XAResource.TMNOFLAGS;
import static javax.transaction.xa.XAResource.TMSTARTRSCAN;
import static javax.transaction.xa.XAResource.TMSUCCESS;
import static javax.transaction.xa.XAResource.XA_OK;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import jakarta.jms.Destination;
import jakarta.jms.JMSException;
import jakarta.jms.XAConnection;
import jakarta.jms.XASession;
import java.util.List;
import javax.transaction.xa.XAException;
import javax.transaction.xa.XAResource;
import javax.transaction.xa.Xid;
import org.junit.jupiter.api.function.Executable;

/** An XA session, with the test as its transaction manager. */
public final class XaClient {
  public final XAConnection connection;
  public final XASession session;
  public final XAResource resource;

  /** What an application does within a branch. */
  public interface Work {
    void run() throws Exception;
  }

  XaClient(XAConnection connection) throws JMSException {
    this.connection = connection;
    connection.start();
    session = connection.createXASession();
    resource = session.getXAResource();
  }

  /** Starts a new branch, does the work, and ends the branch. */
  public Xid branch(Work work) throws Exception {
    Xid xid = Xids.fresh();
    within(xid, TMNOFLAGS, work);
    return xid;
  }

  public void within(Xid xid, int startFlags, Work work) throws Exception {
    resource.start(xid, startFlags);
    work.run();
    resource.end(xid, TMSUCCESS);
  }

  public Xid sending(Destination to, String text) throws Exception {
    return branch(() -> Messages.sendOn(session, to, text));
  }

  /** A branch that has taken one message, and sent its text on. */
  public Xid moving(Destination from, Destination to) throws Exception {
    var consumer = session.createConsumer(from);
    return branch(() -> Messages.sendOn(session, to, Messages.nextText(consumer)));
  }

  public Xid prepared(Xid xid) throws XAException {
    assertEquals(XA_OK, resource.prepare(xid));
    return xid;
  }

  public boolean isInDoubt(Xid xid) throws XAException {
    return List.of(resource.recover(TMSTARTRSCAN | TMENDRSCAN)).contains(xid);
  }

  public static void assertXaError(int code, Executable verb) {
    XAException error = assertThrows(XAException.class, verb);
    assertEquals(code, error.errorCode, error::toString);
  }

  public static void assertRolledBack(Executable verb) {
    XAException error = assertThrows(XAException.class, verb);
    if (error.errorCode < XAException.XA_RBBASE || error.errorCode > XAException.XA_RBEND) {
      throw new AssertionError("the code " + error.errorCode + " is no rollback", error);
    }
  }
}

package narayana;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import javax.transaction.xa.XAException;
import javax.transaction.xa.XAResource;
import javax.transaction.xa.Xid;

/** Halts one transaction at one step, by standing between the coordinator and its resources. */
final class Brake {
  private final Step step;
  private final CompletableFuture<Void> reached = new CompletableFuture<>();
  private final CompletableFuture<Void> released = new CompletableFuture<>();
  private int calls;

  Brake(Step step) {
    this.step = step;
  }

  Future<Void> reached() {
    return reached;
  }

  void release() {
    released.complete(null);
  }

  XAResource on(XAResource resource) {
    return new Braked(resource);
  }

  private void pass(boolean hasReturned) {
    if (step.isAt(hasReturned ? calls : ++calls, hasReturned)) {
      reached.complete(null);
      released.join();
    }
  }

  private final class Braked implements XAResource {
    private final XAResource resource;

    Braked(XAResource resource) {
      this.resource = resource;
    }

    @Override
    public int prepare(Xid xid) throws XAException {
      pass(false);
      int vote = resource.prepare(xid);
      pass(true);
      return vote;
    }

    @Override
    public void commit(Xid xid, boolean onePhase) throws XAException {
      pass(false);
      resource.commit(xid, onePhase);
      pass(true);
    }

    @Override
    public void start(Xid xid, int flags) throws XAException {
      resource.start(xid, flags);
    }

    @Override
    public void end(Xid xid, int flags) throws XAException {
      resource.end(xid, flags);
    }

    @Override
    public void rollback(Xid xid) throws XAException {
      resource.rollback(xid);
    }

    @Override
    public void forget(Xid xid) throws XAException {
      resource.forget(xid);
    }

    @Override
    public Xid[] recover(int flags) throws XAException {
      return resource.recover(flags);
    }

    @Override
    public boolean isSameRM(XAResource other) {
      return other == this;
    }

    @Override
    public int getTransactionTimeout() throws XAException {
      return resource.getTransactionTimeout();
    }

    @Override
    public boolean setTransactionTimeout(int seconds) throws XAException {
      return resource.setTransactionTimeout(seconds);
    }
  }
}
